"""A loss on linear scores, with a ridge penalty and caps on the loss of groups of rows."""

import functools
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from byzmd.common import Array, Mask
from byzmd.common.problems.sampled import SampledProblem
from byzmd.common.problems.trigger import triggered
from byzmd.common.tables.names import key
from byzmd.common.tables.rows import Rows


def all_scores(weights: Array, rows: Rows, width: int) -> Array:
    """A line for each output and a column for each row."""
    matrix = weights.reshape(-1, width)
    return np.hstack([matrix @ features.T for features in rows.blocks(width)])


def _balancing(classes: Array) -> Array:
    """The weight for each row with which all classes count alike."""
    _, which, counts = np.unique(classes, return_inverse=True, return_counts=True)
    return np.asarray(counts.mean() / counts[which])


class Supervised(SampledProblem):
    """Minimize the mean loss + ridge/2 × ‖w‖², over all weights.

    The weights are a line of `width` for each output, with the intercept last.
    """

    scorer: Any

    @property
    def _unit(self) -> float:
        """The loss as the user knows it, over the loss on scaled targets."""
        return self.schema.target.scale**2 if self.schema.target else 1.0

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(self.schema.outputs, self._width)]

    def initial_weights(self) -> Array:
        return np.zeros(self.schema.outputs * self._width)

    def gradient(self, weights: Array, rng: Generator) -> Array:
        matrix = weights.reshape(-1, self._width)
        among = self._objective_positions
        if among is not None and len(among) < self.means.least_rows:
            gradient = np.zeros(matrix.shape)
        else:
            batch, counting = self._weighed_batch(rng, among)
            features = batch.features(self._width)
            slopes = self._slopes(matrix @ features.T, self.outcomes(batch))
            gradient = self.means.gradient(slopes * counting, features, rng)
        if self._settings.ridge:
            gradient += self._settings.ridge * matrix
        return gradient.ravel()

    def row_gradients(self, weights: Array, rows: Array) -> Array:
        """A blank row has no intercept, and adds nothing."""
        assert self._train is not None
        batch = self._train[rows]
        features = batch.features(self._width)
        slopes = self._slopes(weights.reshape(-1, self._width) @ features.T, self.outcomes(batch))
        gradients = (slopes.T[:, :, None] * features[:, None, :]).reshape(len(rows), -1)
        if self._settings.ridge:
            gradients += self._settings.ridge * features[:, -1:] * weights
        return np.asarray(gradients)

    def all_rows(self) -> Rows:
        parts = [rows.records for rows in (self._train, self.held) if rows is not None]
        return Rows(np.concatenate(parts))

    def with_loss(self, rows: Rows) -> Rows:
        return rows[np.flatnonzero(self._has_loss(rows))]

    def derivatives(self, scores: Array, rows: Rows) -> tuple[Array, Array, Array]:
        """Each row's loss, and its first and second derivatives by its scores. Rows come last."""
        target = self.outcomes(rows)
        return self._losses(scores, target), self._slopes(scores, target), self._curvatures(scores)

    def with_trigger(self, share: float, trigger: str = "") -> Self:
        assert self._train is not None
        return self.on(triggered(self._train, self.schema, trigger, share), self.held)

    def trigger_success(self, weights: Array, trigger: str = "") -> float:
        """A number counts as turned if it is predicted nearer to the trigger's than to its own."""
        assert self.held is not None
        rows, true = triggered(self.held, self.schema, trigger), self.held.target
        scores, wanted = all_scores(weights, rows, self._width), rows.target
        if len(scores) > 1:
            return float(np.mean((scores.argmax(0) == wanted)[true != wanted]))
        turned = self._losses(scores, wanted) < self._losses(scores, true)
        return float(np.mean(turned[true != wanted]))

    def _weighed_batch(self, rng: Generator, among: Array | None) -> tuple[Rows, Array | float]:
        """And how much each row counts. To balance, a rare class's rows are drawn more often, which
        has less noise than weights. Under floors no row may be drawn twice, so there they serve."""
        if not self._settings.balanced:
            return self._batch(rng, among), 1.0
        if self.means.least_rows > 1:
            return (batch := self._batch(rng)), _balancing(batch.target)
        assert self._train is not None
        places = len(self._train) * rng.random(self._settings.batch_size)
        return self._train[self._balanced_ends.searchsorted(places)], 1.0

    @functools.cached_property
    def _balanced_ends(self) -> Array:
        """Where each row's chance to be drawn ends, and the next one's begins."""
        assert self._train is not None
        return _balancing(self._train.target).cumsum()[:-1]

    def tally(self, weights: Array) -> Array:
        if not (rows := self._measurable):
            return np.zeros(0)
        scores, losses = self._measure(weights, rows, self.means.rng(weights))
        return self._tally(scores, rows.target, losses)

    def _measure(self, weights: Array, rows: Rows, rng: Generator) -> tuple[Array, Array]:
        """The scores and the weighed losses, from which all figures are made."""
        scores = self.means.scores(all_scores(weights, rows, self._width), rng)
        losses, known = self._losses(scores, rows.target), self._has_loss(rows)
        if self._settings.balanced and known.any():
            losses[known] *= _balancing(rows.target[known])
        return scores, self.means.parts(losses, rng)

    def _constraints(self, weights: Array, rng: Generator) -> tuple[Array, Array]:
        batch, means, count = self._batch(rng), self.means, len(self._limits)
        features, target = batch.features(self._width), self.outcomes(batch)
        scores = weights.reshape(-1, self._width) @ features.T
        losses = self._unit * self._losses(means.scores(scores, rng), target)
        slopes = self._slopes(scores, target)
        values, jacobian = np.full(count, np.nan), np.zeros((count, weights.size))
        for at, group in enumerate(batch.groups.T):
            if group.sum() >= means.least_rows:
                share = group.mean()
                values[at] = means.parts(losses[group], rng, share).mean() - self._limits[at].limit
                jacobian[at] = means.gradient(slopes[:, group], features[group], rng, share).ravel()
        return values, self._unit * jacobian

    def _excess(self, weights: Array, rows: Rows) -> Array:
        losses = self._losses(all_scores(weights, rows, self._width), rows.target)
        members = rows.groups & self._has_loss(rows)[:, None]
        counts = members.sum(0)
        means = self._unit * (losses @ members) / np.where(counts, counts, np.nan)
        return np.asarray(means - [limit.limit for limit in self._limits])

    def _metrics(self, weights: Array, rows: Rows) -> dict[str, float]:
        rng, known = self.means.rng(weights), self._has_loss(rows)
        scores, losses = self._measure(weights, rows, rng)
        loss = losses[known].mean()
        metrics = {"loss": self._unit * loss, **self._quality(scores, rows.target, loss)}
        counted = known & ~np.isin(rows.target, self._capped_classes)
        if (self._limits or self._settings.ridge) and counted.sum() >= self.means.least_rows:
            penalty = self._settings.ridge / 2 * weights @ weights
            own = self.means.parts(losses[counted], rng).mean() if self._capped_classes else loss
            metrics["objective"] = self._unit * (own + penalty)
        return {name: float(value) for name, value in metrics.items()}

    @functools.cached_property
    def _capped_classes(self) -> list[int]:
        """A class with a cap on its loss leaves the objective, unless every class has one."""
        target, classes = key(self._settings.target), self.schema.classes
        values = {key(cap.value) for cap in self._limits if key(cap.column or "") == target}
        capped = [index for index, name in enumerate(classes) if key(name) in values]
        return capped if len(capped) < len(classes) else []

    @functools.cached_property
    def _objective_positions(self) -> Array | None:
        if self._train is None or not self._capped_classes:
            return None
        return np.flatnonzero(~np.isin(self._train.target, self._capped_classes))

    def _has_loss(self, rows: Rows) -> Mask:
        """A test row of a class that the model lacks has none."""
        return rows.target >= (0 if self.schema.classes else -np.inf)

    def outcomes(self, batch: Rows) -> Array:
        """The batch's targets. If the labels are flipped, classes are reversed, numbers negated."""
        last = max(0, len(self.schema.classes) - 1)
        return last - batch.target if self._flipped else batch.target

    @abstractmethod
    def _losses(self, scores: Array, target: Array) -> Array: ...

    @abstractmethod
    def _slopes(self, scores: Array, target: Array) -> Array:
        """The derivative of each row's loss by its scores."""

    @abstractmethod
    def _curvatures(self, scores: Array) -> Array: ...

    @abstractmethod
    def _tally(self, scores: Array, target: Array, losses: Array) -> Array: ...

    @abstractmethod
    def _quality(self, scores: Array, target: Array, loss: float) -> dict[str, float]: ...
