"""The words for some of the values whose digests a site has given."""

from collections import Counter
from collections.abc import Collection
from dataclasses import field
from typing import Annotated

from byzmd.common.queries.about_table import Shape, TableQuery, Text, at_most
from byzmd.common.queries.base import Answer, Data, Purse
from byzmd.common.tables import votes
from byzmd.common.tables.limits import MAX_CATEGORIES
from byzmd.common.tables.names import digest
from byzmd.common.tables.schema.survey import RARE


class Words(Shape):
    spellings: dict[Text, Annotated[list[Text], at_most(MAX_CATEGORIES)]]


class Spellings(TableQuery[Words]):
    discloses = "classes and categories in words"
    shape = Words

    wanted: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Digests, by the column's name."""
    salt: str = ""

    def answer(self, data: Data) -> Answer:
        least = max(RARE, data.floors.least_rows)
        return self._among({name: data.table.values(name, least) for name in self.wanted})

    def answer_privately(self, data: Data, purse: Purse) -> Answer:
        """A summary has paid for these already."""
        return self._among({name: data.table.private.values(name) for name in self.wanted})

    def _among(self, values: dict[str, list[str]]) -> Answer:
        wanted = {name: set(digests) for name, digests in self.wanted.items()}
        spellings = {
            name: [text for text in own if digest(self.salt, text) in wanted[name]]
            for name, own in values.items()
        }
        return Answer(facts={"spellings": spellings})

    def combine(self, replies: Collection[Words], name: str) -> list[str]:
        """The wanted values of a column, each as most sites spell it. None can be made up."""
        offers = Counter(text for own in replies for text in set(own.spellings.get(name, ())))
        best = {digest(self.salt, text): text for text in reversed(votes.ranked(offers))}
        return [best[value] for value in self.wanted.get(name, ()) if value in best]
