"""An attack for `synthetic`: the honest mean, twice the honest noise, and one steady pull."""

import numpy as np


def pull(view, by=0.1):
    size = np.sqrt(np.mean(view.spread**2))
    rows = view.mean + 2 * size * view.rng.standard_normal((view.count, view.weights.size))
    rows[:, 0] += by
    return rows
