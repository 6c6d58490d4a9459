"""The texts of `--constraint`. They are parsed, never evaluated."""

import math
import re
from dataclasses import dataclass
from typing import NoReturn

from byzmd.common.brief import ProblemSettings
from byzmd.common.errors import InputError

MAX_CONSTRAINTS = 1_000
MAX_LENGTH = 500
_ALIASES = {"mean": "return", "mean_return": "return", "mean-return": "return"}
_DIRECTIONS = {"loss": "<=", "return": ">=", "variance": "<="}
"""Only these bounds keep the problem convex."""
_SIGNS = {"<": "<=", "≤": "<=", ">": ">=", "≥": ">="}
_QUOTED = r""""[^"]*"|'[^']*'"""


@dataclass(frozen=True)
class Constraint:
    """A limit on a measure; for a loss, among the rows whose `column` holds `value`."""

    text: str
    measure: str
    limit: float
    column: str | None = None
    value: str = ""

    @property
    def floor(self) -> float:
        """The lowest excess that any rows can give: a loss or a variance is never below 0."""
        return -math.inf if self.measure == "return" else -self.limit


def parse_constraints(settings: ProblemSettings) -> list[Constraint]:
    if len(settings.constraints) > MAX_CONSTRAINTS:
        raise InputError(f"a job has at most {MAX_CONSTRAINTS:,} constraints")
    return [_parse(text, settings.name) for text in settings.constraints]


class _Cursor:
    def __init__(self, text: str) -> None:
        self.text = text
        self.start = self.end = 0

    def accept(self, pattern: str) -> str:
        """The next token if it fits `pattern`, else ""."""
        self.start = len(self.text) - len(self.text[self.end :].lstrip())
        found = re.compile(pattern).match(self.text, self.start)
        self.end = found.end() if found else self.end
        return found[0].strip() if found else ""

    def expect(self, pattern: str, what: str) -> str:
        return self.accept(pattern) or self.fail(f"expected {what}")

    def fail(self, complaint: str) -> NoReturn:
        raise InputError(f"--constraint: {complaint}\n  {self.text}\n  {' ' * self.start}^")


def _parse(text: str, problem: str) -> Constraint:
    if len(text) > MAX_LENGTH:
        raise InputError(f"--constraint: at most {MAX_LENGTH} characters")
    cursor = _Cursor("".join(c if c.isprintable() else " " for c in text).strip())
    measure = cursor.accept(r"[\w-]+").lower()
    measure = _ALIASES.get(measure, measure)
    if problem == "portfolio" and measure not in ("return", "variance"):
        cursor.fail("a portfolio takes return>=NUMBER or variance<=NUMBER")
    if problem != "portfolio" and measure != "loss":
        cursor.fail(f"{problem} takes loss[COLUMN=VALUE]<=NUMBER")
    column, value = _group(cursor) if measure == "loss" else (None, "")
    wanted = _DIRECTIONS[measure]
    if _SIGNS[cursor.expect(r"[<>]=?|[≤≥]", wanted)[0]] != wanted:
        cursor.fail(f"{measure} can only be bounded with {wanted}")
    number = cursor.expect(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?%?", "a number, such as 0.03")
    limit = float(number.rstrip("%")) / (100 if number.endswith("%") else 1)
    if not math.isfinite(limit):
        cursor.fail("the number is too large")
    if wanted == "<=" and limit < 0:
        cursor.fail(f"a {measure} is never below 0")
    if rest := cursor.accept(".+"):
        hint = "write decimals with a point" if rest[0] == "," else "repeat the flag for another"
        cursor.fail(f"expected the end; {hint}")
    return Constraint(cursor.text, measure, limit, column, value)


def _group(cursor: _Cursor) -> tuple[str | None, str]:
    if not cursor.accept(r"\["):
        return None, ""
    column = cursor.expect(rf"{_QUOTED}|[^=\]<>!]+", "a column's name")
    cursor.expect("==?", "= and a value")
    value = cursor.expect(rf"{_QUOTED}|[^\]]+(?=\])|[^\]<>]+", "a value")
    cursor.expect(r"\]", "]")
    return _unquoted(column), _unquoted(value)


def _unquoted(token: str) -> str:
    return token[1:-1] if re.fullmatch(_QUOTED, token) else token
