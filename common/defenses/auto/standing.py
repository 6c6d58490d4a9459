"""Who is excluded; each worker's share, which falls at once and comes back slowly; and the words
for both, or for signs that more attack than the defense tolerates."""

from dataclasses import dataclass

import numpy as np

from byzmd.common import Array, Mask
from byzmd.common.defenses.auto.guard import Crowd
from byzmd.common.defenses.auto.momenta import Momenta
from byzmd.common.defenses.auto.part import GRACE, Majority, Part, per_seat
from byzmd.common.defenses.base import Round

REASONS = (
    "its gradients differ much more from the others' than theirs do from each other",
    "its loss stays far above the others', as it would with wrong labels, so it counts for less",
    "it pushes the model on and is never satisfied, unlike real rows, so it counts for less",
    "its gradients have the same noise as others', like a copy, so it counts for less",
    "it pulls steadily on a few weights, as a backdoor would, so it counts for less",
)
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


@dataclass
class Standing(Part):
    excluded: Mask = per_seat(start=False)
    shares: Array = per_seat(start=1.0)
    signs: Array = per_seat(len(REASONS))
    """For each reason, the running mean of whether it held."""

    def exclude(self, round: Round, worst: Array, number: float) -> str | None:
        """Exclude the accused, worst first, up to the tolerance. Warns if they fill it.

        A worker that is away keeps its standing, and takes no place from one that is here.
        """
        if not (np.count_nonzero(worst > 1) or np.count_nonzero(self.excluded)):
            return None
        excluded, here = self.excluded, round.present | round.invalid
        liable = here & (number > GRACE)
        if round.vouched is not None:
            liable &= ~round.vouched
            excluded &= ~round.vouched
        accused = (liable & (worst > np.where(excluded, 0.5, 1))).nonzero()[0]
        excluded[here] = False
        excluded[accused[np.argsort(-worst[accused], kind="stable")[: round.tolerance]]] = True
        return FULL if 0 < round.tolerance <= len(accused) else None

    def follow(self, ratios: Array, crowd: Crowd, rates: Array) -> None:
        """A share is at most 1/ratio, and grows by at most its rate."""
        earned = np.where(rates, 1 / ratios.max(axis=0).clip(1), 1)
        self.shares = np.minimum(earned, self.shares + rates)
        self.signs += rates * (np.vstack([crowd.farness() > 1, ratios > 1.5]) - self.signs)

    def now(self, crowd: Crowd, steps: float) -> Array:
        """The first steps are the longest, so a far worker's trial begins gradually."""
        shares = self.shares
        if steps <= GRACE:
            far = crowd.farness().clip(1, 1e12)
            shares = np.minimum(shares, np.maximum(1 / far, (steps - 1) / GRACE))
        return np.asarray(shares * ~self.excluded)

    def unusual(self) -> dict[int, str]:
        """Who has lately stood out in most rounds, each with the gravest reason."""
        reasons, seats = ((self.signs > 0.5) & ~self.excluded).nonzero()
        return {seat: REASONS[at] for at, seat in zip(reasons, seats.tolist(), strict=True)}


def outnumbered(cosines: Array, momenta: Momenta, round: Round, majority: Majority) -> str | None:
    """Late in a run, and under privacy, honest gradients' lengths differ too widely to tell."""
    few, same = max(2, len(majority.seats) // 4), majority.median(cosines)[majority.seats] > 0.9999
    if same.sum() > len(same) / 2 and (~same).sum() >= few:
        return COPIES
    sizes, usual = momenta.size[majority.seats], majority.median(momenta.size)
    telling = round.added_noise is None and usual > momenta.peak / 2
    return SCATTER if telling and ((sizes > 0) & (50 * sizes < usual)).sum() >= few else None
