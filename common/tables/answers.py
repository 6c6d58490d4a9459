"""The workers' answers about their tables, checked before anything reads them."""

import logging
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from byzmd.common.tables.checks.symptoms import Variety
from byzmd.common.tables.limits import MAX_CATEGORIES, MAX_COLUMNS, MAX_NUMBER, MAX_TEXT
from byzmd.common.tables.names import listing
from byzmd.common.tables.questions import MAX_BYTES
from byzmd.common.tables.reading.kinds import Kind

log = logging.getLogger("byzmd")


def _tidy(text: str) -> str:
    if not text.strip():
        raise ValueError("blank")
    return " ".join(text.split())


def _many(most: int) -> Any:
    return Field(max_length=most, fail_fast=True)


Text = Annotated[str, Field(max_length=MAX_TEXT), AfterValidator(_tidy)]
Digest = Annotated[str, Field(max_length=64)]
Center = Annotated[float, Field(ge=-MAX_NUMBER, le=MAX_NUMBER)]
Spread = Annotated[float, Field(ge=0, le=MAX_NUMBER)]


class Answer(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class Columns(Answer):
    kinds: Annotated[dict[Text, Kind], Field(max_length=MAX_COLUMNS)]
    ignored: Annotated[list[str], _many(MAX_COLUMNS)]


class Summaries(Answer):
    numbers: Annotated[list[tuple[Center, Spread] | None], _many(MAX_COLUMNS + 1)]
    texts: Annotated[list[Annotated[list[Digest], _many(MAX_CATEGORIES)]], _many(MAX_COLUMNS + 1)]
    rows: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """0 if the worker does not say."""
    varieties: Annotated[list[Variety], _many(MAX_COLUMNS + 1)] = []
    codes: Annotated[dict[str, Center], Field(max_length=MAX_COLUMNS + 1)] = {}
    identifiers: Annotated[frozenset[str], _many(MAX_COLUMNS)] = frozenset()


class Spellings(Answer):
    spellings: dict[Text, Annotated[list[Text], _many(MAX_CATEGORIES)]]


A = TypeVar("A", bound=Answer)


def valid(kind: type[A], answers: Mapping[str, str]) -> dict[str, A]:
    """The well-formed answers by worker, in the order of their names."""
    checked = {name: _parse(kind, answers[name]) for name in sorted(answers)}
    if bad := [name for name, answer in checked.items() if answer is None]:
        log.warning("ignored a malformed description of its table from %s", listing(bad))
    return {name: answer for name, answer in checked.items() if answer is not None}


def _parse(kind: type[A], text: str) -> A | None:
    try:
        return kind.model_validate_json(text) if len(text) <= MAX_BYTES else None
    except ValidationError:
        return None
