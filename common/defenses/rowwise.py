"""Statistics of an n × d matrix that stay finite near float32's ends and copy it only in blocks."""

from collections.abc import Callable, Iterator

import numpy as np

from byzmd.common import LARGEST, Array

BLOCK_VALUES = 1 << 16
"""A block of this many values stays in the processor's cache."""
REMNANT, REMNANT_PERIOD = 1e-27, 32
"""At β = 0.9 a float32 momentum takes 240 rounds from here to become subnormal, so a sweep in so
many rounds is enough."""


def column_blocks(rows: Array) -> Iterator[slice]:
    width = max(256, BLOCK_VALUES // len(rows))
    return (slice(start, start + width) for start in range(0, rows.shape[1], width))


@np.errstate(over="ignore")
def blend(shares: Array, rows: Array) -> Array:
    """`shares @ rows`, for shares that add up to at most 1."""
    mixed: Array = shares.astype(rows.dtype) @ rows
    # Rounding can carry a mean of the largest float32 values over the end.
    return mixed if np.vdot(mixed, mixed) <= LARGEST else mixed.clip(-LARGEST, LARGEST)


def gram(rows: Array, about: int | None = None) -> Array:
    """All inner products, of the rows or of their offsets from the row `about`.

    In float32 they would overflow, and cancel when made into distances.
    """
    products = np.zeros((len(rows), len(rows)))
    for columns in column_blocks(rows):
        block = rows[:, columns].astype(np.float64, copy=False)
        block = block if about is None else block - block[about]
        products += block @ block.T
    return products


def drop_remnants(rows: Array) -> None:
    """Set to zero what has decayed so far that it would soon be subnormal, and slow."""
    for columns in column_blocks(rows):
        rows[:, columns] *= np.abs(rows[:, columns]) > REMNANT


def squared_distances(products: Array) -> Array:
    """Between all pairs of rows, from their `gram` matrix."""
    squares = products.diagonal()
    return np.asarray(np.maximum(squares[:, None] + squares - 2 * products, 0))


def distances_from(point: Array, rows: Array) -> Array:
    squares = np.zeros(len(rows))
    for columns in column_blocks(rows):
        gaps = np.subtract(rows[:, columns], point[columns], dtype=np.float64)
        squares += np.einsum("ij,ij->i", gaps, gaps)
    return np.sqrt(squares)


def reduce_sorted(rows: Array, reduce: Callable[[Array], Array]) -> Array:
    """For each coordinate, what `reduce` makes of its values, which it gets as a sorted column."""
    result = np.empty(rows.shape[1], rows.dtype)
    for columns in column_blocks(rows):
        # NumPy sorts contiguous values with vector instructions, faster than it partitions them.
        block = rows[:, columns].T.copy()
        block.sort()
        result[columns] = reduce(block.T)
    return result


def trimmed_mean(rows: Array, trim: int) -> Array:
    """Each coordinate's mean without its `trim` smallest and `trim` largest values."""
    kept = len(rows) - 2 * trim
    shares = np.full(kept, 1 / kept)
    if trim == 0:
        return blend(shares, rows)
    return reduce_sorted(rows, lambda ordered: blend(shares, ordered[trim : trim + kept]))


def median(rows: Array) -> Array:
    """Each coordinate's middle value, or the mean of the middle two."""
    return trimmed_mean(rows, (len(rows) - 1) // 2)
