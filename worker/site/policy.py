"""What a site allows to be done with its data."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from byzmd.common import InputError, Refusal, printable, specs
from byzmd.common.brief import BUILT_IN_PROBLEMS, DESCRIBE, TABLE_PROBLEMS, Brief
from byzmd.common.privacy.settings import DELTA, Floors, Privacy
from byzmd.common.tables.names import key, listing, quote
from byzmd.common.tables.schema import Schema
from byzmd.common.tables.schema.constraints import parse_constraints

FORMAT = 1
OWN_PROBLEM = "own"
"""For `problem`: the one that the worker loads by --problem."""
REPEATS, SPARE_REPORTS = 0.5, 10
"""Beyond `max_rounds`, as a share of it and in number: rounds are asked again after a broken
connection or a --resume."""


@dataclass(frozen=True)
class Policy(Floors):
    """An empty list allows anything."""

    problem: tuple[str, ...] = ()
    target: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    """The only ones that may be described or trained on, beside the target."""
    ignore: tuple[str, ...] = ()
    max_rounds: int | None = None
    epsilon: float | None = None
    delta: float | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        from byzmd.common.job.file import read_settings

        settings = read_settings(path, [field.name for field in fields(cls)], FORMAT)[0]
        return cls(**{name: _checked(path, name, value) for name, value in settings.items()})

    def narrowed(self, flags: "Policy") -> "Policy":
        """With the worker's flags, which can only make it stricter."""
        if not all(map(self._allows_target, flags.target)):
            raise InputError(f"--target is not among the policy's: {listing(self.target)}")
        target, ignore = flags.target or self.target, self.ignore + flags.ignore
        epsilon, delta = _least(self.epsilon, flags.epsilon), _least(self.delta, flags.delta)
        return replace(self, target=target, ignore=ignore, epsilon=epsilon, delta=delta)

    @property
    def ceiling(self) -> Privacy | None:
        if self.epsilon is None and self.delta is not None:
            raise InputError("--delta needs --epsilon, the site's own ceiling")
        delta = DELTA if self.delta is None else self.delta
        return None if self.epsilon is None else Privacy(self.epsilon, delta)

    def allows_column(self, name: str, target: str) -> bool:
        listed = not self.columns or key(name) in map(key, (*self.columns, target))
        return listed and key(name) not in map(key, self.ignore)

    def check_spelling(self, names: list[str]) -> None:
        """A misspelled name would leave in the column that it was to keep out."""
        for name in self.ignore:
            if key(name) not in map(key, names):
                raise InputError(
                    f"the table has no column {quote(name)} to ignore; it has {listing(names)}",
                    shareable="its policy does not fit its table",
                )

    def check(self, brief: Brief, schema: Schema | None, reads_table: bool) -> None:
        """A Refusal, in words that name only what the master has named itself."""
        settings = brief.problem
        problem = printable(settings.name, 40) or OWN_PROBLEM
        if self.problem and problem not in self.problem:
            raise Refusal(f"its policy does not allow the problem {problem}")
        if self.max_rounds is not None and brief.rounds > self.max_rounds:
            raise Refusal(f"its policy allows {self.max_rounds:,} rounds, not {brief.rounds:,}")
        if settings.name == "portfolio" and self.target:
            raise Refusal("its policy allows only a target, and a portfolio has none")
        target = settings.target
        # Unless it is named as a target, a column that is withheld is withheld as one too.
        is_withheld = target and not self.allows_column(target, target if self.target else "")
        is_allowed = self._allows_target(target) and not is_withheld
        if not is_allowed and (target or settings.name in TABLE_PROBLEMS):
            raise Refusal(f"its policy does not allow the target {quote(target)}")
        used = [column.name for column in schema.columns] if schema else []
        used += [settings.time] * bool(settings.time)
        used += [limit.column for limit in parse_constraints(settings) if limit.column]
        if withheld := [name for name in used if not self.allows_column(name, settings.target)]:
            raise Refusal(f"its policy does not allow the use of {listing(withheld)}")
        if not reads_table and (self.target or self.columns or self.ignore):
            raise InputError(
                "--target, --ignore and a policy's columns are for the table problems: "
                "a problem of your own chooses its data itself",
                shareable="its policy is about a table, and this job has none",
            )

    def check_reports(self, count: int) -> None:
        """The master numbers the rounds as it likes, so the site counts what it has sent."""
        if self.max_rounds is not None and count > (1 + REPEATS) * self.max_rounds + SPARE_REPORTS:
            raise Refusal(
                f"its policy allows {self.max_rounds:,} rounds, and with repeats it has been "
                f"asked for {count:,}"
            )

    def _allows_target(self, name: str) -> bool:
        return not self.target or key(name) in map(key, self.target)


DEALT = Policy(least_rows=1, least_batch=1)
"""For rows that one owner has dealt out, who has read them all."""


def _least(*bounds: float | None) -> float | None:
    return min((bound for bound in bounds if bound is not None), default=None)


def _checked(path: Path, name: str, value: Any) -> Any:
    if name in ("max_rounds", "least_rows", "least_batch", "epsilon", "delta"):
        is_count = name not in ("epsilon", "delta")
        if type(value) not in (int, float) or not value > 0 or (is_count and value % 1):
            kind = "whole " * is_count
            raise InputError(f"{path}: {name} should be a {kind}number above 0, not {value!r}")
        return int(value) if is_count else value
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list) or not all(isinstance(x, str) and x.strip() for x in texts):
        raise InputError(f'{path}: {name} should be a name or a list of names, as in ["a", "b"]')
    if not texts and name != "ignore":
        raise InputError(f"{path}: {name} is empty, which would allow nothing; fill or drop it")
    if name != "problem":
        return tuple(texts)
    known = (*BUILT_IN_PROBLEMS, DESCRIBE, OWN_PROBLEM)
    for unknown in {text.strip().lower() for text in texts} - set(known):
        raise InputError(f"{path}: {specs.unknown('problem', unknown, known)}")
    return tuple(text.strip().lower() for text in texts)
