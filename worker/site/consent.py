"""A worker belongs to one run: what it has agreed to, and whether a request is still that."""

from dataclasses import dataclass

from byzmd.common import Refusal
from byzmd.common.brief import DESCRIBE, LOOP_PRIVACY, TABLE_PROBLEMS, Brief, ProblemSettings
from byzmd.common.tables.names import key, quote
from byzmd.common.tables.schema import Schema


@dataclass
class Consent:
    """What must stay the same. Before the setup there are no `seed` and no schema yet."""

    brief: Brief
    seed: int | None
    charged: bool = False
    trained: bool = False
    """Until the run has cost some privacy or had a gradient, a master that is started again with
    the same purpose is no other run."""

    def difference(self, brief: Brief, seed: int | None) -> str | None:
        """How that job is another run; None if it is this one."""
        was, now = self.brief.problem, brief.problem
        if (was.name, was.target, was.time) != (now.name, now.target, now.time):
            return f"it trains {_purpose(now)}, not {_purpose(was)}"
        if not set(was.ignore) <= set(now.ignore):
            return "it uses columns that the first one left out"
        if self.brief.privacy != brief.privacy:
            return "its privacy settings differ"
        renamed = (self.charged or self.trained) and self.brief.run != brief.run
        if renamed or (self.trained and seed not in (None, self.seed)):
            return "it is a new one, and no --resume of the first"
        if self.trained and (was != now or brief.schema not in (None, self.brief.schema)):
            return "its settings or columns differ"
        return None


def check_soundness(brief: Brief, schema: Schema | None, reads_table: bool) -> None:
    """Refuse what no honest master asks. `brief` has the privacy that the site trains under."""
    settings = brief.problem
    if reads_table and settings.name not in (*TABLE_PROBLEMS, DESCRIBE):
        raise Refusal("it asks for a table, and its problem has none")
    if schema:
        target = schema.target.name if schema.target else ""
        if (schema.problem, key(target)) != (settings.name, key(settings.target)):
            raise Refusal("its schema is for another problem or target than its settings")
    if brief.privacy and brief.is_loop:
        raise Refusal(LOOP_PRIVACY)
    if brief.privacy and settings.name == "portfolio":
        raise Refusal("privacy does not cover a portfolio, where a price is part of two returns")
    if brief.privacy and settings.constraints:
        raise Refusal("privacy does not cover the values of constraints")
    if brief.privacy and (settings.balanced or settings.name == "cox"):
        raise Refusal("privacy covers neither --class-weight nor cox")


def _purpose(problem: ProblemSettings) -> str:
    name = quote(problem.name) if problem.name else "a problem of its own"
    target = f" on the target {quote(problem.target)}" * bool(problem.target)
    return name + target + f" over the time {quote(problem.time)}" * bool(problem.time)
