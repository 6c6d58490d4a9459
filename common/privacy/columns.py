"""Private summaries of one column, with no bounds known in advance.

The scale and the place come from histograms, after Karwa and Vadhan (2018). Each `noise` is the
deviation added to every count, and one row changes each vector of counts by a length of at most 1.
"""

import math

import numpy as np

from byzmd.common import Array
from byzmd.common.privacy.randomness import Uniform, gaussian

NUMBER_QUERIES = 3
"""Noisy vectors for a column of numbers. A column of text takes one."""
POWERS = 25
"""Scales from 4⁻²⁵ to 4²⁵ are found."""
PLACES = 2000
"""Centres up to so many bins from 0 are found."""
CLEAR_OF_FEW, CLEAR_OF_MANY = 3.5, 4.5
"""Deviations by which the fullest bin must stand out, among the scales and among the places."""
UNSEEN = 7.0
"""A value of a single row passes a threshold of so many deviations with a chance of 1.3e-12."""
MEAN_DEVIATION = math.sqrt(2 / math.pi)
"""Of a standard normal number from 0."""


def centre_and_spread(values: Array, noise: float, uniform: Uniform) -> tuple[float, float] | None:
    """None if the noise drowns them. `values` has an entry for every row, NaN for an empty cell."""
    pairs = values[np.argsort(uniform(values.size))[: values.size // 2 * 2]].reshape(2, -1)
    gaps = np.abs(pairs[0] - pairs[1])
    powers = np.floor(np.log2(gaps[gaps > 0]) / 2)
    power = _fullest(powers, POWERS, noise, CLEAR_OF_FEW, uniform)
    if power is None:
        return None
    width, values = 4.0 ** (power + 1), values[~np.isnan(values)]
    place = _fullest(np.round(values / width), PLACES, noise, CLEAR_OF_MANY, uniform)
    if place is None:
        return None
    offsets = (values / width - place).clip(-1, 1)
    sums = np.array([values.size, offsets.sum(), np.abs(offsets).sum()])
    count, signed, absolute = sums + math.sqrt(3) * noise * gaussian(uniform, 3)
    mean = float(np.clip(signed / max(count, noise), -1, 1))
    squared = (absolute / max(count, noise) / MEAN_DEVIATION) ** 2 - mean**2
    return (place + mean) * width, width * math.sqrt(np.clip(squared, 1 / 64, 1))


def common_values(names: list[str], counts: list[int], noise: float, uniform: Uniform) -> list[str]:
    """The values whose noisy count stands far above that of a single row, the commonest first."""
    noisy = counts + noise * gaussian(uniform, len(counts))
    return [names[at] for at in np.argsort(-noisy) if noisy[at] > 1 + UNSEEN * noise]


def _fullest(bins: Array, most: int, noise: float, margin: float, uniform: Uniform) -> int | None:
    inside = bins[np.abs(bins) <= most].astype(np.intp) + most
    counts = np.bincount(inside, minlength=2 * most + 1) + noise * gaussian(uniform, 2 * most + 1)
    return int(counts.argmax()) - most if counts.max() > margin * noise else None
