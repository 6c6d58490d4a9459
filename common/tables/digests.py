"""Digests let the master count the sites that hold a value without reading it."""

import hashlib

from byzmd.common.tables.limits import MAX_CATEGORIES, MAX_FEATURES
from byzmd.common.tables.names import label_key


def digest(salt: str, text: str) -> str:
    return hashlib.sha256(f"{salt}/{label_key(text)}".encode()).hexdigest()[:24]


def digests_per_column(columns: int) -> int:
    """The most that an answer may list for each of so many text columns."""
    return min(MAX_CATEGORIES, MAX_FEATURES // max(columns, 1))
