"""Signs that more workers attack than the defense tolerates."""

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.defenses.auto import thresholds
from byzmd.common.defenses.auto.majority import Crowd, Majority, smallest
from byzmd.common.defenses.auto.memory import Memory
from byzmd.common.defenses.rowwise import squared_distances

NO_SIGN, FULL, COPIES, SCATTER = range(4)
WARNINGS = (
    None,
    "as many workers are accused as the defense tolerates. If more than that attack, "
    "the result cannot be trusted, and the excluded may be the honest ones",
    "most workers send the same gradient while the others differ. If they do not share their "
    "data, they collude and outnumber the honest, and the result cannot be trusted",
    "most workers' gradients scatter far more widely than those of the others. "
    "If that majority attacks, the result cannot be trusted",
)
LOOK_PERIOD, LEAST_LOOKS = 5, 5
"""The reports' distances are sampled in one comparison of so many, and judged after so many."""
TIGHT, WIDE = 1e4, 16.0
"""Ratios of squared distances: honest majorities are not so much tighter, or wider, than others."""


def look(memory: Memory, surprises: Array, crowd: Crowd, majority: Majority, private: bool) -> None:
    """Now and then, seek a majority that is much tighter or much wider than the rest.

    Noise that is added for privacy differs honestly, so in a `private` run wide is no sign.
    """
    looks, remainder = divmod(memory.comparisons, LOOK_PERIOD)
    if remainder:
        return
    scatter = memory.scatter[majority.pairs]
    gaps = crowd.gaps + squared_distances(surprises[majority.pairs])
    scatter += max(thresholds.SHORT_RATE, 1 / looks) * (gaps - scatter)
    memory.scatter[majority.pairs] = scatter
    if looks % LEAST_LOOKS == 0:
        sign = _sign(scatter, majority.honest, crowd.rounding)
        memory.sign = NO_SIGN if private and sign == SCATTER else sign


def _sign(gaps: Array, honest: int, rounding: float) -> int:
    few = max(2, len(gaps) // 4)
    if honest <= few:
        return NO_SIGN
    reach = smallest(gaps, honest)
    typical = max(float(smallest(reach, honest)), rounding)
    apart = reach > TIGHT * typical
    if apart.sum() >= few and np.median(gaps[np.ix_(apart, apart)]) > TIGHT * typical:
        return COPIES if typical == rounding else NO_SIGN
    close = smallest(gaps, few)
    distinct = (close > rounding) & (WIDE * close < typical)
    return SCATTER if np.count_nonzero(distinct) >= few else NO_SIGN
