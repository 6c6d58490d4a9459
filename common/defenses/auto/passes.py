"""The passes over the m × d reports and momenta.

Each result is a sum over the columns, so the results of blocks of columns add up to the whole.
Nothing else in `auto` reads a gradient, apart from the final weighted mean.
"""

from dataclasses import dataclass

import numpy as np

from byzmd.common.arrays import Array, dual_norm
from byzmd.common.defenses.rowwise import BLOCK_VALUES, column_blocks

SAFE_SQUARES = (1e-24, 1e30)
"""Squared lengths between these neither overflow nor lose digits in float32."""
REMNANT = 1e-27
"""A float32 momentum that decays below this would soon be subnormal, and slow to compute with."""
REMNANT_PERIOD = 32
"""Rounds between sweeps for those. At β = 0.9 they take 240 rounds to become subnormal."""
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


def survey(rows: Array, way: Array) -> Survey:
    """In the rows' own precision, and again in float64 for the rows that need it."""
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.asarray((rows[:, None, :] @ rows[:, :, None]).ravel(), np.float64)
        along = np.asarray(rows @ way.astype(rows.dtype, copy=False), np.float64)
    low, high = SAFE_SQUARES
    for seat in ((squares < low) | (squares > high) | ~np.isfinite(along)).nonzero()[0]:
        row = rows[seat].astype(np.float64)
        squares[seat], along[seat] = row @ row, row @ way
    return Survey(squares, along, float(dual_norm(way, "l2")) ** 2)


def needs_float64(squares: Array) -> bool:
    """Whether vectors of these squared lengths do."""
    low, high = SAFE_SQUARES
    return bool(((squares > high) | ((squares < low) & (squares > 0))).any())


def shrink(rows: Array, factors: Array) -> None:
    """Multiply each row by its factor of at most 1, in place."""
    for seat in (factors < 1).nonzero()[0]:
        rows[seat] = factors[seat] * rows[seat].astype(np.float64)


def advance(momenta: Array, rows: Array, rates: Array, wide: bool, pairs: bool) -> Products:
    """Move each momentum toward its row by its rate, and multiply while a block is in the cache.

    The arithmetic is in float64 if `wide`. The products of the surprises are taken if `pairs`.
    """
    seats, dim = rows.shape
    kind = np.float64 if wide else rows.dtype
    width = min(max(BLOCK_VALUES // seats, BLOCK_WIDTHS[0]), BLOCK_WIDTHS[1])
    steps = rates.astype(kind)[:, None]
    total = np.zeros((seats, seats))
    surprises = np.zeros((seats, seats) if pairs else seats)
    for start in range(0, dim, width):
        block = momenta[:, start : start + width]
        change = np.subtract(rows[:, start : start + width], block, dtype=kind)
        surprises += change @ change.T if pairs else np.einsum("ij,ij->i", change, change)
        change *= steps
        np.add(block, change, out=block, casting="same_kind")
        block = block.astype(kind, copy=False)
        total += block @ block.T
    if pairs:
        return Products(total, surprises.diagonal(), surprises)
    return Products(total, surprises, None)


def drop_remnants(momenta: Array) -> None:
    for columns in column_blocks(momenta):
        block = momenta[:, columns]
        block *= np.abs(block) > REMNANT
