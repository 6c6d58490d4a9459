"""What a lone master asks the workers about their tables. Each question and answer is JSON.

A question has a `version`, a `topic` and that topic's fields:

columns -> {"kinds": {NAME: "number" | "text" | "empty"}, "ignored": [NAME]}
summaries {"numbers": [NAME], "texts": [NAME], "salt": TEXT}
    -> {"numbers": [[CENTER, SPREAD] | null], "texts": [[DIGEST]], "rows": COUNT,
        "varieties": [WORD], "codes": {NAME: NUMBER}, "identifiers": [NAME]}
    Lists are in the order asked, and symptoms.py explains the last three. A worker may leave out
    all but the first two.
spellings {"wanted": {NAME: [DIGEST]}, "salt": TEXT} -> {"spellings": {NAME: [TEXT]}}
"""

import hashlib
import json

from byzmd.common.errors import InputError
from byzmd.common.tables.limits import MAX_CATEGORIES, MAX_FEATURES
from byzmd.common.tables.names import key

VERSION = 1
MAX_BYTES = 4 * 2**20


def question(topic: str, **fields: object) -> str:
    text = json.dumps({"version": VERSION, "topic": topic, **fields}, ensure_ascii=False)
    if len(text.encode()) > MAX_BYTES:
        raise InputError("the tables have too many columns; use --ignore or --schema")
    return text


def digest(salt: str, text: str) -> str:
    """Lets the master count the workers that hold a value without reading it."""
    return hashlib.sha256(f"{salt}/{key(text)}".encode()).hexdigest()[:24]


def digests_per_column(columns: int) -> int:
    """The most that an answer may list for each of so many text columns."""
    return min(MAX_CATEGORIES, MAX_FEATURES // max(columns, 1))
