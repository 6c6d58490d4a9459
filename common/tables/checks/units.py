"""Telling other units from other patients, by each site's mean and spread of a column.

Other units multiply every value. On a logarithmic scale that moves a site's values away from the
others' and keeps their width, whereas another case mix leaves an overlap or changes the width.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from byzmd.common import Array, Mask
from byzmd.common.tables.checks.findings import is_outvoted, is_unanimous
from byzmd.common.tables.limits import SPARSE_REACH


class _Gap(NamedTuple):
    """What sets two sites apart."""

    factor: float
    """The least between their means."""
    widths: float
    """The least distance between them, in the wider one's width."""
    ratio: float
    """The most that one width may be times the other."""


_SURE = (
    _Gap(100, 2, math.inf),  # Grams for kilograms.
    _Gap(7, 2.25, 2.5),  # Glucose in mmol/L for mg/dL.
)
"""Gaps that no case mix explains."""
_SHARP = _Gap(2, 12, math.inf)
"""Fahrenheit for Celsius. Bands of ages lie as far apart, but do not form just two camps."""
_LIKELY = (
    _Gap(2, 3.5, 1.4),  # Pounds for kilograms.
    _Gap(10, 1.5, 1.6),  # Skewed values, such as bilirubin in µmol/L for mg/dL.
)
"""Two honest sites can differ as much, so all the others must agree."""
_ALIKE = 1.5
"""Sites agree if their means lie within this many widths."""
_SPREAD_FACTOR = 50.0
"""Between the spreads of a column of changes, whose mean is near zero in any unit."""
_NEAR_ZERO = 0.1
"""Of its spread. A smaller mean may be small by chance, and says nothing of the unit."""
_SMALLEST = 1e-100
"""Keeps a liar's numbers within what a logarithm takes."""

Claims = Mapping[str, tuple[float, float]]
"""Each site's mean and spread."""


def other_units(claims: Claims, tolerance: int) -> Iterator[tuple[str, list[str]]]:
    """Each site whose values are on another scale, with the sites that show it."""
    sites = np.array(list(claims))
    if len(sites) < 2:
        return
    means, spreads = np.maximum(np.abs(np.array(list(claims.values()))), _SMALLEST).T
    levels = np.log(np.maximum(means, _NEAR_ZERO * spreads))
    # The standard deviation of the logarithms, were the values log-normal.
    widths = np.sqrt(np.logaddexp(0, 2 * (np.log(spreads) - levels))) + _SMALLEST
    sizes = np.log(np.hypot(means, spreads))
    if np.ptp(levels) < math.log(_SHARP.factor) and np.ptp(sizes) < math.log(_SPREAD_FACTOR):
        return

    def are_alike(some: Mask) -> bool:
        return bool(some.any() and np.ptp(levels[some]) <= _ALIKE * np.median(widths[some]))

    for index, site in enumerate(sites):
        witnesses = np.abs(sizes - sizes[index]) >= math.log(_SPREAD_FACTOR)
        witnesses |= _apart(levels, widths, index, *_SURE)
        sharp = _apart(levels, widths, index, _SHARP)
        if are_alike(sharp) and are_alike(~sharp):
            witnesses |= sharp
        likely = _apart(levels, widths, index, *_LIKELY)
        others = len(sites) - 1
        if likely.sum() == others and is_unanimous(others, tolerance) and are_alike(likely):
            witnesses |= likely
        if is_outvoted(int(witnesses.sum()), len(sites), tolerance):
            yield str(site), sites[witnesses].tolist()


def lower_code(mean: float, spread: float) -> int | None:
    """The k of a column that holds only k and k + 1, which its mean and spread give away."""
    low = math.floor(mean)
    share = mean - low
    expected = max(math.sqrt(share * (1 - share)), 1 / SPARSE_REACH)  # As in center_and_spread.
    return low if share and math.isclose(spread, expected) else None


def _apart(levels: Array, widths: Array, index: int, *gaps: _Gap) -> Mask:
    """The sites that one of the `gaps` sets apart from the site at `index`."""
    shifts = np.abs(levels - levels[index])
    wider, narrower = np.maximum(widths, widths[index]), np.minimum(widths, widths[index])
    apart = np.zeros(len(levels), bool)
    for gap in gaps:
        is_far = shifts >= np.maximum(math.log(gap.factor), gap.widths * wider)
        apart |= is_far & (wider <= gap.ratio * narrower)
    return apart
