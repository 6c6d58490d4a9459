"""What every kind of tally has in common, and pooling them so that a liar has a bounded part."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from byzmd.common import LARGEST, Array

ROWS, SCORED, LOSS = range(3)
"""A tally starts with its rows, those of them that have a loss, and the sum of that loss."""
Z = 1.96
"""Standard errors on each side of a 95% interval."""
MOST_ROWS = 2**50
"""Sums of such counts are still exact in float64."""
FAR = 3.0
"""A site's mean counts as at most this many times the (f + 1)-th largest."""


@dataclass(frozen=True)
class Figures:
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    positive: str | None = None
    """Of two classes, the one that recall and precision are about."""


class Scorer(ABC):
    size: int
    unbounded: tuple[int, ...] = (LOSS,)
    """The places of the sums that a site could make as large as it likes."""

    @abstractmethod
    def is_consistent(self, tally: Array) -> bool:
        """Whether some rows could give this tally, whose numbers are finite."""

    @abstractmethod
    def figures(self, tally: Array, positive: str | None = None) -> Figures: ...

    def bounded(self, tallies: Array, tolerance: int) -> Array:
        """A row for each site, with no unbounded mean far above what an honest site matches."""
        tallies, scored = tallies.copy(), tallies[:, [SCORED]]
        means = tallies[:, self.unbounded] / scored.clip(1)
        most = FAR * np.sort(means, 0)[max(0, len(means) - 1 - tolerance)]
        tallies[:, self.unbounded] = means.clip(max=most) * scored
        return tallies


def are_counts(*parts: Array) -> bool:
    return all(((part >= 0) & (part <= MOST_ROWS) & (part % 1 == 0)).all() for part in parts)


def wilson(share: float, count: float) -> tuple[float, float]:
    """Wilson's interval for a share that was measured on `count` trials."""
    if count <= 0:
        return 0.0, 1.0
    centre = (share * count + Z**2 / 2) / (count + Z**2)
    half = Z * math.sqrt(max(0.0, count * share * (1 - share)) + Z**2 / 4) / (count + Z**2)
    return max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half))


REACH = {"auc": 0.025, "r2": 0.05, "accuracy": 0.1, "recall": 0.15, "precision": 0.15}
"""How far one site may move a figure unnamed. The last three differ much among honest sites."""
BEYOND_CHANCE = 3.5
"""Standard errors, past which a site's pull is not put down to which rows were held out. It is
over 3 since each site is tested on several figures, and the floors add noise to a small one's."""
BELIEVED = 1.75
"""Unlike sites do differ, so a site counts in full up to this `excess`, and nothing at twice it."""
LEAST_SHARE = 0.02
"""Of the weight. It keeps the search for a site that pulls to 50 sites."""


class Pull(NamedTuple):
    """How one site moves a figure."""

    site: int
    metric: str
    within: float
    without: float
    excess: float
    """Above 1 the site disagrees with the rest: it pulls past its reach and past chance, and away
    from the sites' median."""


def is_usable(scorer: Scorer, tally: Array) -> bool:
    if tally.shape != (scorer.size,) or not (np.abs(tally) <= LARGEST).all():
        return False
    return bool(tally[ROWS] >= 1) and scorer.is_consistent(tally)


def pool(tallies: Array, weights: Array) -> Array:
    """The sum, with each site's rows together counting as its weight.

    It is scaled to Kish's effective number of rows, so that its intervals are as wide as they
    should be.
    """
    per_row = weights / weights.max() / tallies[:, ROWS]
    rows = tallies[:, ROWS]
    return np.asarray(per_row @ tallies * (per_row @ rows) / (per_row**2 @ rows))


def judge(
    scorer: Scorer, tallies: Array, weights: Array, tolerance: int
) -> tuple[Figures, Array, list[Pull]]:
    """The pooled figures, the weights in them, and the sites that pull past their reach.

    Up to `tolerance` sites that disagree are set aside, each time the one without which the
    figure is nearest to the sites' median. Each has one vote on the positive class.
    """
    choice, votes = Counter(scorer.figures(tally).positive for tally in tallies).most_common(1)[0]
    whole = scorer.figures(pool(tallies, weights), choice if 2 * votes > len(tallies) else None)
    own = [scorer.figures(tally, whole.positive).metrics for tally in tallies]
    middle = {
        name: float(np.median(values))
        for name in REACH
        if (values := [metrics[name] for metrics in own if name in metrics])
    }
    most = min(tolerance, (len(tallies) - 1) // 2)
    found: list[Pull] = []
    rest, weights = weights.copy(), weights.copy()
    while tolerance:
        pulls = _pulls(scorer, tallies, rest, whole.positive, middle)
        if not (odd := [pull for pull in pulls if pull.excess > 1]) or len(found) == most:
            found += [pull._replace(excess=0) for pull in pulls if pull.metric in ("auc", "r2")]
            break
        metric = max(odd, key=lambda pull: pull.excess).metric
        odd = [pull for pull in odd if pull.metric == metric]
        found.append(worst := min(odd, key=lambda pull: abs(pull.without - middle[metric])))
        rest[worst.site] = 0
        weights[worst.site] *= np.clip(2 - worst.excess / BELIEVED, 0, 1)
    return scorer.figures(pool(tallies, weights), whole.positive), weights, found


def _pulls(
    scorer: Scorer, tallies: Array, weights: Array, positive: str | None, middle: dict[str, float]
) -> list[Pull]:
    shares, pulls = weights / weights.sum(), []
    whole = scorer.figures(pool(tallies, weights), positive).metrics
    for site in np.flatnonzero((shares >= LEAST_SHARE) & (shares < 1)).tolist():
        others = pool(tallies, weights * (np.arange(len(weights)) != site))
        figures = scorer.figures(others, positive)
        for name in (name for name in middle if name in whole and name in figures.metrics):
            within, without = whole[name], figures.metrics[name]
            if (moved := abs(within - without)) > REACH[name]:
                if ends := figures.intervals.get(name):  # Near 0 or 1 its two sides differ much.
                    error = max(abs(end - without) for end in ends) / Z
                else:  # R² has no interval: its error is that of a mean of squares.
                    error = (1 - without) * (2 / others[ROWS]) ** 0.5
                allowed = max(REACH[name], BEYOND_CHANCE * error * math.sqrt(shares[site]))
                is_away = abs(within - middle[name]) > abs(without - middle[name])
                pulls.append(Pull(site, name, within, without, float(is_away * moved / allowed)))
    return pulls
