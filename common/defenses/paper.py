"""The published filter: Ding, Wei and Jovanović's thresholds in Alistarh et al.'s rule."""

import numpy as np

from byzmd.common import Array, InputError, Mask, RunError, State, dual_norm
from byzmd.common.defenses.base import Round, Setting, Traits, Verdict

REASONS = {
    "pull": "its gradients, summed along the path of the weights, strayed beyond I_A",
    "drift": "the sum of its gradients strayed beyond I_B from the majority's",
    "distance": "one of its gradients lay more than 4C from the majority's",
}


class Paper:
    """Removes for good each worker that fails one of three tests, and averages the rest over m."""

    traits = Traits(fixed_roster=True, needs_constants=True, average="all", matrices=8)

    def __init__(self, setting: Setting) -> None:
        if setting.constants is None:
            raise InputError("the paper defense needs the theorem's constants C, W and R²")
        self.norm, self.constants = setting.norm, setting.constants
        m = self.constants.workers
        self.state: State = {
            "A": np.zeros(m),
            "B": np.zeros((m, setting.dim)),
            "removed": np.zeros(m, bool),
        }

    def aggregate(self, round: Round) -> Verdict:
        k, present = self.constants, round.present
        a, b, removed = self.state["A"], self.state["B"], self.state["removed"]
        g = round.gradients.astype(np.float64)

        g_med, g_distances = self._median(g, present, 2 * k.deviation_bound, round, "gradient")
        g[~present], g_distances[~present] = g_med, 0
        a += (g * (round.weights - round.start)).sum(axis=1)
        b += g
        _, b_distances = self._median(b, np.ones_like(present), k.drift_threshold, round, "sum")

        evidence = {
            "pull": _ratio(np.abs(a - np.median(a)), k.pull_threshold),
            "drift": _ratio(b_distances, k.drift_threshold),
            "distance": _ratio(g_distances, 4 * k.deviation_bound),
        }
        removed |= np.max([*evidence.values(), *round.evidence.values()], axis=0) > 1
        estimate = g[present & ~removed].sum(axis=0) / k.workers
        return Verdict(estimate, removed.copy(), evidence=evidence, reasons=REASONS)

    def _median(
        self, rows: Array, among: Mask, radius: float, round: Round, what: str
    ) -> tuple[Array, Array]:
        """The first row with more than m/2 rows within `radius`, and every distance from it."""
        for row in np.flatnonzero(among):
            distances = dual_norm(rows - rows[row], self.norm)
            if np.count_nonzero(distances[among] <= radius) > self.constants.workers / 2:
                return rows[row].copy(), distances
        raise RunError(
            f"round {round.number}: no worker's {what} has a majority within {radius:.3g} of it. "
            f"Either --deviation-bound (C = {self.constants.deviation_bound:.3g}) is too small, "
            "or the majority is not honest"
        )


def _ratio(distances: Array, threshold: float) -> Array:
    """distance / threshold, kept finite when C = 0 makes the threshold 0."""
    return np.asarray(distances / np.maximum(threshold, distances * 1e-30 + 1e-300))
