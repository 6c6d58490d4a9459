"""The means over a table's rows that a problem sends: plain, or blurred under a site's floors.

The master picks the weights, and with them the rows that count. Steep weights leave one row of a
batch, and even an honest fit ends with a few rows that it gets wrong. So a site with floors draws
no batch. It sums over its rows, cuts down what stands out, and adds noise at least as large as any
one row's part. That is no differential privacy: many replies average the noise away.
"""

import math

import numpy as np

from byzmd.common import Array, Rng
from byzmd.common.privacy.randomness import keyed_rng
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Schema

POOL, POOL_OF_A_CLASS = 2048, 64
"""A large site sums over at least so many rows, and so many of its rarest class."""
REACH = 3.0
"""A feature counts up to this many times its `least_rows`-th largest size. So a category of fewer
rows counts for nothing, and ordinary values are not cut."""
JITTER = 0.05
"""Of the spread of a classifier's scores. Without it, a count of errors would show just where a
threshold passes a row. It costs the AUC less than 0.001."""


class Plain:
    """For rows whose owner has read them all."""

    least_rows = 1
    described = 0
    """The rows behind the centres and spreads that the site has given."""

    def __init__(self, batch_size: int) -> None:
        self._batch_size = batch_size

    def draw(self, count: int, rng: Rng) -> Array | slice:
        # Scaling uniform draws takes a third of the time of `rng.integers`.
        return (rng.random(self._batch_size) * count).astype(np.intp)

    def gradient(self, slopes: Array, features: Array, rng: Rng, share: float = 1.0) -> Array:
        """The mean of slope × features, over rows that are that `share` of those drawn."""
        return np.asarray(slopes / len(features) @ features)

    def parts(self, values: Array, rng: Rng, share: float = math.inf) -> Array:
        """What to take the mean of. Without a `share` the rows are held out, and not drawn."""
        return values

    def scores(self, scores: Array, rng: Rng) -> Array:
        return scores

    def rng(self, weights: Array) -> Rng:
        """For the figures of the held-out rows."""
        return np.random.default_rng(0)


class Blur(Plain):
    """It also adds the noise that a batch would have had, which the master's rules expect."""

    def __init__(
        self, rows: Rows, schema: Schema, batch_size: int, steps: int, least_rows: int, key: bytes
    ) -> None:
        super().__init__(batch_size)
        self.least_rows, self._steps, self._key = least_rows, steps, key
        self._classifies, self._pool = bool(schema.classes), float(max(POOL, batch_size))
        if schema.classes:
            rarest = np.unique(rows.target, return_counts=True)[1].min()
            self._pool = max(self._pool, POOL_OF_A_CLASS * len(rows) / rarest)
        largest = np.zeros((self.least_rows, schema.width))
        for features in rows.blocks(schema.width):
            largest = np.sort(np.vstack([largest, np.abs(features)]), axis=0)[-self.least_rows :]
        self._reach = REACH * largest[0]

    def draw(self, count: int, rng: Rng) -> Array | slice:
        stride = max(1, int(count / self._pool))
        return slice(rng.integers(stride), None, stride)

    def gradient(self, slopes: Array, features: Array, rng: Rng, share: float = 1.0) -> Array:
        sizes, count = np.abs(slopes).max(0), len(features)
        most = _cap(sizes, self.least_rows)
        slopes = slopes * np.divide(most, sizes, out=np.ones(count), where=sizes > most)
        spread = np.sqrt(np.mean(slopes**2, 1, keepdims=True) * count / (share * self._batch_size))
        slopes += spread * rng.standard_normal(slopes.shape)
        total = slopes @ features.clip(-self._reach, self._reach)
        # A classifier's slopes reach 1; noise that shrank with them would show how far its rows
        # are from the boundary. The sum of a round's local steps must not average the noise away.
        noise = max(most, self._classifies) * math.sqrt(self._steps) * self._reach
        return np.asarray((total + noise * rng.standard_normal(total.shape)) / count)

    def parts(self, values: Array, rng: Rng, share: float = math.inf) -> Array:
        """The noise follows a gamma distribution, so that a loss stays above 0."""
        sizes = np.abs(values)
        if not 0 < (largest := sizes.max(initial=0)) < math.inf:
            return values
        steps, scaled = self._steps if share < math.inf else 1, values / largest
        variance = steps / len(values) ** 2 + scaled.var() / (share * self._batch_size)
        shape = np.abs(scaled).mean() ** 2 / variance
        return np.asarray(values + sizes * (rng.gamma(shape) / shape - 1))

    def scores(self, scores: Array, rng: Rng) -> Array:
        jitter = JITTER * self._classifies * scores.std(1, keepdims=True)
        return np.asarray(scores + jitter * rng.standard_normal(scores.shape))

    def rng(self, weights: Array) -> Rng:
        return keyed_rng(self._key, weights.tobytes())


def _cap(sizes: Array, least_rows: int) -> float:
    """The largest size that, once all are cut to it, is no more than 1 / `least_rows` of them."""
    tails = np.sort(sizes).cumsum()[::-1][:least_rows]
    return float(min(sizes.max(), (tails / (least_rows - np.arange(len(tails)))).min()))
