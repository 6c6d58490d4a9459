"""The passes over the m × d reports and momenta.

Each result is a sum over the columns, so the results of blocks of columns add up to the whole.
Nothing else in `auto` reads a gradient, apart from the final weighted mean.
"""

import functools
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from byzmd.common.arrays import SAFE_SQUARES, Array, squared_length
from byzmd.common.columns import WHOLE, Columns
from byzmd.common.defenses.rowwise import BLOCK_VALUES, column_blocks, over_bands

kernel: ModuleType | None
try:
    from byzmd.common.defenses.auto import kernel
except ImportError:  # It was installed without a C compiler.
    kernel = None

KERNEL_SEATS = 64
"""With more, BLAS multiplies faster than the kernel."""
REMNANT = 1e-27
"""A float32 momentum that decays below this would soon be subnormal, and slow to compute with."""
REMNANT_PERIOD = 32
"""Rounds between sweeps for those. At β = 0.9 they take 240 rounds to become subnormal."""
SURVEY_WIDTH = 1 << 15
"""Columns that are read twice while they are in the cache."""
BLOCK_WIDTHS = (1024, 8192)
"""Narrower blocks multiply slowly, and wider ones add up too much rounding in float32."""


@dataclass(frozen=True)
class Survey:
    """Of the rows x, and the way from the first weights w₁ to the present ones, w."""

    squares: Array
    """‖xᵢ‖²"""
    along: Array
    """⟨xᵢ, w − w₁⟩"""
    way: float
    """‖w − w₁‖²"""


@dataclass(frozen=True)
class Products:
    """Of the reports x once they are shortened, and the momenta S."""

    momenta: Array
    """⟨Sᵢ, Sⱼ⟩, with this round taken in."""
    noise: Array
    """‖xᵢ − Sᵢ‖², with S from before this round. That difference is the worker's surprise."""
    surprises: Array | None
    """⟨xᵢ − Sᵢ, xⱼ − Sⱼ⟩, with the same S, if it was asked for."""


def survey(rows: Array, weights: Array, start: Array, columns: Columns = WHOLE) -> Survey:
    """In the rows' own precision, and again in float64 for the rows that need it."""
    seats = len(rows)

    def measure(band: slice) -> Array:
        sums = np.zeros(2 * seats + 1)
        with np.errstate(over="ignore", invalid="ignore"):
            for first in range(band.start, band.stop, SURVEY_WIDTH):
                some = slice(first, min(first + SURVEY_WIDTH, band.stop))
                block, way = rows[:, some], weights[some] - start[some]
                sums[:seats] += (block[:, None, :] @ block[:, :, None]).ravel()
                sums[seats:-1] += block @ way.astype(rows.dtype, copy=False)
                sums[-1] += squared_length(way)
        return sums

    with np.errstate(invalid="ignore"):
        sums = functools.reduce(np.add, over_bands(rows, measure))
    squares, along, (low, high) = sums[:seats], sums[seats:-1], SAFE_SQUARES
    for seat in ((squares < low) | (squares > high) | ~np.isfinite(along)).nonzero()[0]:
        row = rows[seat].astype(np.float64)
        squares[seat], along[seat] = row @ row, row @ (weights - start)
    sums = columns.sum(sums)
    return Survey(sums[:seats], sums[seats:-1], float(sums[-1]))


def needs_float64(squares: Array) -> bool:
    """Whether vectors of these squared lengths do."""
    low, high = SAFE_SQUARES
    return bool(((squares > high) | ((squares < low) & (squares > 0))).any())


def shrink(rows: Array, factors: Array) -> None:
    """Multiply each row by its factor of at most 1, in place."""
    for seat in (factors < 1).nonzero()[0]:
        rows[seat] = factors[seat] * rows[seat].astype(np.float64)


def advance(
    momenta: Array, rows: Array, rates: Array, wide: bool, pairs: bool, columns: Columns = WHOLE
) -> Products:
    """Move each momentum toward its row by its rate, and multiply while a block is in the cache.

    The arithmetic is in float64 if `wide`. The products of the surprises are taken if `pairs`.
    """
    seats, kind = len(rows), np.float64 if wide else rows.dtype
    plain = all(x.dtype == np.float32 and x.flags.c_contiguous for x in (momenta, rows))

    def sweep(band: slice) -> Array:
        totals = np.zeros((2 * seats if pairs else seats + 1, seats))
        if kernel and plain and pairs and not wide and seats <= KERNEL_SEATS:
            kernel.advance(momenta, rows, rates.astype(np.float32), totals, band.start, band.stop)
        else:
            _advance(momenta[:, band], rows[:, band], rates.astype(kind), totals, pairs)
        return totals

    totals = columns.sum(functools.reduce(np.add, over_bands(rows, sweep)))
    if pairs:
        return Products(totals[:seats], totals[seats:].diagonal(), totals[seats:])
    return Products(totals[:seats], totals[seats], None)


def _advance(momenta: Array, rows: Array, rates: Array, totals: Array, pairs: bool) -> None:
    """In the precision of the `rates`."""
    seats, dim = rows.shape
    width = min(max(BLOCK_VALUES // seats, BLOCK_WIDTHS[0]), BLOCK_WIDTHS[1])
    for start in range(0, dim, width):
        block = momenta[:, start : start + width]
        change = np.subtract(rows[:, start : start + width], block, dtype=rates.dtype)
        totals[seats:] += change @ change.T if pairs else np.einsum("ij,ij->i", change, change)
        change *= rates[:, None]
        np.add(block, change, out=block, casting="same_kind")
        block = block.astype(rates.dtype, copy=False)
        totals[:seats] += block @ block.T


def drop_remnants(momenta: Array) -> None:
    for some in column_blocks(momenta):
        block = momenta[:, some]
        block *= np.abs(block) > REMNANT
