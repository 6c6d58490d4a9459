"""What releases cost, by the Rényi accountant of Google's `dp-accounting`."""

import bisect
import functools
import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from byzmd.common import Array, InputError
from byzmd.common.privacy.settings import Release

_HIGH_ORDERS = 40, 48, 64, 96, 128, 256, 512, 1024
ORDERS = (*(np.arange(11, 110, 1.5) / 10).tolist(), *range(11, 33), *_HIGH_ORDERS)
"""Dense where the best order for an ε of 2 to 10 lies."""
LEAST_NOISE, MOST_NOISE = 0.1, 1e7
PRECISION = 1e-3
"""The relative error of a calibrated noise, which is always on the safe side."""


@functools.cache
def library() -> Any:
    failure = "--epsilon needs the privacy extra: pip install '.[privacy]'"
    with InputError.guard(failure, ImportError, shareable="it lacks the privacy extra of byzmd"):
        import dp_accounting
    # It warns of each low order that it leaves out, which only makes ε safer.
    logging.getLogger("absl").setLevel(logging.ERROR)
    return dp_accounting


@functools.lru_cache(4096)
def divergence(release: Release, orders: tuple[float, ...] = ORDERS) -> Array:
    """The Rényi divergence of one release at each order. Those of several add up."""
    dp = library()
    accountant = dp.rdp.RdpAccountant(orders)
    accountant.compose(dp.PoissonSampledDpEvent(release.rate, dp.GaussianDpEvent(release.noise)))
    return np.asarray(accountant.rdp)


def epsilon_of(releases: Mapping[Release, int], delta: float) -> float:
    """The ε of so many of each release together."""
    if not releases:
        return 0.0
    total = sum(count * divergence(release) for release, count in releases.items())
    return float(library().rdp.compute_epsilon(ORDERS, total, delta)[0])


@functools.lru_cache(4096)
def allowed_divergence(order: float, epsilon: float, delta: float) -> float:
    """The most divergence at `order` that still gives (ε, δ); ε grows one for one with it."""
    return epsilon + 1 - float(library().rdp.compute_epsilon([order], [1.0], delta)[0])


def least_noise(rate: float, count: int, order: float, allowed: float) -> float:
    """The noise at which `count` releases have the `allowed` divergence; infinite if none does."""

    def suffices(noise: float) -> bool:
        return bool(count * divergence(Release(rate, noise), (order,))[0] <= allowed)

    low, high = LEAST_NOISE, MOST_NOISE
    if not suffices(high):
        return math.inf
    while high > low * (1 + PRECISION):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high


@functools.lru_cache(4096)
def plan(rate: float, count: int, epsilon: float, delta: float) -> tuple[float, float]:
    """The least noise at which `count` releases stay within (ε, δ), and the order that shows it."""

    @functools.cache
    def noise_at(index: int) -> float:
        order = ORDERS[index]
        return least_noise(rate, count, order, allowed_divergence(order, epsilon, delta))

    # The noise is infinite at low orders, then falls, then rises.
    indices = range(len(ORDERS) - 1)
    best = bisect.bisect_left(indices, True, key=lambda at: noise_at(at) < noise_at(at + 1))
    return noise_at(best), float(ORDERS[best])
