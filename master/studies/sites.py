"""How much each site counts in a figure that is pooled from one reply each."""

from collections.abc import Mapping

import numpy as np

from byzmd.common.weighting import capped

AS_REPORTED = "all, as reported"
"""Stands beside a pooled figure in which a site did not count in full."""
APART, CHANCE = 1.0, 3.0
"""A site is marked if its mean is so many usual spreads, and standard errors, from the median."""
FAR_MEAN, FAR_SPREAD = 4.0, 10.0
"""In usual spreads. A children's hospital lies within the one, and a few outliers in the other."""

Claims = Mapping[str, tuple[float, float]]
"""A mean and a spread, by site."""


def weigh(
    rows: Mapping[str, float], measures: Mapping[str, Claims], tolerance: int
) -> tuple[dict[str, float], dict[str, str]]:
    """What each site's rows count for, from 0 to 1, and a remark on each site that stands out."""
    claimed = np.array([*rows.values()], float).clip(1)
    counted = capped(claimed, min(tolerance, 1, (len(rows) - 1) // 2)) / claimed
    parts, remarks = dict(zip(rows, counted.tolist(), strict=True)), {}
    for what, claims in ((what, claims) for what, claims in measures.items() if len(claims) > 2):
        means, spreads = np.array([*claims.values()]).T
        center = np.median(means)
        # More sites than may lie reach it, so an honest one does.
        usual = np.sort(np.hypot(means - center, spreads))[-1 - min(tolerance, len(means) // 2)]
        for site, (mean, spread) in claims.items():
            if abs(mean - center) > FAR_MEAN * usual or spread > FAR_SPREAD * usual:
                parts[site] = 0
            elif abs(mean - center) > usual * max(APART, CHANCE / (rows[site] or 1) ** 0.5):
                remarks[site] = f"stands apart: its {what} is {mean:.3g}, against {center:.3g}"
    for site in (site for site in parts if parts[site] < 1):
        why = "has over five times any other's rows" if parts[site] else "lies far from the others"
        remarks[site] = f"{why}, so counts {parts[site]:.0%} in the pooled figures"
    return parts, remarks
