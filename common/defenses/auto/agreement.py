"""With trusted rows at the master, they judge the sites, and the majority does not."""

from dataclasses import dataclass, field

import numpy as np

from byzmd.common import Array, dual_norm
from byzmd.common.defenses.auto.momenta import Momenta
from byzmd.common.defenses.auto.part import LONG_RATE, TINY, Part, per_seat
from byzmd.common.defenses.base import Round, Setting, Verdict
from byzmd.common.defenses.rowwise import blend

GAIN, FREE, MOST = 0.2, 1.5, 8.0
"""A round's doubt for each unit of cosine; the doubt that chance explains; the most kept."""
TRIAL, BORNE_OUT = 20, 0.1
"""Over so many first rounds some site's mean cosine with the rows is this, unless they err."""
TEST = "disagreement"
REASON = "its gradients agree with the trusted rows far less than others do, so it counts for less"
WRONG = (
    "no site agrees with the rows of --trusted-data, so they are set aside and the majority "
    "judges: check their labels and units"
)
SKEWED = (
    "the rows of --trusted-data have outcomes far more or less often than the sites do, or lack a "
    "class, so they have little say in that. If they are a fair sample, sites distort it"
)
OUTVOTED = "most sites disagree with --trusted-data: they lie, or its labels are partly wrong"


@dataclass
class Agreement(Part):
    guide: Array = field(default_factory=lambda: np.zeros(1))
    """The momentum of the rows' gradient."""
    reach: float = 0.0
    """Its greatest length so far."""
    offsets: Array = field(default_factory=lambda: np.zeros(1))
    """The rows have intercepts of their own, since they may not be a fair sample."""
    trial: Array = per_seat()
    doubt: Array = per_seat()

    def follow(self, round: Round, momenta: Momenta, setting: Setting, beta: float) -> bool:
        """Whether the rows are to judge this round."""
        assert round.trusted is not None
        at, point = setting.intercepts(setting.dim), round.weights.copy()
        point[at] += self.offsets
        gradient = round.trusted(point)
        self.offsets = (1 - LONG_RATE / 4) * self.offsets - gradient[at]
        rate = max(1 - beta, 1 / round.number)
        self.guide = self.guide + rate * (setting.local_steps * gradient - self.guide)
        length = float(dual_norm(self.guide, "l2"))
        self.reach, momenta.peak = max(self.reach, length), max(momenta.peak, length**2)
        cosines = momenta.momenta @ self.guide / (length * momenta.momentum_squares**0.5 + TINY)
        self.trial += (round.number <= TRIAL) * (cosines - self.trial) / round.number
        doubt = (1 - LONG_RATE / 2) * self.doubt - GAIN * cosines
        self.doubt = (doubt - doubt[round.present].min()).clip(0, MOST)
        self.doubt *= round.vouched is None or ~round.vouched
        # A trained model, and noise for privacy, leave every cosine small.
        is_faint = setting.warm_start or round.added_noise is not None
        return bool(self.trial.max() > (-BORNE_OUT if is_faint else BORNE_OUT))

    def judged(self, verdict: Verdict, weights: Array, momenta: Momenta) -> Verdict:
        """The mean under `weights` × e^−doubt, with no momentum much longer than the rows'."""
        parts = weights * np.exp(-(self.doubt - FREE).clip(0))
        limit = max(2 * float(dual_norm(self.guide, "l2")), self.reach)
        kept = np.minimum(limit / (momenta.momentum_squares**0.5 + TINY), 1)
        gradient = blend(kept * parts / (parts.sum() + TINY), momenta.momenta)
        gradient += (1 - parts.sum()) * self.guide  # The rows take the weight that sites lose.
        ratios, is_skewed = self.doubt / (FREE + np.log(2)), np.ptp([0, *self.offsets]) > FREE
        doubted = dict.fromkeys(np.flatnonzero(ratios > 1).tolist(), REASON)
        evidence = {**verdict.evidence, TEST: ratios}, {**verdict.reasons, TEST: REASON}
        clipped, warning = kept * parts <= weights / 2, SKEWED if is_skewed else None
        warning = OUTVOTED if 2 * len(doubted) > len(weights) else warning
        return Verdict(gradient, verdict.excluded, clipped, *evidence, None, warning, doubted)
