"""The names and the kinds of a table's columns."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Annotated

from byzmd.common.queries.about_table import Limits, Shape, TableQuery, Text, at_most
from byzmd.common.queries.base import Answer, Data, Purse
from byzmd.common.tables import votes
from byzmd.common.tables.limits import MAX_COLUMNS
from byzmd.common.tables.names import key
from byzmd.common.tables.reading.numerals import Kind


class Header(Shape):
    kinds: Annotated[dict[Text, Kind], Limits(max_length=MAX_COLUMNS)]
    ignored: Annotated[list[str], at_most(MAX_COLUMNS)]
    """Those of the job's `ignore` that the table has."""


class ColumnKinds(TableQuery[Header]):
    discloses = "the names and kinds of its columns"
    shape = Header

    def answer(self, data: Data) -> Answer:
        return self._with(data, data.table.kinds)

    def answer_privately(self, data: Data, purse: Purse) -> Answer:
        """The names are public. What a column holds is not."""
        return self._with(data, data.table.private.kinds(purse.charge_summary))

    def _with(self, data: Data, kinds: dict[str, Kind]) -> Answer:
        ignored = [name for name in data.brief.problem.ignore if name in data.table.own]
        return Answer(facts={"kinds": kinds, "ignored": ignored})

    @staticmethod
    def combine(headers: Collection[Header], tolerance: int) -> dict[str, str]:
        """Each column's kind, or "scarce" without a majority: a site that lacks it cannot train."""
        claims = defaultdict(list)
        for header in headers:
            for at, (column, name) in enumerate({key(x): x for x in header.kinds}.items()):
                claims[column].append((at, name, header.kinds[name]))
        places = {column: statistics.median(x[0] for x in own) for column, own in claims.items()}
        found = {}
        for column in sorted(claims, key=lambda column: (places[column], column)):
            _, names, kinds = map(Counter, zip(*claims[column], strict=True))
            if len(claims[column]) <= max(tolerance, len(headers) // 2):
                kind = "scarce"
            elif kinds["id"] + kinds["date"] > tolerance:
                kind = max("id", "date", key=kinds.__getitem__)
            else:  # Liars must not make a text column a number: its honest sites would all fail.
                kind = "number" if kinds["number"] > max(tolerance, kinds["text"]) else "text"
            found[votes.ranked(names)[0]] = kind
        return found
