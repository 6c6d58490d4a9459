"""The two passes over the m × d reports. Their results add up over blocks of columns."""

import functools
import importlib
from contextlib import suppress

import numpy as np

from byzmd.common import Array, Columns, Mask
from byzmd.common.arrays import SAFE_SQUARES
from byzmd.common.defenses.rowwise import over_bands

kernel = None
with suppress(ImportError):  # It may have been installed without a C compiler.
    kernel = importlib.import_module(".kernel", __package__)

KERNEL_SEATS = 64
"""With more, BLAS multiplies faster than the kernel."""
WIDTH = 8192
"""Columns in a block: it stays in the cache, and its sums keep their digits in float32."""


def survey(rows: Array, weights: Array, origins: tuple[Array, ...], columns: Columns) -> Array:
    """Lines of a value for each row x: ‖x‖², then ⟨x, weights − origin⟩ for each origin.

    In the rows' own precision, and again in float64 for the rows that need it.
    """

    def measure(rows: Array, band: slice) -> Array:
        sums = np.zeros((1 + len(origins), len(rows)))
        for first in range(band.start, band.stop, 4 * WIDTH):
            some = slice(first, min(first + 4 * WIDTH, band.stop))
            with np.errstate(over="ignore", invalid="ignore"):
                sums[0] += (rows[:, None, some] @ rows[:, some, None]).ravel()
                for line, origin in zip(sums[1:], origins, strict=True):
                    line += rows[:, some] @ (weights[some] - origin[some]).astype(rows.dtype)
        return sums

    with np.errstate(invalid="ignore"):
        sums = functools.reduce(np.add, over_bands(rows, functools.partial(measure, rows)))
    for seat in (needs_float64(sums[0]) | (sums[0] == 0) | ~np.isfinite(sums).all(0)).nonzero()[0]:
        sums[:, seat] = measure(rows[[seat]].astype(np.float64), slice(0, rows.shape[1]))[:, 0]
    return columns.sum(sums)


def needs_float64(squares: Array) -> Mask:
    """Which vectors of these squared lengths do."""
    return (squares > SAFE_SQUARES[1]) | ((squares < SAFE_SQUARES[0]) & (squares > 0))


def advance(momenta: Array, rows: Array, rates: Array, wide: bool, columns: Columns) -> Array:
    """Move each momentum S toward its row x by its rate, in float64 if `wide`.

    Returns two m × m matrices: the products of the new S, and those of the surprises x − S.
    """
    seats, kind = len(rows), np.float64 if wide else rows.dtype
    plain = all(x.dtype == np.float32 and x.flags.c_contiguous for x in (momenta, rows))

    def sweep(band: slice) -> Array:
        totals = np.zeros((2, seats, seats))
        if kernel and plain and not wide and seats <= KERNEL_SEATS:
            kernel.advance(momenta, rows, rates.astype(np.float32), totals, band.start, band.stop)
        else:
            _advance(momenta[:, band], rows[:, band], rates.astype(kind), totals)
        return totals

    return columns.sum(functools.reduce(np.add, over_bands(rows, sweep)))


def _advance(momenta: Array, rows: Array, rates: Array, totals: Array) -> None:
    """In the precision of the `rates`."""
    for start in range(0, rows.shape[1], WIDTH):
        block = momenta[:, start : start + WIDTH]
        change = np.subtract(rows[:, start : start + WIDTH], block, dtype=rates.dtype)
        totals[1] += change @ change.T
        change *= rates[:, None]
        np.add(block, change, out=block, casting="same_kind")
        block = block.astype(rates.dtype, copy=False)
        totals[0] += block @ block.T
