"""What a site says of its columns under differential privacy, where only their names are public."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from byzmd.common.brief import ProblemSettings
from byzmd.common.privacy import columns
from byzmd.common.privacy.randomness import gaussian, secret_uniform
from byzmd.common.tables.limits import MAX_TEXT
from byzmd.common.tables.names import ID_NAME, key
from byzmd.common.tables.reading import numerals
from byzmd.common.tables.reading.numerals import Kind
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.schema.features import DATE_NAME, candidates

KINDS_SHARE, SUMMARY_SHARE = 0.01, 0.14
"""Of the budget, for describing a table. The gradients' noise then grows by at most 8.5%."""
TARGET_SHARE = 0.3
"""Of a summary's budget. A rare class that is missed ends the run; a missed column does not."""
LEAST_ROWS = 14
"""In deviations of the noise on a count. With fewer rows, neither half of them nor the fullest bin
of their pairs would stand out, and the charge would buy nothing."""
CLEAR = 2.0
"""Deviations by which numbers must outnumber words, or words numbers, to give a column its kind."""

Charge = Callable[[float, float], float | None]
"""A purse's `charge_summary`."""


class PrivateSummary:
    """What has been released of a table's columns. To say it again is free."""

    def __init__(self, table: Table, settings: ProblemSettings) -> None:
        self._table, self._settings = table, settings
        self._kinds: dict[str, Kind] = {}
        self._scalings: dict[str, tuple[float, float] | None] = {}
        self._values: dict[str, list[str]] = {}

    def scaling(self, name: str) -> tuple[float, float] | None:
        return self._scalings.get(key(name))

    def values(self, name: str) -> list[str]:
        return self._values.get(key(name), [])

    def kinds(self, charge: Charge) -> dict[str, Kind]:
        """Of the columns that could be features; `empty` where the noise leaves it open."""
        offered = candidates(self._table, [*self._settings.ignore, self._settings.target])
        names = [name for name in offered if not _kind_by_name(name)]
        if names and not self._kinds:
            # They are worth a charge only if a summary could follow.
            most = self._most_noise(len(names)) * math.sqrt(SUMMARY_SHARE / KINDS_SHARE)
            if noise := charge(KINDS_SHARE, most):
                self._kinds = {n: self._kind(n, noise * math.sqrt(len(names))) for n in names}
        return {n: _kind_by_name(n) or self._kinds.get(n, "empty") for n in offered}

    def _kind(self, name: str, noise: float) -> Kind:
        """Each number counts 1, and each other value −1."""
        cells = numerals.tidy(self._table.text(name))
        lead = (2 * numerals.parse_alone(cells, ",").count() - cells.count()) / noise
        lead += gaussian(secret_uniform, 1)[0]
        return "number" if lead > CLEAR else "text" if lead < -CLEAR else "empty"

    def _most_noise(self, count: int) -> float:
        """At which a summary of so many columns still shows them."""
        dilution = columns.NUMBER_QUERIES * count / (1 - TARGET_SHARE)
        return len(self._table) / LEAST_ROWS / math.sqrt(dilution)

    def _new(self, names: Iterable[str], known: dict[str, Any]) -> set[str]:
        asked = {key(name) for name in names if name in self._table}
        return asked - known.keys() - set(map(key, self._settings.ignore))

    def release(self, of_numbers: Iterable[str], of_texts: Iterable[str], charge: Charge) -> None:
        """The columns' shares add up to at most 1, so `charge` enters them as one release."""
        numbers, texts = self._new(of_numbers, self._scalings), self._new(of_texts, self._values)
        queries = Counter(dict.fromkeys(numbers, columns.NUMBER_QUERIES)) + Counter(texts)
        target = key(self._settings.target)
        most = self._most_noise(max(1, len(queries.keys() - {target})))
        if not queries or not (noise := charge(SUMMARY_SHARE, most)):
            return
        rest = (queries.total() - queries[target]) / (1 - TARGET_SHARE)
        noises = dict.fromkeys(queries, noise * math.sqrt(rest))
        noises[target] = noise * math.sqrt(queries[target] / TARGET_SHARE)
        for name in numbers:
            cells = self._table.numbers(name)
            self._scalings[name] = columns.centre_and_spread(cells, noises[name], secret_uniform)
        for name in texts:
            # Each spelling is counted apart: a label's commonest one could be a single row's.
            labels = self._table.text(name).filter(self._table.labels(name).codes >= 0)
            names, counts = labels.str.strip_chars().alias("text").value_counts().get_columns()
            found = columns.common_values(
                names.to_list(), counts.to_list(), noises[name], secret_uniform
            )
            self._values[name] = [text for text in found if 0 < len(text) <= MAX_TEXT]


def _kind_by_name(name: str) -> Kind | None:
    return "id" if ID_NAME.search(name) else "date" if DATE_NAME.search(name) else None
