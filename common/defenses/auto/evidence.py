"""The tests that can exclude a worker. Each gives every seat a ratio, and above 1 accuses.

None of them accuses a worker for differing from the others. They look for lasting harm, and for
reports that no loss on any rows would give. docs/auto.md has the formulas.
"""

import math

import numpy as np

from byzmd.common.arrays import Array, Mask
from byzmd.common.defenses.auto import thresholds
from byzmd.common.defenses.auto.majority import Majority, ratio, smallest
from byzmd.common.defenses.auto.memory import Memory, mean_rates

REASONS = {
    "invalid": "its reports keep being invalid",
    "oversize": "its gradients keep being far longer than the others' have ever been",
    "noise": "its gradients keep being far noisier than the others'",
    "opposition": "by its own gradients, the progress that the others made has raised its loss",
    "contradiction": "its gradients keep asking to undo what the others have learned",
    "reversal": "its gradients change the wrong way as the model moves, as if reversed in sign",
    "amplification": "its gradients are much noisier than the others', and don't move with theirs",
    "echo": "its gradients mirror the others' random noise, so it builds them from theirs",
}


def invalid(memory: Memory, failed: Mask, present: Mask) -> Array:
    """Rounds with a report that could not be used, less those with one that could."""
    return _tally(memory.invalid, failed, present | failed)


def oversize(memory: Memory, surplus: Array, claimed: Array, present: Mask) -> Array:
    """Rounds in which a report's squared length had a `surplus` over the limit, less the others."""
    return _tally(memory.oversize, surplus > thresholds.CLAIM_SLACK * claimed, present)


def noise(
    memory: Memory, squares: Array, overlap: Array, claimed: Array, majority: Majority
) -> Array:
    """Rounds in which a worker's surprise, whose `squares` these are, was far beyond the others'.

    Late in a run the few who hold hard rows are honestly far noisier than the rest. So the
    surprise must also be longer than the typical gradient has ever been.
    """
    usual = max(thresholds.NOISY * majority.typical(squares), thresholds.NOISY_PEAK * memory.peak)
    failed = squares > (usual or np.inf) * _few_rows(overlap) + thresholds.CLAIM_SLACK * claimed
    return _tally(memory.noisy, failed, majority.present)


def opposition(memory: Memory, overlap: Array, claimed: Array, everyone: Majority) -> Array:
    """A worker's loss has risen since the start, by a good part of what the others' has fallen."""
    error = _error(memory, 0, claimed, everyone)
    limit = _limit(memory.rise, thresholds.RISE * memory.progress, error, everyone)
    return ratio(np.maximum(memory.rise, 0), limit + _chance(memory, overlap, everyone))


def contradiction(memory: Memory, overlap: Array, everyone: Majority) -> Array:
    """A worker's loss has not fallen, and climbs steeply along the way that the model has come."""
    climb = memory.mean_slope * memory.distance
    variance = mean_rates(thresholds.LONG_RATE, memory.reports) * _wider_noise(memory, everyone)
    error = _unsure(memory) * memory.distance * np.sqrt(variance)
    limit = _limit(climb, thresholds.CLIMB * memory.progress, error, everyone)
    steep = ratio(np.maximum(climb, 0), limit + _chance(memory, overlap, everyone))
    return np.minimum(steep, _risen(memory, everyone))


def amplification(memory: Memory, overlap: Array, everyone: Majority) -> Array:
    """A worker's gradients are several times as noisy as the others', and don't move with them."""
    limit = np.log(thresholds.LOUD * _few_rows(overlap))
    limit *= 1 + thresholds.LOUD_ROUNDS / np.maximum(memory.reports, 1)
    loud = (memory.loudness - everyone.typical(memory.loudness)) / limit
    # Quiet attackers can make the holders of hard rows seem loud, but cannot lower the peak.
    modest = memory.size < thresholds.NOISY_PEAK * memory.peak
    modest &= memory.own_peak < thresholds.LOUD_PEAK * memory.peak
    excused = memory.followed | modest
    return np.asarray(np.maximum(loud, 0) * ~excused)


def reversal(memory: Memory, claimed: Array, everyone: Majority) -> Array:
    """A convex loss flattens as the model descends it, on any rows. This worker's steepens."""
    steepening = memory.rise - memory.mean_slope * memory.distance
    strides = mean_rates(thresholds.LONG_RATE, memory.reports) * memory.distance**2
    error = _error(memory, strides, claimed, everyone)
    # Until the majority's losses have flattened, a mere turn of the way can steepen an honest one.
    usual = everyone.median(steepening)
    least = max(thresholds.RISE * memory.progress, thresholds.CLIMB * memory.progress + usual)
    # Among very unlike sites the way turns more. These liars widen only the spread's upper side.
    spread = usual - smallest(steepening[everyone.seats], len(everyone.seats) // 4 + 1)
    limit = np.maximum(usual + thresholds.ERRORS * error, least + spread)
    return ratio(np.maximum(steepening, 0), limit)


def echo(memory: Memory, majority: Majority) -> Array:
    """A worker's surprises point against those of more workers than can be attackers."""
    # Reversing the mean of n workers gives a cosine of −1/√n with each of them.
    limit = thresholds.ECHO / math.sqrt(len(majority.seats))
    limit += thresholds.ERRORS * math.sqrt(majority.typical(memory.cosine_noise))
    against = smallest(-memory.cosines[:, majority.seats], majority.honest)
    return np.maximum(against, 0) / limit


def follow_windfall(memory: Memory) -> None:
    """A bloc that draws the model its own way can raise the loss of an honest site."""
    surplus = (-memory.rise / memory.progress - 1).clip(0, 1)
    memory.windfall = max(memory.windfall, float((1 - memory.bloc_share) @ surplus))


def follow_loudness(memory: Memory, squares: Array, claimed: Array, majority: Majority) -> None:
    """Take this round's squared surprises into the means that `amplification` reads."""
    if usual := majority.typical(squares):
        multiples = (squares / (usual + claimed)).clip(1 / thresholds.NOISY, thresholds.NOISY)
        rates = majority.present * mean_rates(thresholds.LONG_RATE, memory.reports)
        memory.loudness += rates * (np.log(multiples) - memory.loudness)


def follow_surprises(memory: Memory, surprises: Array, rounding: float, majority: Majority) -> None:
    """Take the products of this round's surprises into the means that `echo` reads."""
    memory.comparisons += 1
    rate = max(thresholds.LONG_RATE, 1 / memory.comparisons)
    lengths = np.sqrt(surprises.diagonal() + rounding)
    changes = surprises / lengths / lengths[:, None] - memory.cosines
    np.fill_diagonal(changes, 0)
    if len(majority.seats) < len(changes):
        changes *= majority.present[:, None] & majority.present
    memory.cosines += rate * changes
    others = max(len(majority.seats) - 1, 1)
    memory.cosine_noise *= (1 - rate) ** 2
    memory.cosine_noise += rate**2 / others * np.einsum("ij,ij->i", changes, changes)


def _tally(counts: Array, failed: Mask, judged: Mask) -> Array:
    counts += np.where(failed, 1, -1) * judged
    np.minimum(np.maximum(counts, 0), thresholds.MOST_STRIKES, out=counts)
    return counts / thresholds.STRIKES


def _few_rows(overlap: Array) -> Array:
    """The factor on a limit for noise, since one hard row can rule a small shard."""
    return np.asarray(1 + thresholds.LOUD_OVERLAP * overlap)


def _error(memory: Memory, strides: Array | float, claimed: Array, everyone: Majority) -> Array:
    """The standard error of each rise, with more slopes added over these squared `strides`."""
    variance = np.maximum(memory.rise_noise, memory.stride_squares * memory.slope_noise)
    variance += strides * memory.slope_noise
    usual = everyone.median(variance)
    # A liar could hide in noise of its own, so that counts only as far as it was claimed.
    widest = thresholds.OWN_NOISE * usual + (memory.stride_squares + strides) * claimed
    # One that fails every round hides nowhere, and is better named for its noise than by chance.
    rounds = np.clip(memory.reports - 1, 1, thresholds.MOST_STRIKES)
    widest[np.maximum(memory.noisy, memory.oversize) >= rounds] = np.inf
    return np.asarray(_unsure(memory) * np.sqrt(np.maximum(np.minimum(variance, widest), usual)))


def _risen(memory: Memory, everyone: Majority) -> Array:
    """`opposition` with no room for noise or chance: too weak to accuse by itself."""
    limit = _limit(memory.rise, thresholds.RISE * memory.progress, np.zeros(1), everyone)
    return ratio(np.maximum(memory.rise, 0), limit)


def _unsure(memory: Memory) -> Array:
    """The factor on a standard error that comes from few reports."""
    return np.asarray(1 + thresholds.GRACE / np.maximum(memory.reports, 1))


def _wider_noise(memory: Memory, everyone: Majority) -> Array:
    """The variance of each worker's slope, or the median worker's if that is more."""
    return np.maximum(memory.slope_noise, everyone.median(memory.slope_noise))


def _chance(memory: Memory, overlap: Array, everyone: Majority) -> Array:
    """A shard's loss differs from that of all rows by chance, with 1/n of one row's variance."""
    deviation = memory.distance * np.sqrt(overlap * _wider_noise(memory, everyone))
    return np.asarray(thresholds.CHANCE * deviation)


def _limit(values: Array, least: float, error: Array, everyone: Majority) -> Array:
    """At least `least`, and beyond the median value by more than noise or the sites' spread."""
    usual = everyone.median(values)
    spread = thresholds.SPREADS * everyone.median(np.abs(values - usual))
    return np.maximum(usual + np.maximum(thresholds.ERRORS * error, spread), least)
