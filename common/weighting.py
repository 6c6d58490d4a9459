"""How much each site counts: `equal`, `rows`, or the operator's own `NAME=WEIGHT,...`."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from byzmd.common import Array, InputError

EQUAL, ROWS = "equal", "rows"
WIDEST_RATIO = 1e9
"""Between two of the operator's weights. Beyond it the lighter one is lost in rounding."""
SIZE_ALLOWANCE = 5.0
"""The largest site of a real consortium is often several times the middle one, and a model that
counts it as less is not the pooled one. A liar gains as much, and the defense bounds its pull."""


def spell_weighting(weighting: object) -> str:
    """A weighting as it is written on the command line, from that text or from a mapping."""
    if isinstance(weighting, Mapping):
        weighting = ",".join(f"{name}={weight}" for name, weight in weighting.items())
    text = str(weighting).strip()
    own_weights(text := text if "=" in text else text.lower())
    return text


def own_weights(weighting: str) -> dict[str, float]:
    """The weights that `NAME=WEIGHT,...` gives; none for `equal` and `rows`."""
    if weighting in (EQUAL, ROWS):
        return {}
    weights: dict[str, float] = {}
    for entry in filter(str.strip, weighting.split(",")):
        name, _, number = (part.strip() for part in entry.partition("="))
        try:
            weight = float(number)
        except ValueError:
            weight = math.nan
        if not name or not 0 < weight < math.inf:
            raise InputError(
                "--weighting is rows, equal, or NAME=WEIGHT,... with plain numbers above 0, as in "
                f"north=4205,south=1300; not {entry.strip()!r}"
            )
        if name in weights:
            raise InputError(f"--weighting names {name} twice")
        weights[name] = weight
    if not weights:
        raise InputError("--weighting is empty: write rows, equal, or NAME=WEIGHT,...")
    if max(weights.values()) > WIDEST_RATIO * min(weights.values()):
        raise InputError(f"--weighting: one weight is over {WIDEST_RATIO:g} times another")
    return weights


def size_cap(claims: Array, tolerance: int) -> float:
    """The most rows that a claim counts for; 0 if too few sites claim any."""
    counted = np.sort(claims[claims > 0])
    return SIZE_ALLOWANCE * float(counted[-1 - tolerance]) if counted.size > tolerance else 0.0


def capped(claims: Array, tolerance: int) -> Array:
    """Each claim of rows, up to five times the (f + 1)-th largest, which an honest site matches.

    So a tolerance of 0 caps nobody. A claim of 0 stands for an endless stream, and counts as the
    (f + 1)-th largest.
    """
    if not (cap := size_cap(claims, tolerance)):
        return np.ones(claims.size)
    return np.where(claims > 0, np.minimum(claims, cap), cap / SIZE_ALLOWANCE)


def site_weights(weighting: str, names: Sequence[object], claims: Array, tolerance: int) -> Array:
    """A weight above 0 for each site, of which `tolerance` may lie about their rows.

    A site that the operator's weights leave out counts as the lightest that they name.
    """
    if own := own_weights(weighting):
        lightest = min(own.values())
        return np.array([own.get(str(name), lightest) for name in names])
    return capped(claims, tolerance) if weighting == ROWS else np.ones(len(names))
