"""What is wrong with one site's table, and how many other sites it takes to say so."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from byzmd.common.tables.names import quote


@dataclass(frozen=True)
class Finding:
    site: str | None
    """None if it is about all sites' tables."""
    column: str
    text: str
    """A whole sentence that names both, fit for the master's log and for the site's own."""

    @classmethod
    def about(cls, site: str, column: str, complaint: str) -> Self:
        return cls(site, column, f"{site}: column {quote(column)} {complaint}")


def is_outvoted(witnesses: int, sites: int, tolerance: int) -> bool:
    """Whether enough sites differ from one, in a way that no case mix explains, to name it.

    One of the witnesses is honest. Where the sites split evenly, both halves are named.
    """
    return witnesses > tolerance and 2 * witnesses >= sites


def is_unanimous(witnesses: int, tolerance: int) -> bool:
    """Whether enough sites agree, where one honest site alone could have another case mix."""
    return witnesses >= tolerance + 2


def code_complaint(codes: Iterable[float], are_empty: bool) -> str:
    listed = " and ".join(f"{code:.10g}" for code in codes)
    outcome = (
        "so those cells count as empty" if are_empty else "but may be real; if not, empty them"
    )
    return f'holds {listed}, which looks like a code for "missing", {outcome}'


def left_out_complaint(kind: str) -> str:
    what = "an id" if kind == "id" else "a date"
    return f"looks like {what}, so is left out; --schema can declare it a number or a category"


ONE_CLASS = "holds one class only; check that no rows or labels were lost"
