"""What an attack sees, and what it is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from byzmd.common import Array, InputError, Record, Rng
from byzmd.common.defenses.base import Setting
from byzmd.common.problems import Probe
from byzmd.common.problems.members import CompleteProblem

T = TypeVar("T")


@dataclass(frozen=True)
class Target:
    """The master as the attackers know it, or as a remote attacker guesses it."""

    defense: str
    """With its settings, as `make_defense` takes it."""
    setting: Setting
    tolerate: int | None
    overlap: Array
    """As in `Round`: the honest workers first, then the attackers."""


@dataclass(frozen=True)
class View:
    """One round as the attackers see it. `honest` and `own` are computed on first use."""

    round: int
    rounds: int
    state: Record
    weights: Array
    rng: Rng
    target: Target
    compute_honest: Callable[[], Array]
    compute_own: Callable[[], Array]
    count: int
    """F, the number of rows to send."""
    problem: CompleteProblem | None = None
    """The first attacker's."""

    @property
    def defense(self) -> str:
        return self.target.defense

    def once(self, name: str, make: Callable[[], T]) -> T:
        """What the `state` holds under that name, which is made in the first round that asks."""
        if name not in self.state:
            self.state[name] = make()
        kept: T = self.state[name]
        return kept

    @cached_property
    def honest(self) -> Array:
        """The honest workers' gradients, a row each."""
        return self.compute_honest()

    @cached_property
    def own(self) -> Array:
        """What the attackers would send if they were honest, F × d."""
        return self.compute_own()

    @cached_property
    def mean(self) -> Array:
        """μ, the honest gradients' mean, in float64."""
        return np.asarray(self.honest.mean(axis=0, dtype=np.float64))

    @cached_property
    def spread(self) -> Array:
        """s, their standard deviation in each coordinate; 0 for a single honest worker."""
        offsets = self.honest - self.mean
        return np.asarray(np.sqrt(np.einsum("ij,ij->j", offsets, offsets) / len(offsets)))


@dataclass(frozen=True)
class Attack:
    """The ways in which a worker lies. What is left out stays honest."""

    gradients: Callable[[View], Array] | None = None
    """Gives the F × d array to send, or one row that every attacker sends."""
    colludes: bool = False
    """All attackers share one view. Otherwise each has its own, with F = 1."""
    value_shift: float = 0.0
    """Added to every constraint value that the attacker reports."""
    fault: tuple[str, float] | None = None
    """A way of misbehaving on the wire, with its argument; see `byzmd.worker.attacks.faults`."""
    claimed_rows: int = 0
    """How many rows it claims to hold; 0 for the truth."""
    poison: Callable[[CompleteProblem], CompleteProblem] | None = None
    """`own` comes from what this makes of the problem."""
    probe: Probe | None = None
    """The metrics of the attack's own success."""


def whole(value: float, form: str, least: int, most: int) -> int:
    """The argument of the attack written `form`, which has to be a whole number."""
    if value != int(value) or not least <= value <= most:
        raise InputError(f"{form} takes a whole number from {least} to {most:,}, not {value:g}")
    return int(value)
