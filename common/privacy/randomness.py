"""Secret random numbers, and the private gradient of Abadi and others (2016) that they serve."""

import hashlib
import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from byzmd.common import Array, Rng
from byzmd.common.privacy.settings import Release

BLOCK = 2**23
"""Numbers of per-row gradients that are held at a time."""
Uniform = Callable[[int], Array]
"""Gives so many independent numbers from [0, 1)."""


def secret_uniform(count: int) -> Array:
    """From the operating system's cryptographic generator, with no state to guess."""
    return np.asarray((np.frombuffer(os.urandom(8 * count), np.uint64) >> np.uint64(11)) * 2.0**-53)


def derive(key: bytes, *parts: object) -> bytes:
    """A key for one purpose. Without `key`, nobody can tell it."""
    for part in parts:
        digest = hashlib.sha256(key)
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
        key = digest.digest()
    return key


def keyed_rng(key: bytes, *parts: object) -> Rng:
    return np.random.default_rng(int.from_bytes(derive(key, *parts)))


def gaussian(uniform: Uniform, count: int) -> Array:
    """Standard normal numbers, by Box and Muller's transform."""
    first, second = uniform(2 * -(-count // 2)).reshape(2, -1)
    radius, angle = np.sqrt(-2 * np.log1p(-first)), 2 * np.pi * second
    return np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])[:count]


def poisson_sample(uniform: Uniform, rows: int, rate: float) -> Array:
    """Each position below `rows`, independently with the chance `rate`.

    The gaps between them are geometric, so the work grows with the sample and not with the table.
    """
    if rate >= 1:
        return np.arange(rows)
    expected, parts, reached = rows * rate, [np.zeros(0)], -1.0
    while reached < rows - 1:
        draws = uniform(int(expected + 4 * math.sqrt(expected)) + 8)
        parts.append(reached + np.cumsum(1 + np.floor(np.log1p(-draws) / math.log1p(-rate))))
        reached = parts[-1][-1]
    positions = np.concatenate(parts)
    return positions[positions < rows].astype(np.intp)


def private_gradient(
    problem: Any, weights: Array, release: Release, clip_norm: float, uniform: Uniform
) -> Array:
    """(Σ clip(gᵢ) + N(0, (noise × clip_norm)² I)) / (rate × rows), over a Poisson sample.

    The gᵢ are the `problem`'s `row_gradients`. One that is not finite adds nothing, or that would
    give its row away.
    """
    total = release.noise * clip_norm * gaussian(uniform, weights.size)
    sample = poisson_sample(uniform, problem.rows, release.rate)
    step = max(1, BLOCK // weights.size)
    for start in range(0, sample.size, step):
        gradients = problem.row_gradients(weights, sample[start : start + step])
        gradients = gradients.astype(np.float64, copy=False)
        lengths = np.sqrt(np.einsum("ij,ij->i", gradients, gradients))
        if not (finite := np.isfinite(lengths)).all():
            gradients, lengths = gradients[finite], lengths[finite]
        total += (clip_norm / np.maximum(lengths, clip_norm)) @ gradients
    return np.asarray(total / (release.rate * problem.rows), weights.dtype)
