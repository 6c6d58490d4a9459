"""How much of its share each worker keeps. Nothing here accuses anyone."""

from dataclasses import dataclass

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.defenses.auto import thresholds
from byzmd.common.defenses.auto.majority import Crowd, Majority, ratio, smallest
from byzmd.common.defenses.auto.memory import Memory

EXACT_SEATS = 64
"""With more seats than this, only the leading directions are computed."""
DIRECTIONS, POWER_STEPS = 16, 4
"""How many, and by how many multiplications. A bloc among so many seats stands far out."""


@dataclass(frozen=True)
class Shares:
    """A value for each worker present. Its share is the product of the last three."""

    lengths: Array
    """Of the momenta's offsets from the centre, in typical lengths."""
    bloc: Array
    doubt: Array
    pull: Array

    @property
    def kept(self) -> Array:
        return np.asarray(self.bloc * self.doubt * self.pull)


def find_shares(
    memory: Memory, crowd: Crowd, majority: Majority, rate: float, review: bool
) -> Shares:
    """Take this round's offsets into the long means at this `rate`; in a `review`, seek blocs."""
    seats, q = majority.seats, majority.honest
    counted = np.where(memory.excluded[seats], thresholds.LEAST_SHARE, 1)
    reach = crowd.nearest[:, -1] + crowd.rounding
    central = memory.bloc_share[seats] * counted * np.minimum(smallest(reach, q) / reach, 1)
    offsets = _centred(crowd.products, central)
    lengths = np.sqrt(np.maximum(offsets.diagonal(), crowd.rounding))
    typical = smallest(lengths, q)
    leans = memory.leans[majority.pairs]
    leans += rate * (offsets / lengths / lengths[:, None] - leans)
    memory.leans[majority.pairs] = leans
    if review:
        memory.bloc_share[seats] = limit_blocs(leans, counted, q)
    bloc, lengths = memory.bloc_share[seats], lengths / typical
    doubt = limit_suspects(memory.doubt[seats])
    return Shares(lengths, bloc, doubt, limit_pull(lengths, bloc * doubt * counted))


def limit_suspects(ratios: Array) -> Array:
    """A worker loses its share as the evidence of harm grows, so none gains by staying under it."""
    return np.asarray(np.maximum((1 - np.minimum(ratios, 1) ** 2) ** 2, thresholds.LEAST_SHARE))


def limit_pull(lengths: Array, shares: Array) -> Array:
    """Each worker may pull as hard as a typical one, and all together a little more.

    So one unusual site keeps its pull, and many attackers gain little. A longer offset is not
    punished further: a site that the model neglects would only fall farther behind.
    """
    lengths = np.maximum(lengths, 1)
    budget = min(thresholds.EXTRA_PULL * len(lengths), thresholds.MOST_EXTRA_PULL)
    extra = np.minimum(lengths - 1, budget)
    extra *= budget / max(extra @ shares, budget)
    return np.asarray((1 + extra) / lengths)


def limit_blocs(leans: Array, counted: Array, honest: int) -> Array:
    """Shares that cut back the minorities that lean one way together.

    A bloc makes a direction of large variance, which no noise that its members add can hide.
    Along that direction the median is honest, so the bloc is whoever lies far from it. The search
    starts from equal shares each time, so that an earlier mistake cannot keep itself alive.
    """
    products, roots = _centred(leans, counted), np.sqrt(counted)
    strengths, vectors = _leading(roots[:, None] * products * roots)
    strong = strengths > 1
    shares = np.ones(len(leans))
    if not strong.any():
        return shares
    places = (vectors[:, strong].T * roots) @ products / np.sqrt(strengths[strong, None])
    places -= smallest(places, len(leans) // 2 + 1)[:, None]
    gaps, above = places**2, places > 0
    upper = ((gaps * above) @ counted)[:, None]
    sides = np.where(above, upper, (gaps @ counted)[:, None] - upper)
    outside = ratio(gaps, smallest(gaps, honest)[:, None]) - 1
    membership = (outside / (thresholds.BLOC_EDGE - 1)).clip(0, 1)
    for _ in range(thresholds.BLOC_TURNS):
        weights = shares * counted
        products = _centred(leans, weights)
        crowding = ratio(products**2 @ weights, products.diagonal())
        limit = thresholds.BLOC * max(float(smallest(crowding, honest)), 1)
        excess = (membership * np.log(np.maximum(sides / limit, 1))).sum(axis=0)
        shares = np.maximum(np.exp(-thresholds.BLOC_POWER * excess), thresholds.LEAST_SHARE)
    return shares


def _centred(products: Array, weights: Array) -> Array:
    """From the products of some vectors, those of their offsets from their weighted mean."""
    weights = weights / weights.sum()
    across = products @ weights
    across -= (across @ weights) / 2
    return np.asarray(products - across - across[:, None])


def _leading(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of a symmetric matrix; of a large one, the leading ones."""
    if len(matrix) <= EXACT_SEATS:
        return np.linalg.eigh(matrix)
    basis = np.random.default_rng(0).standard_normal((len(matrix), DIRECTIONS))
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(matrix @ basis)[0]
    values, vectors = np.linalg.eigh(basis.T @ matrix @ basis)
    return values, basis @ vectors
