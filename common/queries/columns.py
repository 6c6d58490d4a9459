"""The names and the kinds of a table's columns."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field as Limits

from byzmd.common.brief import Brief
from byzmd.common.queries.about_table import Shape, TableQuery, Text, at_most
from byzmd.common.queries.base import Answer, Data, Purse
from byzmd.common.tables import votes
from byzmd.common.tables.limits import MAX_COLUMNS
from byzmd.common.tables.names import key
from byzmd.common.tables.reading.kinds import Kind
from byzmd.common.tables.schema.draft import Field


class Header(Shape):
    kinds: Annotated[dict[Text, Kind], Limits(max_length=MAX_COLUMNS)]
    ignored: Annotated[list[str], at_most(MAX_COLUMNS)]
    """Those of the job's `ignore` that the table has."""


@dataclass(frozen=True)
class ColumnKinds(TableQuery[Header]):
    shape = Header

    def answer(self, data: Data) -> Answer:
        return self._with(data, data.table.kinds)

    def answer_privately(self, data: Data, purse: Purse) -> Answer:
        """The names are public. What a column holds is not."""
        return self._with(data, data.table.private.kinds(purse.charge_summary))

    def _with(self, data: Data, kinds: dict[str, Kind]) -> Answer:
        ignored = [name for name in data.brief.problem.ignore if name in data.table.own]
        return Answer(facts={"kinds": kinds, "ignored": ignored})

    def disclosure(self, answer: Answer, brief: Brief) -> str:
        return f"the names and kinds of {len((answer.facts or {})['kinds'])} columns"

    @staticmethod
    def combine(headers: Collection[Header], tolerance: int) -> tuple[list[Field], dict[str, str]]:
        """The columns to use, and the kinds of the rest: an id, a date, or "scarce".

        A column needs a majority, since a site that lacks it cannot train.
        """
        claims = defaultdict(list)
        for header in headers:
            listed = enumerate(header.kinds.items())
            for column, claim in {
                key(name): (name, kind, at) for at, (name, kind) in listed
            }.items():
                claims[column].append(claim)
        needed = max(tolerance, len(headers) // 2) + 1
        places = {
            column: statistics.median(at for _, _, at in own)
            for column, own in claims.items()
            if len(own) >= needed
        }
        fields = []
        rest = {own[0][0]: "scarce" for column, own in claims.items() if column not in places}
        for column in sorted(places, key=lambda column: (places[column], column)):
            names, kinds, _ = map(Counter, zip(*claims[column], strict=True))
            if kinds["id"] + kinds["date"] > tolerance:
                rest[votes.ranked(names)[0]] = max("id", "date", key=kinds.__getitem__)
                continue
            # Liars must not make a text column a number: its honest sites would all fail.
            is_number = kinds["number"] > max(tolerance, kinds["text"])
            fields.append(Field(votes.ranked(names)[0], is_text=not is_number))
        return fields, rest
