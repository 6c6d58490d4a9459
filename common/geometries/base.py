"""A geometry: a feasible set with its mirror map."""

import math

from byzmd.common import WHOLE, Array, State
from byzmd.common.arrays import Norm, subtract_multiple

MOST_GROWTH = 3.0
"""A gradient adds at most this many times all earlier ones' squares to a step's memory of them.
So one wild round halves the later steps at worst, and a lasting change is followed in a few."""


class Geometry:
    """All of ℝᵈ with ½‖w‖₂²: gradient descent. Each kind is made by `NAME(dim, *arguments)`."""

    norm: Norm = "l2"
    """The dual norm."""
    simplex = False
    """Whether the set is the probability simplex."""
    fixed_map = True
    """Whether the mirror map stays the same for the whole run, as the theorem assumes."""
    sliceable = True
    """Whether `start` and `step` work on some of the coordinates, through `columns`."""
    columns = WHOLE
    diameter: float | None = None
    """W, in the primal norm; None where the set is unbounded."""
    radius: float | None = None
    """The largest primal norm of a feasible point; None where the set is unbounded."""

    def __init__(self, dim: int) -> None:
        self.dim = dim

    def start(self, weights: Array) -> State:
        """The state at the feasible point that stands for `weights`, under the key "weights"."""
        return {"weights": weights.copy()}

    def step(self, state: State, gradient: Array, size: float, decay: float = 0.0) -> None:
        """Move `state` to argmin size·⟨gradient + decay·weights, w⟩ + D(w, state), in place."""
        if decay:
            state["weights"] *= 1 - size * decay
        subtract_multiple(state["weights"], size, gradient)

    def divergence_bound(self, state: State) -> float | None:
        """R² ≥ sup D(w, state); None where the set is unbounded."""
        return None

    def auto_step(self, squares: float) -> float:
        """The step of `--step auto`, given the sum of the squared dual norms so far."""
        return 1 / math.sqrt(squares)
