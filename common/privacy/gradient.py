"""The private gradient of Abadi and others (2016): sample rows, clip each, add Gaussian noise."""

from typing import Any

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.privacy.randomness import Uniform, gaussian, poisson_sample
from byzmd.common.privacy.settings import Release

BLOCK = 2**23
"""Numbers of per-row gradients that are held at a time."""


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
