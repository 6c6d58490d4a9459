"""A site's table under differential privacy: only its columns and its length are public."""

import logging
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from byzmd.common.brief import ProblemSettings
from byzmd.common.privacy import columns
from byzmd.common.privacy.randomness import secret_uniform
from byzmd.common.tables.limits import MAX_TEXT
from byzmd.common.tables.names import key
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.rows.encode import NoUsableRows, encode_features, encode_target
from byzmd.common.tables.schema import Schema

TARGET_SHARE = 0.3
"""Of a summary's budget. A rare class that is missed ends the run; a missed column does not."""


class PrivateSummary:
    """What has been released of a table's columns. To say it again is free."""

    def __init__(self, table: Table, settings: ProblemSettings) -> None:
        self._table, self._settings = table, settings
        self._scalings: dict[str, tuple[float, float] | None] = {}
        self._values: dict[str, list[str]] = {}

    def scaling(self, name: str) -> tuple[float, float] | None:
        return self._scalings.get(key(name))

    def values(self, name: str) -> list[str]:
        return self._values.get(key(name), [])

    def _new(self, names: Iterable[str], known: dict[str, Any]) -> set[str]:
        asked = {key(name) for name in names if name in self._table}
        return asked - known.keys() - set(map(key, self._settings.ignore))

    def release(
        self, of_numbers: Iterable[str], of_texts: Iterable[str], charge: Callable[[], float]
    ) -> None:
        """The columns' shares add up to at most 1, so `charge` enters them as one release."""
        numbers, texts = self._new(of_numbers, self._scalings), self._new(of_texts, self._values)
        if not numbers and not texts:
            return
        noise, target = charge(), key(self._settings.target)
        queries = [(name, columns.NUMBER_QUERIES) for name in numbers] + [(n, 1) for n in texts]

        def noise_of(name: str) -> float:
            alike = sum(count for other, count in queries if (other == target) == (name == target))
            return noise * math.sqrt(alike / (TARGET_SHARE if name == target else 1 - TARGET_SHARE))

        for name in numbers:
            self._scalings[name] = None
            if self._table.kind(name) == "number":
                cells = self._table.numbers(name)
                self._scalings[name] = columns.centre_and_spread(
                    cells, noise_of(name), secret_uniform
                )
        for name in texts:
            # Each spelling is counted apart: a label's commonest one could be a single row's.
            labels = self._table.text(name).filter(self._table.labels(name).codes >= 0)
            names, counts = labels.str.strip_chars().alias("text").value_counts().get_columns()
            found = columns.common_values(
                names.to_list(), counts.to_list(), noise_of(name), secret_uniform
            )
            self._values[name] = [text for text in found if 0 < len(text) <= MAX_TEXT]


def encode_every_row(table: Table, schema: Schema) -> Rows:
    """A row that cannot be trained on is blank, and adds nothing to a gradient.

    The master names the classes, so neither the number of rows nor any error may depend on
    which rows have them.
    """
    assert schema.target is not None
    rows = encode_features(table, schema)
    try:
        rows.target[:], usable = encode_target(table, schema.target, training=True)
    except NoUsableRows as error:
        logging.getLogger("byzmd").warning("%s; this site sends only noise", error)
        usable = np.zeros(len(table), bool)
    rows.records[~usable] = 0
    return rows


def without_blanks(rows: Rows) -> Rows:
    return rows[np.flatnonzero(rows.records["numbers"][:, -1])]
