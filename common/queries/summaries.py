"""What a site says about its columns: no row, no rare text and no single measurement."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import field
from typing import Annotated

import numpy as np

from byzmd.common.queries.about_table import Count, Limits, Number, Shape, TableQuery, at_most
from byzmd.common.queries.base import Answer, Data, Purse
from byzmd.common.tables import limits, votes
from byzmd.common.tables.limits import MAX_CATEGORIES, MAX_COLUMNS, MAX_NUMBER, SPARSE_REACH
from byzmd.common.tables.names import digest, key
from byzmd.common.tables.schema import features, survey
from byzmd.common.weighting import EQUAL, site_weights

MOST = MAX_COLUMNS + 1
"""With the target."""
Digest = Annotated[str, Limits(max_length=64)]
Spread = Annotated[float, Limits(ge=0, le=MAX_NUMBER)]
Codes = Annotated[list[Number], at_most(len(survey.CODES))]


class Summary(Shape):
    """Lists are in the order asked. Under privacy the last two, signs of faults, are empty."""

    numbers: Annotated[list[tuple[Number, Spread] | None], at_most(MOST)]
    texts: Annotated[list[Annotated[list[Digest], at_most(MAX_CATEGORIES)]], at_most(MOST)]
    """The digests of each column's values, the commonest first."""
    rows: Count
    varieties: Annotated[list[survey.Variety], at_most(MOST)] = field(default_factory=list)
    codes: Annotated[dict[str, Codes], Limits(max_length=MOST)] = field(default_factory=dict)


class Summaries(TableQuery[Summary]):
    discloses = "its number of rows, and its columns' centres, spreads, hashed values and faults"
    shape = Summary

    numbers: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    salt: str = ""

    @property
    def most(self) -> int:
        """The most digests that a reply may list for one column."""
        return min(MAX_CATEGORIES, limits.MAX_FEATURES // max(len(self.texts), 1))

    def answer(self, data: Data) -> Answer:
        table, target, least = data.table, key(data.brief.problem.target), data.floors.least_rows
        scalings: list[tuple[float, float] | None] = []
        varieties: list[survey.Variety] = []
        codes = {}
        for name in self.numbers:
            if not table.describes(name) or table.holds_words(name):
                scalings.append(None)
                varieties.append("words" if table.describes(name) else "absent")
                continue
            values, counts = survey.tally(table.own.numbers(name))
            if found := survey.missing_codes(values, counts):
                codes[name] = found
            scalings.append(survey.center_and_spread(table.own, name, found, least, table.usable))
            is_id = key(name) != target and features.looks_like_id(name, values, counts)
            varieties.append("id" if is_id else survey.variety(counts))
        varieties += [
            survey.variety(table.own.labels(name).counts) if table.describes(name) else "absent"
            for name in self.texts
        ]
        texts = self._digests([table.values(name, least) for name in self.texts])
        signs = {"varieties": varieties, "codes": codes}
        return Answer(facts={"numbers": scalings, "texts": texts, "rows": len(table.own)} | signs)

    def answer_privately(self, data: Data, purse: Purse) -> Answer:
        private = data.table.private
        private.release(self.numbers, self.texts, purse.charge_summary)
        numbers = [private.scaling(name) for name in self.numbers]
        texts = self._digests([private.values(name) for name in self.texts])
        return Answer(facts={"numbers": numbers, "texts": texts, "rows": len(data.table.own)})

    def _digests(self, columns: list[list[str]]) -> list[list[str]]:
        return [[digest(self.salt, text) for text in values[: self.most]] for values in columns]

    def check(self, text: str) -> Summary:
        summary, asked = super().check(text), (len(self.numbers), len(self.texts))
        fits = len(summary.varieties) in (0, sum(asked))
        if not fits or (len(summary.numbers), len(summary.texts)) != asked:
            raise ValueError("it is about other columns")
        summary.texts = [list(dict.fromkeys(own[: self.most])) for own in summary.texts]
        return summary

    def scalings(
        self, replies: Mapping[str, Summary], weighting: str, tolerance: int
    ) -> dict[str, tuple[float, float] | None]:
        """The center and the scale of each column of numbers."""
        rows = np.array([one.rows for one in replies.values()], float)
        weights, found = site_weights(weighting, list(replies), rows, tolerance), {}
        for index, name in enumerate(self.numbers):
            claims = {at: x for at, one in enumerate(replies.values()) if (x := one.numbers[index])}
            own = None if weighting == EQUAL else weights[list(claims)].tolist()
            found[name] = votes.scaling(claims.values(), tolerance, own)
        return found

    @staticmethod
    def missing(
        replies: Mapping[str, Summary], name: str, scaling: tuple[float, float], tolerance: int
    ) -> set[float]:
        """The codes that count as empty cells: on a liar's word, only one that lies far out."""
        claims = Counter(code for one in replies.values() for code in set(one.codes.get(name, ())))
        is_far = {code for code in claims if abs(code - scaling[0]) > SPARSE_REACH * scaling[1]}
        return {x for x in claims if x in survey.CODES and (claims[x] > tolerance or x in is_far)}

    def holders(self, replies: Mapping[str, Summary], name: str) -> dict[str, list[str]]:
        """The digests that each site has in a column of text, if it has any."""
        held = {site: one.texts[self.texts.index(name)] for site, one in replies.items()}
        return {site: own for site, own in held.items() if own}
