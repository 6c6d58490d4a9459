"""What is wrong with one site's table, and how many other sites it takes to say so."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    site: str | None
    """None if it is about all sites' tables."""
    column: str
    text: str
    """A whole sentence that names both, fit for the master's log and for the site's own."""


def is_outvoted(witnesses: int, sites: int, tolerance: int) -> bool:
    """Whether enough sites differ from one, in a way that no case mix explains, to name it.

    One of the witnesses is honest. Where the sites split evenly, both halves are named.
    """
    return witnesses > tolerance and 2 * witnesses >= sites


def is_unanimous(witnesses: int, tolerance: int) -> bool:
    """Whether enough sites agree, where one honest site alone could have another case mix."""
    return witnesses >= tolerance + 2


def code_complaint(code: float) -> str:
    return f'holds {code:.10g}, which looks like a code for "missing"; if it is, empty those cells'


ID_COMPLAINT = "looks like an id, not a measurement; leave it out with --ignore"
ONE_CLASS_COMPLAINT = "holds one class only; check that no rows or labels were lost"
