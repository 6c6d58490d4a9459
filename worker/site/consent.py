"""A worker belongs to one run: what it has agreed to, and whether a request is still that."""

from dataclasses import dataclass, replace

from byzmd.common.brief import Brief, ProblemSettings
from byzmd.common.privacy.settings import Privacy
from byzmd.common.tables.names import key, quote
from byzmd.common.tables.schema import Schema


@dataclass(frozen=True)
class Consent:
    """What must stay the same. Before the setup there are no `seed` and `columns` yet."""

    problem: ProblemSettings
    privacy: Privacy | None
    run: str
    seed: int | None
    columns: frozenset[str] | None
    charged: bool = False
    trained: bool = False
    """Until the run has cost some privacy or had a gradient, a master that is started again with
    the same purpose is no other run."""

    @classmethod
    def of(cls, brief: Brief, seed: int | None, schema: Schema | None) -> "Consent":
        columns = frozenset(key(column.name) for column in schema.columns) if schema else None
        return cls(brief.problem, brief.privacy, brief.run, seed, columns)

    def difference(self, new: "Consent") -> str | None:
        """How `new` is another run; None if it is this one."""
        was, now = self.problem, new.problem
        if (was.name, was.target) != (now.name, now.target):
            return f"it trains {_purpose(now)}, not {_purpose(was)}"
        if not set(was.ignore) <= set(now.ignore):
            return "it uses columns that the first one left out"
        if self.privacy != new.privacy:
            return "its privacy settings differ"
        renamed = (self.charged or self.trained) and self.run != new.run
        if renamed or (self.trained and new.seed not in (None, self.seed)):
            return "it is a new one, and no --resume of the first"
        if not self.trained:
            return None
        if was != now or new.columns not in (None, self.columns):
            return "its settings or columns differ"
        return None

    def after(self, new: "Consent") -> "Consent":
        return self if self.trained else replace(new, charged=self.charged)


def _purpose(problem: ProblemSettings) -> str:
    name = quote(problem.name) if problem.name else "a problem of its own"
    return f"{name} on the target {quote(problem.target)}" if problem.target else name
