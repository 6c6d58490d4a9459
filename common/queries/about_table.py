"""What the queries about a table share: their replies are facts alone, of a declared shape.

Only the master checks a shape, so only it loads pydantic, which would slow a site's start.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Generic, TypeVar, cast, dataclass_transform

from byzmd.common.queries.base import MAX_FACTS, Query
from byzmd.common.scores.base import MOST_ROWS
from byzmd.common.tables.limits import MAX_NUMBER, MAX_TEXT


class Limits:
    """In an annotation: constraints by the names of pydantic's core, `then` a function."""

    def __init__(self, then: Callable[[Any], Any] | None = None, **constraints: float) -> None:
        self._then, self._constraints = then, constraints

    def __get_pydantic_core_schema__(self, kind: Any, schema_of: Any) -> Any:
        from pydantic_core.core_schema import no_info_after_validator_function as followed_by

        schema = schema_of(kind) | self._constraints
        return followed_by(self._then, schema) if self._then else schema


def _tidy(text: str) -> str:
    if not text.strip():
        raise ValueError("blank")
    return " ".join(text.split())


def at_most(count: int) -> Limits:
    """For a list."""
    return Limits(max_length=count, fail_fast=True)


Text = Annotated[str, Limits(_tidy, max_length=MAX_TEXT)]
Count = Annotated[int, Limits(ge=0, le=MOST_ROWS)]
Number = Annotated[float, Limits(ge=-MAX_NUMBER, le=MAX_NUMBER)]


@dataclass_transform(field_specifiers=(field,))
class Shape:
    __pydantic_config__: ClassVar[Any] = {"strict": True, "allow_inf_nan": False}

    def __init_subclass__(cls) -> None:
        dataclass(cls)


S = TypeVar("S", bound=Shape)


class TableQuery(Query[S], Generic[S]):
    needs_setup = False
    most_facts = MAX_FACTS
    shape: ClassVar[type[Shape]]

    def check(self, text: str) -> S:
        return cast(S, self._checker().validate_json(text))

    @classmethod
    @functools.cache
    def _checker(cls) -> Any:
        from pydantic import TypeAdapter

        return TypeAdapter(cls.shape)
