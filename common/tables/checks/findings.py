"""What is said of a site's columns, and how its words may be spelled otherwise than the others'."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from byzmd.common.tables.names import digest, key, quote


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


_SYNONYMS = (
    {"yes", "y", "true", "t", "1", "positive", "pos"},
    {"no", "n", "false", "f", "0", "negative", "neg"},
    {"male", "m", "man", "men"},
    {"female", "f", "w", "woman", "women"},
)
_ABBREVIATIONS = (1, 3)
"""The lengths to which people cut a word."""


def respellings(value: str) -> set[str]:
    """The `key`s under which another file may hold the same value."""
    text = key(value)
    found = {word for words in _SYNONYMS if text in words for word in words}
    if text[0].isalpha():
        found |= {text[:length].strip() for length in _ABBREVIATIONS}
        found |= {re.sub(r"[\W_]+", joint, text) for joint in ("", " ", "_", "-")}
    return found - {text}


def other_spellings(
    held: Mapping[str, set[str]], known: Sequence[str], salt: str, tolerance: int, is_target: bool
) -> Iterator[tuple[str, list[str]]]:
    """Each site that has values of its own in place of the usual ones, and those that it lacks.

    `held` has each site's digests, and `known` the values that the schema spells out.
    """
    names = {digest(salt, value): value for value in known}
    holders = Counter(value for own in held.values() for value in own)
    vocabularies = Counter(map(frozenset, held.values()))
    usual = {value for value in names if is_outvoted(holders[value], len(held), tolerance)}
    guesses = {value: {digest(salt, one) for one in respellings(names[value])} for value in usual}
    numerals = {digest(salt, str(number)) for number in range(len(names) + 1)}
    for site, own in held.items():
        missing = usual - own
        foreign = {value for value in own if 2 * holders[value] <= len(held) or value not in names}
        if not missing or not foreign:
            continue
        is_respelled = any(guesses[value] & foreign for value in missing)
        is_recoded = (own <= numerals and not missing & numerals) or (
            missing <= numerals and not own & numerals
        )
        is_other_pair = is_target and len(own) == len(missing | (usual & own)) == 2
        # Sites that each treat their own diseases also have values of their own, so the others
        # must be seen to share one list.
        is_shared = is_unanimous(vocabularies[frozenset(usual)], tolerance)
        is_swapped = is_shared and [holders[value] for value in foreign] == [1] * len(missing)
        is_translated = (
            missing == usual
            and 2 * len(own) > max(len(usual), 2)
            and is_unanimous(min(holders[value] for value in usual), tolerance)
        )
        if is_respelled or is_recoded or is_other_pair or is_swapped or is_translated:
            yield site, [name for value, name in names.items() if value in missing]
