"""Signs that more workers attack than the defense tolerates."""

from byzmd.common.arrays import Array
from byzmd.common.defenses.auto.majority import Majority
from byzmd.common.defenses.auto.momenta import Momenta
from byzmd.common.defenses.base import Round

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


def sign(cosines: Array, momenta: Momenta, round: Round, majority: Majority) -> str | None:
    """Late in a run, and under privacy, honest gradients' lengths differ too widely to tell."""
    few, same = max(2, len(majority.seats) // 4), majority.median(cosines)[majority.seats] > 0.9999
    if same.sum() > len(same) / 2 and (~same).sum() >= few:
        return COPIES
    sizes, usual = momenta.size[majority.seats], majority.median(momenta.size)
    telling = round.added_noise is None and usual > momenta.peak / 2
    return SCATTER if telling and ((sizes > 0) & (50 * sizes < usual)).sum() >= few else None
