"""What `auto` remembers between rounds, and how that is stored and grown."""

# ruff: noqa: RUF009 - `_per_seat` returns a `field`, so no default is shared.

from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from byzmd.common.arrays import Array, Mask, State, dual_norm
from byzmd.common.columns import Columns
from byzmd.common.defenses.auto import thresholds

VERSION = 2
KEPT_FROM_VERSION_1 = ("momenta", "rounds", "excluded")
"""What means the same in the first release's checkpoints, which have no version."""


def _per_seat(start: float = 0.0, axes: int = 1) -> Any:
    """A value for each seat, or for each pair of seats. A new worker begins with `start`."""
    return field(
        default_factory=lambda: np.full((0,) * axes, start), metadata={"start": start, "axes": axes}
    )


def mean_rates(rate: float, counts: Array) -> Array:
    """The rates that make running means plain ones, until each has enough values."""
    return np.maximum(rate, 1 / np.maximum(counts, 1))


@dataclass
class Memory:
    momenta: Array = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    """m × d: the mean of each worker's own reports, each weighted by β to the power of its age."""
    mass: Array = _per_seat()
    """The sum of those weights."""
    reports: Array = _per_seat()
    """How many valid reports each worker has sent."""
    size: Array = _per_seat()
    """The running mean of their squared lengths."""
    own_peak: Array = _per_seat()
    """The most that this has been."""
    momentum_squares: Array = _per_seat()
    leans: Array = _per_seat(axes=2)
    """The running mean of the products of the momenta's offsets, in typical lengths."""
    bloc_share: Array = _per_seat(1.0)
    accord: Array = _per_seat()
    """A fading sum of each worker's median cosine with the others, times the usual one."""
    oddness: Array = _per_seat()
    """The running mean of how much each worker stands out; above 1 it is unusual."""
    unusual: Array = _per_seat(0)
    """Why it is, as a key of `unusual.REASONS`; 0 if it is not."""
    excluded: Mask = _per_seat(False)
    reviewed: Mask = _per_seat(False)
    """Who was present at the last review."""
    invalid: Array = _per_seat()
    """Failed rounds less sound ones, and likewise the next two."""
    oversize: Array = _per_seat()
    noisy: Array = _per_seat()
    slope: Array = _per_seat()
    """Of each worker's loss along the way from the start, in its last report."""
    slope_noise: Array = _per_seat()
    """The running mean of that slope's variance."""
    mean_slope: Array = _per_seat()
    rise: Array = _per_seat()
    """How far each worker's loss has risen since the start: its slopes, added up along the way."""
    rise_noise: Array = _per_seat()
    """The variance of that sum."""
    cosines: Array = _per_seat(axes=2)
    """The running mean of the cosines between the workers' surprises."""
    cosine_noise: Array = _per_seat()
    """The variance of the means in each row."""
    scatter: Array = _per_seat(axes=2)
    """The running mean of the squared distances between the reports."""
    agreement: Array = _per_seat()
    """A fading sum, which is positive if a worker's slopes swing as the others' do."""
    agreement_noise: Array = _per_seat()
    """Its variance, if they had nothing to do with each other."""
    followed: Mask = _per_seat(False)
    """Whether that sum has ever been clearly positive."""
    loudness: Array = _per_seat()
    """The running mean of the logarithm of a worker's squared surprise over the typical one."""
    opposition: Array = _per_seat()
    """This test's ratios at the last review, and likewise the next four."""
    contradiction: Array = _per_seat()
    reversal: Array = _per_seat()
    amplification: Array = _per_seat()
    echo: Array = _per_seat()
    path: Array = field(default_factory=lambda: np.zeros(0))
    """Where steps of size 1 would have led, if the weights are not known."""
    rounds: float = 0.0
    comparisons: float = 0.0
    """The rounds in which the surprises were compared."""
    peak: float = 0.0
    """The most that the typical `size` has been."""
    widest: float = 0.0
    """The most that the typical length of a momentum's offset has been."""
    usual_accord: float = 0.0
    """What `accord` would be for a worker that always had the usual cosine."""
    distance: float = 0.0
    """The farthest that the weights have been from the start."""
    stride_squares: float = 0.0
    """The sum of the squares of the amounts by which `distance` grew."""
    progress: float = 0.0
    """The most that the typical worker's loss has fallen."""
    windfall: float = 0.0
    """The most that blocs have gained beyond the typical worker, in units of `progress`."""
    joined_late: float = 0.0
    """1 if the run began under a version that did not follow the slopes."""
    sign: float = 0.0
    """The last sign of too many attackers, as an index of `outnumbered.WARNINGS`."""

    @property
    def doubt(self) -> Array:
        """The evidence that costs a worker its share before it accuses."""
        return np.asarray(np.max([self.opposition, self.reversal, self.amplification**2], axis=0))

    def stored(self) -> State:
        arrays = {one.name: np.atleast_1d(getattr(self, one.name)) for one in fields(self)}
        return arrays | {"version": np.array([VERSION])}

    @classmethod
    def restored(cls, state: State, columns: Columns) -> Self:
        """What the state lacks starts afresh, and what is no longer used is dropped."""
        memory = cls()
        memory._grow(state["momenta"])
        for one in fields(cls):
            if one.name in state and ("version" in state or one.name in KEPT_FROM_VERSION_1):
                array = state[one.name]
                setattr(memory, one.name, float(array[0]) if one.type is float else array)
        if "version" not in state:
            memory.reports[:] = memory.rounds
            memory.mass[:] = min(memory.rounds, 1 / (1 - thresholds.MOMENTUM))
            memory.momentum_squares = columns.sum(dual_norm(memory.momenta, "l2") ** 2)
            memory.size = memory.momentum_squares + state["offset"]
            memory.peak = float(state["peak"][0])
            # Its reasons are lost, so an excluded worker stays out until the tests have had time.
            memory.noisy = np.where(memory.excluded, float(thresholds.MOST_STRIKES), 0)
            memory.followed[:] = ~memory.excluded
            memory.joined_late = float(memory.rounds > 0)
        return memory

    def begin(self, rows: Array, present: Mask, joined: Mask) -> None:
        """Count a round with these reports. Whoever has `joined` starts afresh."""
        if len(rows) > len(self.momenta):
            self._grow(rows)
        if joined.any():
            self._forget(joined)
        self.rounds += 1
        self.reports += present

    def _grow(self, rows: Array) -> None:
        """Add seats, up to one for each of the rows."""
        known = len(self.momenta)
        momenta = np.zeros_like(rows)
        if known:
            momenta[:known] = self.momenta
        self.momenta = momenta
        for one in fields(self):
            if one.metadata:
                array, start = getattr(self, one.name), one.metadata["start"]
                setattr(
                    self, one.name, np.pad(array, (0, len(rows) - known), constant_values=start)
                )

    def _forget(self, seats: Mask) -> None:
        self.momenta[seats] = 0
        for one in fields(self):
            if one.metadata:
                array = getattr(self, one.name)
                array[seats] = array[..., seats] = one.metadata["start"]
