"""Newton's method over sites: w ← w − (Σ cᵢHᵢ)⁻¹ Σ cᵢgᵢ, with a line search.

With every factor cᵢ at 1 it ends at the pooled fit, and the inverse is the estimate's covariance.
"""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import numpy as np

from byzmd.common import Array, RunError
from byzmd.common.exact.jury import Jury, Pool
from byzmd.common.exact.sums import DAMPING, Report, damped

CONVERGED = 1e-5
"""The next step's squared length in standard errors. It is taken too, and leaves far less."""
FLAT = 0.02
"""The same, where it falls only by a constant factor: there the loss has no minimum."""
PREDICTS = 1e-2
"""The same, for weights that serve prediction alone."""
PRIORS = (1.0, 10.0, 100.0)
"""Precisions of a normal prior on the scaled weights, in directions that have no estimate. The
first serves whose weights the sites do not find too steep."""
PATIENCE = 3
"""Rounds that a finished fit waits for a site that has missed the last one."""
REACH = 10.0
"""A classifier's step moves no weight farther than this, or than the largest one lies from zero."""
HALVINGS = 10
"""Of steps, in one descent. Honest sites seldom need one, and a liar could ask for ever."""

T = TypeVar("T")
Asking: TypeAlias = Generator[Array, Mapping[str, Report | None], T]
"""Yields weights, and is sent each site's report: None if they single out too few of its rows."""


@dataclass(frozen=True)
class Estimate:
    weights: Array
    """The model."""
    at: Pool
    """The last reports of the search for the minimum."""
    penalty: float
    converged: bool = False
    separated: Array | None = None
    """Columns that span the directions in which the loss falls for ever."""
    prior: float = 0.0
    """What keeps the model finite along them."""


class Newton:
    def __init__(self, jury: Jury, ridge: float, rounds: int) -> None:
        self.jury, self._ridge, self._left = jury, ridge, rounds
        self.pool: Pool | None = None
        """That of the latest round."""
        self._zero = np.zeros(jury.schema.outputs * jury.schema.width)
        self.steep: set[str] = set()
        """The sites that are left out, since the weights have singled out too few of their rows."""
        self.expected: set[str] = set()
        """The sites that should answer, besides those that have."""
        self._waited = self._halved = 0
        self.is_waiting = False

    def fit(self) -> Asking[Estimate]:
        if (start := (yield from self._ask(self._zero))) is None:
            raise RunError("too many sites withheld their sums; try --fit stochastic")
        estimate = yield from self._descend(start, np.eye(self._zero.size), 0.0, CONVERGED)
        if estimate.separated is None:
            return estimate
        # Prediction needs finite weights there. Those that have an estimate stay as they are.
        flat, at, penalty = np.linalg.qr(estimate.separated)[0], estimate.at, estimate.penalty
        weights, basis = estimate.weights - flat @ (flat.T @ estimate.weights), flat
        for prior in PRIORS:
            if (start := (yield from self._restart(weights))) is None:
                # They make sense only beside the infinite ones, so the prior is on all.
                weights, basis = self._zero, np.eye(self._zero.size)
                start = yield from self._restart(weights)
            if start:
                finite = yield from self._descend(start, basis, prior, PREDICTS)
                if finite.separated is None:
                    return Estimate(finite.weights, at, penalty, finite.converged, flat, prior)
        return replace(estimate, converged=False)

    def _restart(self, weights: Array) -> Asking[Pool | None]:
        """None if these weights are too steep, or predict worse than zero does."""
        self.steep, self.jury.rounds, self._halved = set(), 0, 0
        if not self._left or (pool := (yield from self._ask(weights))) is None:
            return None
        at_zero = np.array([self.jury.witnesses[name].first.sums.loss for name in pool.names])
        return None if weights.any() and pool.factors @ (pool.sums.loss - at_zero) > 1 else pool

    def _descend(self, at: Pool, basis: Array, prior: float, enough: float) -> Asking[Estimate]:
        """Minimize along the columns of `basis`."""
        before = None
        while True:
            penalty = prior + self._ridge * (at.factors @ at.rows)
            sums = at.objective(at, penalty)
            hessian = damped(basis.T @ sums.hessian @ basis)
            step = -basis @ np.linalg.solve(hessian, basis.T @ sums.gradient)
            left = -sums.gradient @ step / self._variance(at)
            estimate = Estimate(at.weights + step, at, penalty)
            flat = _flattening(before, at) if before and left < FLAT and not penalty else None
            is_done = left < enough or flat is not None
            self.is_waiting = is_done and self._is_worth_waiting(at)
            if is_done and not self.is_waiting:
                return replace(estimate, converged=True, separated=flat)
            if self.jury.schema.classes:
                step = basis @ _within_reach(hessian, basis.T @ sums.gradient, at.weights)
            while True:
                if not self._left:
                    return Estimate(at.weights + step, at, penalty)
                trial = yield from self._ask(at.weights + step)
                is_last_try = self._halved == HALVINGS
                if trial is None or (is_last_try and _is_far_worse_for_most(trial, at)):
                    return replace(estimate, separated=basis)
                if is_last_try or not self._is_worse(trial, at, penalty):
                    break
                step, self._halved = step / 2, self._halved + 1
            before, at = at, trial

    def _is_worth_waiting(self, pool: Pool) -> bool:
        accounted = {*pool.names, *self.jury.excluded, *self.steep}
        is_short = not accounted >= {*self.expected, *self.jury.witnesses}
        self._waited += is_short
        return is_short and self._waited <= PATIENCE and self._left > 0

    def _ask(self, weights: Array) -> Asking[Pool | None]:
        """None if more sites than may lie find the weights too steep."""
        self._left -= 1
        replies = yield weights
        if replies.keys() - self.jury.witnesses.keys() and (self._left or not weights.any()):
            self._left -= bool(weights.any())
            self.jury.meet((yield self._zero) if weights.any() else replies)
        known = {name: replies[name] for name in replies.keys() & self.jury.witnesses.keys()}
        steep = self.steep | {name for name, report in known.items() if report is None}
        if len(steep) > self.jury.tolerance(len(self.jury.witnesses)):
            return None
        self.steep = steep  # For good: without such a site the weights may suit it again.
        reports = {name: one for name, one in known.items() if one and name not in steep}
        self.pool = self.jury.judge(weights, reports)
        return self.pool

    def _is_worse(self, trial: Pool, at: Pool, penalty: float) -> bool:
        """Under the trial's shares, so that a site cannot bar the way with its loss alone."""
        if not set(trial.names) <= set(at.names):
            return False
        new, old = (point.objective(trial, penalty).loss for point in (trial, at))
        return bool(new - old > 0.1 * self._variance(trial))

    def _variance(self, pool: Pool) -> float:
        if self.jury.schema.classes:
            return 1.0
        return max(float(np.median(2 * pool.sums.loss / pool.rows)), 1e-10)


def _is_far_worse_for_most(trial: Pool, at: Pool) -> bool:
    """When steps keep overshooting so, a few rows are all that holds the weights."""
    before = dict(zip(at.names, at.sums.loss, strict=True))
    after = zip(trial.names, trial.sums.loss, strict=True)
    return 2 * sum(loss > 2 * before.get(name, loss) for name, loss in after) > len(trial.names)


def _within_reach(hessian: Array, gradient: Array, weights: Array) -> Array:
    """Newton's step, damped as Levenberg did: where the curvature has died down it is endless."""
    prior, reach = 0.0, max(REACH, np.abs(weights).max())
    while np.abs(step := -np.linalg.solve(damped(hessian, prior), gradient)).max() > reach:
        prior = max(4 * prior, DAMPING)
    return np.asarray(step)


def _flattening(before: Pool, at: Pool) -> Array | None:
    """Near the end, the directions in which the curvature has still fallen by half in one step.

    Along a direction that separates classes, each step divides it by e. One far row does the same
    for a while, so the standard error there must also have grown past one scaled unit.
    """
    if not set(at.names) <= set(before.names):
        return None
    old, new = (point.objective(at, 0).hessian for point in (before, at))
    padding = damped(old) - old
    whiten = np.linalg.inv(np.linalg.cholesky(old + padding))
    ratios, directions = np.linalg.eigh(whiten @ (new + padding) @ whiten.T)
    flat = whiten.T @ directions[:, ratios < 0.5]
    is_spent = np.einsum("jc,jc->c", flat, new @ flat) < np.square(flat).sum(0)
    return flat if flat.size and is_spent.all() else None
