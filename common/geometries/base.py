"""The protocol of a geometry: a feasible set with its mirror map."""

from typing import Protocol

from byzmd.common.arrays import Array, Norm, State
from byzmd.common.columns import Columns

MOST_GROWTH = 3.0
"""A gradient adds at most this many times all earlier ones' squares to a step's memory of them.
So one wild round halves the later steps at worst, and a lasting change is followed in a few."""


class Geometry(Protocol):
    """Made by `NAME(dim, *arguments)`."""

    norm: Norm
    """The dual norm."""
    simplex: bool
    """Whether the set is the probability simplex."""
    fixed_map: bool
    """Whether the mirror map stays the same for the whole run, as the theorem assumes."""
    sliceable: bool
    """Whether `start` and `step` work on some of the coordinates, through `columns`."""
    columns: Columns

    @property
    def diameter(self) -> float | None:
        """W, in the primal norm; None where the set is unbounded."""
        ...

    @property
    def radius(self) -> float | None:
        """The largest primal norm of a feasible point; None where the set is unbounded."""
        ...

    def start(self, weights: Array) -> State:
        """The state at the feasible point that stands for `weights`, under the key "weights"."""
        ...

    def step(self, state: State, gradient: Array, size: float, decay: float = 0.0) -> None:
        """Move `state` to argmin size·⟨gradient + decay·weights, w⟩ + D(w, state), in place."""
        ...

    def divergence_bound(self, state: State) -> float | None:
        """R² ≥ sup D(w, state); None where the set is unbounded."""
        ...

    def auto_step(self, squares: float) -> float:
        """The step of `--step auto`, given the sum of the squared dual norms so far."""
        ...
