"""The two passes over the m × d reports. Their results add up over blocks of columns."""

import importlib
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from byzmd.common import Array, Columns, Mask
from byzmd.common.arrays import SAFE_SQUARES

kernel = None
with suppress(ImportError):  # It may have been installed without a C compiler.
    kernel = importlib.import_module(".kernel", __package__)

KERNEL_SEATS = 64
"""With more, BLAS multiplies faster than the kernel."""
WIDTH = 8192
"""Columns in a block: it stays in the cache, and its sums keep their digits in float32."""
BANDS, THREADED = 4, 2**26
"""So many threads share a sweep of over so many products. A shorter one waits for the memory."""


def survey(rows: Array, weights: Array, origins: tuple[Array, ...], columns: Columns) -> Array:
    """Lines of a value for each row x: ‖x‖², then ⟨x, weights − origin⟩ for each of three origins.

    In the rows' own precision, and again in float64 for the rows that need it.
    """
    sums = np.zeros((4, len(rows)))
    measure = kernel.survey if kernel and _are_plain(rows, weights, *origins) else _survey
    measure(rows, weights, origins, sums)
    if not (min(sums[0].tolist()) >= SAFE_SQUARES[0] and np.vdot(sums, sums) <= SAFE_SQUARES[1]):
        unsafe = needs_float64(sums[0]) | (sums[0] == 0) | ~np.isfinite(sums).all(0)
        sums[:, unsafe] = 0
        for seat in unsafe.nonzero()[0]:
            _survey(rows[[seat]].astype(np.float64), weights, origins, sums[:, seat, None])
    return columns.sum(sums)


@np.errstate(over="ignore", invalid="ignore")
def _survey(rows: Array, weights: Array, origins: tuple[Array, ...], sums: Array) -> None:
    for first in range(0, rows.shape[1], 4 * WIDTH):
        some = slice(first, first + 4 * WIDTH)
        block = rows[:, some]
        sums[0] += (block[:, None] @ block[:, :, None]).ravel()
        for line, origin in zip(sums[1:], origins, strict=True):
            line += block @ (weights[some] - origin[some]).astype(rows.dtype, copy=False)


def _are_plain(*arrays: Array) -> bool:
    return all(array.dtype.char == "f" and array.flags.carray for array in arrays)


def needs_float64(squares: Array) -> Mask:
    """Which vectors of these squared lengths do."""
    return (squares > SAFE_SQUARES[1]) | ((squares < SAFE_SQUARES[0]) & (squares > 0))


def advance(momenta: Array, rows: Array, rates: Array, wide: bool, columns: Columns) -> Array:
    """Move each momentum S toward its row x by its rate, in float64 if `wide`.

    Returns two m × m matrices: the products of the new S, and those of the surprises x − S.
    """
    (seats, dim), kind = rows.shape, np.float64 if wide else rows.dtype

    def sweep(first: int, stop: int) -> Array:
        totals = np.zeros((2, seats, seats))
        if kernel and not wide and seats <= KERNEL_SEATS and _are_plain(momenta, rows):
            kernel.advance(momenta, rows, rates.astype(kind), totals, first, stop)
        else:
            _advance(momenta[:, first:stop], rows[:, first:stop], rates.astype(kind), totals)
        return totals

    if seats * rows.size <= THREADED:
        return columns.sum(sweep(0, dim))
    edges = [dim * band // BANDS for band in range(BANDS + 1)]  # The same on every machine.
    with ThreadPoolExecutor(min(BANDS, os.cpu_count() or 1)) as pool:
        return columns.sum(np.sum([*pool.map(sweep, edges, edges[1:])], axis=0))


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
