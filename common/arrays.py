"""The arrays that pass between the parts, and their lengths, also where their columns are split."""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]
State: TypeAlias = dict[str, Array]
"""All that a part remembers between rounds. A checkpoint stores it and assigns it back."""
Norm: TypeAlias = Literal["l2", "max"]
Shapes = Sequence[Sequence[int]]

LARGEST = float(np.finfo(np.float32).max)
"""A report with a larger magnitude is invalid, in float64 runs too."""
SAFE_SQUARES = (1e-24, 1e30)
"""Squared lengths between these neither overflow nor lose digits in float32."""
RUN = 2**16
"""So many values stay in the cache, and their sum keeps six digits in float32."""


def squared_length(vector: Array) -> float:
    """In the vector's own precision, which is much quicker, where that is safe."""
    runs = (vector[start : start + RUN] for start in range(0, vector.size, RUN))
    square = sum(float(np.vdot(run, run)) for run in runs)
    safe = SAFE_SQUARES[0] < square < SAFE_SQUARES[1]
    return square if safe else float(np.einsum("j,j->", vector, vector, dtype=np.float64))


def subtract_multiple(target: Array, factor: float, vector: Array) -> None:
    """`target -= factor * vector`, without a temporary of their size."""
    for start in range(0, target.size, RUN):
        target[start : start + RUN] -= factor * vector[start : start + RUN]


def dual_norm(vectors: Array, norm: Norm) -> Array:
    """The length of each vector along the last axis, in float64 so that it cannot overflow."""
    if norm == "max":
        return np.asarray(np.maximum(vectors.max(-1), -vectors.min(-1)), np.float64)
    return np.asarray(np.sqrt(np.einsum("...j,...j->...", vectors, vectors, dtype=np.float64)))


def is_valid(vector: Array) -> bool:
    """Whether it holds only finite values within float32's range."""
    # One fast pass clears nearly every vector: a modest sum of squares has no bad term.
    return float(np.vdot(vector, vector)) <= LARGEST or float(dual_norm(vector, "max")) <= LARGEST


def valid_rows(matrix: Array) -> Mask:
    return np.fromiter(map(is_valid, matrix), bool, len(matrix))


def first_layer(shapes: Shapes, most: int = 2**31) -> Array:
    """The positions of the first matrix, for at `most` so many of its outputs, then of its bias."""
    for at, shape in enumerate(shapes):
        if len(shape) == 2:
            start, (outputs, inputs) = sum(map(math.prod, shapes[:at])), shape
            rows = np.linspace(0, outputs - 1, min(most, outputs), dtype=np.intp)[:, None]
            bias = [start + outputs * inputs + rows] * (
                (outputs,) in map(tuple, shapes[at + 1 :][:1])
            )
            return np.hstack([start + inputs * rows + np.arange(inputs), *bias])
    return np.zeros((0, 0), np.intp)


class Columns:
    """Sums over all of the model's columns. Ordinarily one process holds them all.

    With --slices, every slice and the coordinator run the same round on their own columns, and meet
    in these calls. So all must make the same calls in the same order, whatever their numbers.
    """

    def meet(self, how: str, own: Array) -> Array:
        """What `how` makes of what each holder has computed from its columns."""
        return own

    def sum(self, own: Array) -> Array:
        return self.meet("sum", own)

    def max(self, own: Array) -> Array:
        return self.meet("max", own)

    def agreed(self, own: Array) -> Array:
        """The coordinator's version of a decision, which other processors may round otherwise."""
        return self.meet("agreed", own)

    def total(self, own: float) -> float:
        return float(self.sum(np.asarray(own)))

    def greatest(self, own: float) -> float:
        return float(self.max(np.asarray(own)))

    def length(self, vector: Array, norm: Norm = "l2") -> float:
        """Of the whole vector of which these are some columns."""
        if norm == "max":
            return self.greatest(max(vector.max(initial=0), -vector.min(initial=0)))
        return math.sqrt(self.total(squared_length(vector)))


WHOLE = Columns()
