"""Signs that more workers attack than the defense tolerates."""

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.defenses.auto.majority import Majority

FULL = (
    "as many workers are accused as the defense tolerates. If more than that attack, "
    "the result cannot be trusted, and the excluded may be the honest ones"
)
COPIES = (
    "most workers send the same gradient while the others differ. If they do not share their "
    "data, they collude and outnumber the honest, and the result cannot be trusted"
)
SCATTER = (
    "most workers' gradients scatter far more widely than those of the others. "
    "If that majority attacks, the result cannot be trusted"
)


def sign(cosines: Array, sizes: Array | None, majority: Majority) -> str | None:
    """From the surprises' mean cosines, and the reports' mean squared lengths if those tell."""
    few, same = max(2, len(majority.seats) // 4), majority.median(cosines)[majority.seats] > 0.9999
    if np.count_nonzero(same) > len(same) / 2 and np.count_nonzero(~same) >= few:
        return COPIES
    if sizes is None:
        return None
    quiet = majority.present & (sizes > 0) & (50 * sizes < majority.median(sizes))
    return SCATTER if np.count_nonzero(quiet) >= few else None
