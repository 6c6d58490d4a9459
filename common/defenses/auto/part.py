"""What the parts of `auto` have in common: a state that is stored, and grows with the seats."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from byzmd.common.arrays import Mask, State

MOMENTUM = 0.9
"""β for one local step. It divides the variance, which attackers hide in, by 19."""
LONG_RATE = 0.02
"""The newest round's part in a running mean that has to outlast the momenta's noise."""
GRACE = 5
"""Rounds before the first exclusion. Four times as many are all reviewed."""
ERRORS = 5.0
"""Standard errors that accuse: one chance in three million at each look."""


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
