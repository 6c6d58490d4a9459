"""How much of its share each worker keeps. Nothing here accuses anyone."""

import math
from dataclasses import dataclass

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.defenses.auto import thresholds
from byzmd.common.defenses.auto.accord import limit_discord
from byzmd.common.defenses.auto.majority import Crowd, Majority, ratio, smallest
from byzmd.common.defenses.auto.memory import Memory
from byzmd.common.defenses.base import Setting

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
    memory: Memory, crowd: Crowd, majority: Majority, rate: float, review: bool, setting: Setting
) -> Shares:
    """Take this round's offsets into the long means at this `rate`; in a `review`, seek blocs."""
    seats, q = majority.seats, majority.honest
    counted = np.where(memory.excluded[seats], thresholds.LEAST_SHARE, 1)
    reach = crowd.nearest[:, -1] + crowd.rounding
    central = memory.bloc_share[seats] * counted * np.minimum(smallest(reach, q) / reach, 1)
    offsets = _centred(crowd.products, central)
    lengths = np.sqrt(np.maximum(offsets.diagonal(), crowd.rounding))
    typical = float(smallest(lengths, q))
    leans = memory.leans[majority.pairs]
    leans += rate * (offsets / lengths / lengths[:, None] - leans)
    memory.leans[majority.pairs] = leans
    if review:
        # The excluded would set the median along each direction, and make a bloc of the honest.
        kept = seats[counted == counted.max()]
        blocs = limit_blocs(memory.leans[np.ix_(kept, kept)], len(seats) - q)
        memory.bloc_share[kept] = blocs * limit_drivers(memory, kept, majority, rate)
    bloc, doubt = memory.bloc_share[seats], limit_suspects(memory.doubt[seats])
    if setting.local_steps > 1:
        doubt *= limit_discord(memory, crowd, majority)
    # A constraint can hang on a few hard rows, long after the other gradients have died down.
    unit = max(typical, math.sqrt(memory.peak)) if setting.constrained else typical
    pull = limit_pull(lengths / unit, bloc * doubt * counted)
    if memory.rounds > 1 / thresholds.SHORT_RATE:  # Before that, the momenta are mostly noise.
        memory.widest = max(memory.widest, typical)
    far = _remoteness(memory, lengths, max(unit, thresholds.NARROWING * memory.widest), majority)
    pull *= limit_outliers(far, bloc, counted)
    return Shares(lengths / typical, bloc, doubt, pull)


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


def _remoteness(memory: Memory, lengths: Array, unit: float, majority: Majority) -> Array:
    """From 0 for an offset of the `unit` length to 1 for twice that; less if the loss is rising.

    Workers that send next to nothing sit at the centre, and would make the honest seem far out.
    """
    lively = lengths[memory.loudness[majority.seats] > -math.log(thresholds.QUIET)]
    if 0 < lively.size < lengths.size:
        unit = max(unit, float(smallest(lively, min(majority.honest, lively.size))))
    slopes = ratio(memory.mean_slope[majority.seats], majority.typical(np.abs(memory.mean_slope)))
    far, excuse = (lengths / unit - 1).clip(0, 1), (slopes - 1).clip(0, 1)
    # Any liar can state a rising loss, so all who plead it share the excuse of one.
    return np.asarray(far * (1 - excuse / max(far @ excuse, 1)))


def limit_outliers(far: Array, bloc: Array, counted: Array) -> Array:
    """Shares that cut back those far from the centre, when they are many.

    Unlike lies make no bloc, but the honest who resist them together do. So the far also lose
    what the near have lost, on average, to blocs.
    """
    company = far @ counted - far * counted
    near = (1 - far) * counted * np.sqrt(bloc)  # A bloc that is cut to nothing is of liars.
    crowding = np.minimum(company / (thresholds.FAR_COMPANY * len(far)), 1)
    levelled = np.minimum(bloc @ near / near.sum() / bloc, 1)
    return np.asarray((1 + far) ** -crowding * levelled**far)


def limit_drivers(memory: Memory, kept: Array, majority: Majority, rate: float) -> Array:
    """Shares that cut back those who drive the model outward, when several do.

    An honest site's pull eases as the model gives way to it. A lasting lie does not: the model
    goes ever farther its way, so the liars' slopes stay the steepest, however unlike their lies.
    """
    error = math.sqrt(rate * majority.typical(memory.slope_noise))
    limit = majority.typical(np.abs(memory.mean_slope)) + error
    excess = (ratio(-memory.mean_slope[kept], limit) - 1).clip(0, 1)
    # At an optimum the slopes cancel, and to cut those on one side would only shift it.
    outward = min(float(np.sign(memory.mean_slope[kept]).mean()), 0) ** 2
    company = np.minimum(excess.sum() - excess, thresholds.DRIVE_POWER)
    return np.asarray((1 + excess) ** (-outward * company))


def limit_blocs(leans: Array, tolerance: int) -> Array:
    """Shares that cut back the minorities that lean one way together.

    A bloc makes a direction of large variance, which no noise that its members add can hide.
    Along that direction the median is honest, so the bloc is whoever lies far from it. The search
    starts from equal shares each time, so that an earlier mistake cannot keep itself alive.
    """
    shares, honest = np.ones(len(leans)), max(len(leans) - tolerance, len(leans) // 2 + 1)
    strengths, vectors = _leading(_centred(leans, shares))
    strong = strengths > 1
    if not strong.any():
        return shares
    places = vectors[:, strong].T * np.sqrt(strengths[strong, None])
    places -= smallest(places, len(leans) // 2 + 1)[:, None]
    gaps, above = places**2, places > 0
    upper = (gaps * above).sum(axis=1, keepdims=True)
    sides = np.where(above, upper, gaps.sum(axis=1, keepdims=True) - upper)
    outside = ratio(gaps, smallest(gaps, honest)[:, None]) - 1
    membership = (outside / (thresholds.BLOC_EDGE - 1)).clip(0, 1)
    for _ in range(thresholds.BLOC_TURNS):
        products = _centred(leans, shares)
        crowding = ratio(products**2 @ shares, products.diagonal())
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
