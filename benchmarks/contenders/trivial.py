"""What the contenders share: a gradient that costs nothing, and their command line."""

import json
import statistics
import sys
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

SPARE = 4096


class Trivial:
    """Each gradient is another window on one array of noise, so a defense sees real data."""

    def __init__(self, index: int, dim: int) -> None:
        self.dim, self.offset = dim, 0
        self.noise = np.random.default_rng(index).standard_normal(dim + SPARE, np.float32)

    def initial_weights(self) -> np.ndarray:
        return np.zeros(self.dim, np.float32)

    def gradient(self, weights: np.ndarray, rng: object = None) -> np.ndarray:
        self.offset = (self.offset + 1) % SPARE
        return self.noise[self.offset : self.offset + self.dim]


def problem(shard: Any) -> Trivial:
    """For byzmd. The batch size stands for the dimension."""
    return Trivial(shard.index or 0, shard.batch_size)


def main(serve: Callable[..., list[float]], work: Callable[[int, Trivial], None]) -> None:
    """`master PORT DIM WORKERS ROUNDS` prints its median round; `worker PORT DIM INDEX` serves it.

    `serve` returns the time at which each round began.
    """
    role, (port, dim, *rest) = sys.argv[1], map(int, sys.argv[2:])
    if role == "worker":
        work(port, Trivial(rest[0], dim))
    else:
        starts = serve(port, dim, *rest)
        median = statistics.median(b - a for a, b in pairwise(starts))
        print(json.dumps({"round_ms": 1e3 * median, "times": starts}))
