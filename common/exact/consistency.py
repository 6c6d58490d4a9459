"""Whether a site's sums are those of any table at all. A site that fails is excluded.

Let H₀ be its Hessian at zero weights, which is a multiple of XᵀX, and ‖δ‖² = δᵀH₀δ. With K classes,
whatever the rows are:

    0 ≼ H ≼ K/2 · H₀        gᵀH₀⁻¹g ≤ K · L        gₐᵀδ ≤ L_b − Lₐ ≤ g_bᵀδ   for δ = b − a

No row's log-odds move by more than √(2K) ‖δ‖, and its curvature changes no faster than they do
(Bach, 2010). So g_b − gₐ − Hₐδ is at most B ‖δ‖² long, with B = K/4 · √(2K). Least squares is the
case of K = 2 and B = 0. A small site's Hessians may be off by its `grain`.
Of all this, Cox's partial likelihood has only 0 ≼ H and the last, that it is convex.
"""

import math

import numpy as np

from byzmd.common import Array
from byzmd.common.exact.floors import grain
from byzmd.common.exact.sums import DAMPING, SHIFT_STEPS, Report, Sums, damped
from byzmd.common.tables.schema import Schema

ROUNDING = 1e-4
"""Relative to the sums. Whitening a table with collinear columns magnifies their last digits."""

Point = tuple[Array, Sums]


class Witness:
    """Holds each report of one site against its first, and against its latest."""

    def __init__(self, first: Report, schema: Schema) -> None:
        self.first, classes = first, len(schema.classes)
        self._classes, self._is_cox = classes or 2, schema.problem == "cox"
        self._bend = classes / 4 * math.sqrt(2 * classes)
        self._grain = grain(first.counts.sum(), schema.width) if classes else 0.0
        each = (classes - 1) / classes**2 if classes else 1
        self._size = first.counts[1] + 1 if self._is_cox else each * first.counts.sum()
        """The curvature along an intercept at zero weights."""
        self._latest: Point = np.zeros(first.sums.gradient.size), first.sums

    def examine(self, weights: Array, report: Report) -> dict[str, float]:
        """Each test's ratio to what a table can give."""
        moved = weights.copy()
        moved[report.intercepts] += report.shift
        here, shifted = (weights, report.sums), (moved, report.shifted)
        before, self._latest = self._latest, here
        try:
            whiten = np.linalg.inv(np.linalg.cholesky(damped(self.first.sums.hessian)))
            curvature = max(self._curvature(whiten, one) for one in (report.sums, report.shifted))
        except np.linalg.LinAlgError:
            return {"curvature": math.inf}
        same = (report.rows, *report.counts) == (self.first.rows, *self.first.counts)
        if not same or np.abs(report.shift).max() > SHIFT_STEPS:
            return {"curvature": math.inf}
        pairs = ((before, here), (here, before), (here, shifted), (shifted, here))
        misfit = max(self._misfit(whiten, *pair) for pair in pairs)
        return {"curvature": curvature, "consistency": misfit}

    def _curvature(self, whiten: Array, sums: Sums) -> float:
        np.linalg.cholesky(sums.hessian + (damped(sums.hessian) - sums.hessian) / 2)
        size = np.linalg.eigvalsh(whiten @ sums.hessian @ whiten.T)[-1] / (self._classes / 2)
        size /= 1 + self._grain
        rows = self.first.sums.hessian.diagonal()[self.first.intercepts] / self._size
        return float(max(0 if self._is_cox else size - 1, *abs(rows - 1)) / (100 * ROUNDING))

    def _misfit(self, whiten: Array, start: Point, end: Point) -> float:
        (a, at_a), (b, at_b), first = start, end, self.first.sums
        step = b - a
        length = math.sqrt(max(step @ first.hessian @ step, 0))
        bend = self._bend * length**2
        # The size of what was added up, of which rounding leaves a part.
        size = 1 + abs(at_a.loss) + abs(at_b.loss) + (a**2 + b**2) @ first.hessian.diagonal()
        slack = ROUNDING * math.sqrt(size)
        rise = at_b.loss - at_a.loss
        errors = (
            (at_a.gradient @ step - rise) / (DAMPING * size),
            np.linalg.norm(whiten @ (at_b.gradient - at_a.gradient - at_a.hessian @ step))
            / (bend + self._grain * self._classes / 2 * length + slack),
            abs(rise - (at_a.gradient + at_b.gradient) @ step / 2)
            / (bend * length / 6 + DAMPING * size),
            (np.square(whiten @ at_a.gradient).sum() - self._classes * at_a.loss) / slack,
        )
        return float(np.nan_to_num(errors[: 1 if self._is_cox else 4], nan=math.inf).max(initial=0))
