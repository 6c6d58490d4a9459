"""A worker's loss has risen many times as far as the others' has fallen.

A class that the model has not learned leaves a loss up to 4 such falls behind, and an outcome that
is rare everywhere else up to 7. Most false labels stay under that too, and only lose their share.
"""

import numpy as np

from byzmd.common import Array
from byzmd.common.defenses.auto.losses import Gaps, Losses
from byzmd.common.defenses.auto.part import ERRORS, Majority, ratio

OUTRIGHT = 8.0
REASON = "its gradients keep asking to undo many times what the others have learned"


def ratios(gaps: Gaps, losses: Losses, majority: Majority) -> Array:
    scale = max(losses.progress, abs(float(majority.median(losses.bend))), gaps.width)
    behind = gaps.behind + np.minimum(losses.bend, 0)  # Errors in a steep loss's rise show there.
    return ratio(behind, OUTRIGHT * scale + ERRORS * losses.variance**0.5)
