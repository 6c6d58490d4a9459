"""The texts of `--constraint`. They are parsed, never evaluated."""

import math
import re
from dataclasses import dataclass

from byzmd.common import InputError
from byzmd.common.brief import ProblemSettings

MAX_CONSTRAINTS = 1_000
MAX_LENGTH = 500
_ALIASES = {"mean": "return", "mean_return": "return", "mean-return": "return"}
_DIRECTIONS = {"loss": "<=", "return": ">=", "variance": "<="}
"""Only these bounds keep the problem convex."""
_SIGNS = {"<": "<=", "≤": "<=", ">": ">=", "≥": ">="}
_QUOTED = r""""[^"]*"|'[^']*'"""
_GRAMMAR = re.compile(
    rf"""(?P<measure>[\w-]*) \s*
    (?: (?P<open>\[) \s* (?P<column>{_QUOTED}|[^=\]<>!]*) \s* (?P<equals>={{0,2}}) \s*
        (?P<value>{_QUOTED}|[^\]]*(?=\])|[^\]<>]*) \s* (?P<close>\]?) )? \s*
    (?P<sign>[<>]=?|[≤≥]|) \s*
    (?P<number>[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?%?|) \s* (?P<rest>.*)""",
    re.VERBOSE,
)
"""Any text fits, and the first part that is empty shows where the fault is."""
_EXPECTED = {
    "column": "a column's name",
    "equals": "= and a value",
    "value": "a value",
    "close": "]",
}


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


def _parse(text: str, problem: str) -> Constraint:
    if len(text) > MAX_LENGTH:
        raise InputError(f"--constraint: at most {MAX_LENGTH} characters")
    text = "".join(c if c.isprintable() else " " for c in text).strip()
    parts = _GRAMMAR.fullmatch(text)
    assert parts, "every part may be empty"

    def require(holds: object, part: str, complaint: str) -> None:
        if not holds:
            raise InputError(f"--constraint: {complaint}\n  {text}\n  {' ' * parts.start(part)}^")

    measure = _ALIASES.get(parts["measure"].lower(), parts["measure"].lower())
    if problem == "portfolio":
        is_known = measure in ("return", "variance") and not parts["open"]
        require(is_known, "measure", "a portfolio takes return>=NUMBER or variance<=NUMBER")
    else:
        require(measure == "loss", "measure", f"{problem} takes loss[COLUMN=VALUE]<=NUMBER")
    wanted = _DIRECTIONS[measure]
    for part, what in (_EXPECTED | {"sign": wanted, "number": "a number, such as 0.03"}).items():
        require(parts[part] != "", part, f"expected {what}")
    is_convex = _SIGNS[parts["sign"][0]] == wanted
    require(is_convex, "sign", f"{measure} can only be bounded with {wanted}")
    limit = float(parts["number"].rstrip("%")) / (100 if "%" in parts["number"] else 1)
    require(math.isfinite(limit), "number", "the number is too large")
    require(wanted == ">=" or limit >= 0, "number", f"a {measure} is never below 0")
    hint = "write decimals with a point" if parts["rest"][:1] == "," else "repeat the flag for more"
    require(not parts["rest"], "rest", f"expected the end; {hint}")
    tokens = ((parts[part] or "").strip() for part in ("column", "value"))
    column, value = (token[1:-1] if re.fullmatch(_QUOTED, token) else token for token in tokens)
    return Constraint(text, measure, limit, column or None, value)
