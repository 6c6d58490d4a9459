"""A column read as text."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from byzmd.common import Array
from byzmd.common.tables.names import key, label_key
from byzmd.common.tables.reading.numerals import MISSING


@dataclass(frozen=True)
class Labels:
    """Spellings with the same `label_key` are one label."""

    names: list[str]
    """Each label as it is most often spelled, the commonest label first."""
    counts: list[int]
    codes: Array
    """Each row's position in `names`, or -1 for an empty cell."""
    _spellings: list[str]
    _spelled: Array
    """Each row's position in `_spellings`, which has the words for "no value" too."""

    @classmethod
    def of(cls, cells: pl.Series) -> Self:
        tally = cells.alias("cell").drop_nulls().value_counts(name="count")
        tally = tally.sort("count", "cell", descending=[True, False])
        keys = [label_key(cell) for cell in tally["cell"]]
        counts: Counter[str] = Counter()
        names: dict[str, str] = {}
        for label, (cell, count) in zip(keys, tally.iter_rows(), strict=True):
            if label not in MISSING:
                counts[label] += count
                names.setdefault(label, " ".join(cell.split()))
        order = sorted(counts, key=lambda label: (-counts[label], label))
        index = {label: position for position, label in enumerate(order)}
        places = pl.int_range(len(tally), dtype=pl.Int32, eager=True)
        spelled = cells.replace_strict(tally["cell"], places, default=-1).to_numpy()
        codes = np.array([*(index.get(label, -1) for label in keys), -1], np.int32)[spelled]
        return cls([names[i] for i in order], [counts[i] for i in order], codes, keys, spelled)

    def positions(self, known: tuple[str, ...], *, strictly: bool = False) -> Array:
        """Each row's position in `known`, or -1.

        Unless `strictly`, 'aa' is taken for 'AA' where `known` does not tell the two apart.
        """
        exact = {label_key(name): position for position, name in enumerate(known)}
        shared = Counter(map(key, known))
        loose = {key(name): at for at, name in enumerate(known) if shared[key(name)] == 1}
        loose = {} if strictly else loose
        lookup = [exact.get(label, loose.get(key(label), -1)) for label in self._spellings]
        return np.asarray(np.array([*lookup, -1])[self._spelled])
