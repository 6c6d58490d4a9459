"""Telling other spellings from other categories, by the digests of each site's values."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from byzmd.common.tables.checks.findings import is_outvoted, is_unanimous
from byzmd.common.tables.names import digest, key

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
