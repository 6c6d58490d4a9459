"""What the parts of `auto` have in common: order statistics that a tolerated minority cannot move
outside the honest workers' values, and a state that is stored and grows with the seats."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from byzmd.common import Array, Mask, State

MOMENTUM = 0.9
"""β for one local step. It divides the variance, which attackers hide in, by 19."""
LONG_RATE = 0.02
"""The newest round's part in a running mean that has to outlast the momenta's noise."""
GRACE = 5
"""Rounds before the first exclusion. Four times as many are all reviewed."""
ERRORS, CLEAR = 5.0, 3.0
"""Standard errors that accuse (one chance in three million a look), and that confirm a sign."""
TINY = 1e-150
"""Stands for a limit of zero. No product of valid numbers overflows when divided by it."""


def ratio(value: Array | float, limit: Array | float) -> Array:
    return np.asarray(np.maximum(value, 0) / np.maximum(limit, TINY))


class Majority:
    """The workers that are `present`. An exclusion takes no vote away, so none can rig it."""

    def __init__(self, present: Mask, tolerance: int) -> None:
        self.present, self.seats = present, present.nonzero()[0]
        self.honest = len(self.seats) - min(tolerance, (len(self.seats) - 1) // 2)
        """q: so many of them are honest, at least. That is always more than half."""

    def typical(self, values: Array) -> Array:
        """The q-th smallest of the seats' values, on the last axis. It lies between honest ones."""
        return self._ranked(values, self.honest - 1)

    def median(self, values: Array) -> Array:
        """The lower one. Unlike the q-th smallest, it stays put when the tolerance is low."""
        return self._ranked(values, (len(self.seats) - 1) // 2)

    def _ranked(self, values: Array, rank: int) -> Array:
        (ordered := values.take(self.seats, -1)).sort()
        return ordered[..., rank]


def per_seat(*lines: int, start: float = 0.0, axes: int = 1) -> Any:
    """A field whose last axis, or last two `axes`, have an entry for each seat."""
    empty = np.full(lines + (0,) * axes, start)
    return field(default_factory=empty.copy, metadata={"seats": (start, axes)})


@dataclass
class Part:
    """Its fields are its state."""

    def seat(self, joined: Mask) -> None:
        """Have an entry for every seat, and a fresh one for each that has just `joined`."""
        for one in (one for one in fields(self) if one.metadata):
            array, (start, axes) = getattr(self, one.name), one.metadata["seats"]
            more = [(0, 0)] * (array.ndim - axes) + [(0, len(joined) - array.shape[-1])] * axes
            array = np.pad(array, more, constant_values=start)
            array[..., joined] = array.swapaxes(-axes, -1)[..., joined] = start
            setattr(self, one.name, array)

    def restore(self, state: State) -> None:
        """What the state lacks starts afresh."""
        self.seat(np.zeros(len(state["excluded"]), bool))
        for one in (one for one in fields(self) if one.name in state):
            array = state[one.name]
            setattr(self, one.name, float(array[0]) if one.type is float else array)
