"""When two spellings of a column or a label are the same, and how to quote them."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from byzmd.common import listed

_PLAIN_NUMBER = re.compile(r"[+-]?[0-9]{1,30}([.,]0+|\.[0-9]{1,30})?")
_SIGNIFICANT = re.compile(r"(?i)(?:([a-z])/?\1)+|[0-9]+\.[0-9]*[1-9]0+|[0-9]{3}\.00")
"""Genotypes such as Aa, and codes such as 250.10, which differ from AA and 250.1."""
ID_NAME = re.compile(
    r"(?i:(^|[\W_])(p?id|mrn|key)$|^id[\W_]|^seqn$"
    r"|(patient|subj|subject|record|case|person|serial)[\W_]?(id|no|nr|num|number)\.?$)"
    r"|[a-z](Id|ID)$"
)


def key(text: str) -> str:
    """`text` without its letter case and spare spaces; 1, 01 and 1.0 are one label."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if _PLAIN_NUMBER.fullmatch(text):
        whole, _, fraction = text.replace(",", ".").partition(".")
        fraction = fraction.rstrip("0")
        return f"{'-' if whole[0] == '-' else ''}{abs(int(whole))}.{fraction}".rstrip(".")
    return text


def label_key(text: str) -> str:
    """As `key`, for a class or a category. It depends on no other cell, so all sites agree."""
    tidy = unicodedata.normalize("NFKC", text).strip()
    return tidy if _SIGNIFICANT.fullmatch(tidy) else key(text)


def digest(salt: str, text: str) -> str:
    """Lets a master count the sites that hold a value without reading it."""
    return hashlib.sha256(f"{salt}/{label_key(text)}".encode()).hexdigest()[:24]


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Numbers by size, then words by alphabet."""

    def rank(label: str) -> tuple[bool, Decimal, str, str]:
        text = key(label)
        number = _PLAIN_NUMBER.fullmatch(text)
        return not number, Decimal(text if number else 0), text, label

    return tuple(sorted(labels, key=rank))


def quote(text: str) -> str:
    """A user's text for a message: short, and with its control characters escaped."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(texts: Iterable[str], most: int = 8) -> str:
    return listed([*map(quote, texts)], most)
