"""A spreadsheet's closing row of sums, which would pass for one huge sample."""

import numpy as np
import polars as pl

from byzmd.common.tables.names import key
from byzmd.common.tables.reading import numerals

_LABELS = ("total", "totals", "grand total", "sum", "average")
_CLOSING = 3
"""The sums are among so many last rows, with means or notes."""
_TRIED, _SAMPLED = 10, 100
"""So many columns from either end are added up, if a last cell is above so many first ones."""
_CHANCE = 8
"""A cell can be the sum of fewer than so many others by chance."""


def closing_rows(columns: list[pl.Series]) -> int:
    """How many of the last rows sum up the others: by their label, or else by their numbers."""
    if not columns or len(columns[0]) < 2:
        return 0
    first = next(cells for cells in columns if (cells[-1] or "").strip())
    is_labelled = key(first[-1]).rstrip(":") in _LABELS and (first == first[-1]).sum() == 1
    tried = columns[:_TRIED] + columns[_TRIED:][-_TRIED:]
    return max([is_labelled, *map(_summing_rows, tried)])


def _summing_rows(cells: pl.Series) -> int:
    if len(cells) <= _CHANCE:
        return 0
    ends = numerals.tidy(pl.concat([cells[:-_CLOSING].head(_SAMPLED), cells[-_CLOSING:]]))
    for mark in numerals.MARKS:
        sizes = np.abs(np.nan_to_num(numerals.parse(ends, mark).to_numpy()))
        if sizes[-_CLOSING:].max() <= sizes[:-_CLOSING].max():
            continue
        values = cells.cast(pl.Float64, strict=False)
        if mark == "," or values.null_count() > cells.null_count():
            values = numerals.parse(numerals.tidy(cells), mark)
        numbers = np.nan_to_num(values.to_numpy(), posinf=0, neginf=0)
        for count in range(1, _CLOSING + 1):
            above, last = numbers[:-count], numbers[-count:]
            is_sum = np.isclose(last, above.sum(), rtol=1e-3, atol=0).any()
            is_far = abs(above.sum()) > 2 * np.abs(above).max()
            if is_sum and is_far and np.count_nonzero(above) >= _CHANCE:
                return count
    return 0
