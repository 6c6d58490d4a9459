"""What the queries about a table share: their replies are facts alone, of a declared shape."""

from typing import Annotated, Any, ClassVar, Generic, TypeVar, cast

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from byzmd.common.queries.base import MAX_FACTS, Query
from byzmd.common.scores.base import MOST_ROWS
from byzmd.common.tables.limits import MAX_NUMBER, MAX_TEXT


def _tidy(text: str) -> str:
    if not text.strip():
        raise ValueError("blank")
    return " ".join(text.split())


def at_most(count: int) -> Any:
    return Field(max_length=count, fail_fast=True)


Text = Annotated[str, Field(max_length=MAX_TEXT), AfterValidator(_tidy)]
Count = Annotated[int, Field(ge=0, le=MOST_ROWS)]
Number = Annotated[float, Field(ge=-MAX_NUMBER, le=MAX_NUMBER)]


class Shape(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


S = TypeVar("S", bound=Shape)


class TableQuery(Query[S], Generic[S]):
    needs_setup = False
    most_facts = MAX_FACTS
    shape: ClassVar[type[Shape]]

    def check(self, text: str) -> S:
        return cast(S, self.shape.model_validate_json(text))
