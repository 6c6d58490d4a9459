"""Metrics: the master's own, and those that workers report on rows they held out."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from byzmd.common.arrays import LARGEST, Array, Mask
from byzmd.common.problems import Probe
from byzmd.common.problems.members import CompleteProblem
from byzmd.master.core.reports import Reports
from byzmd.master.protocol.exchange import MAX_METRICS

MAX_NAME = 100

Metrics = dict[str, float | None]
"""None stands for a value that is not finite, which JSON cannot hold."""


@dataclass(frozen=True)
class Measures:
    """What one worker says of a model, from the rows that it held out."""

    metrics: Mapping[str, float]


class Evaluation:
    def __init__(
        self, problem: CompleteProblem, seats: int, dtype: DTypeLike, probe: Probe | None
    ) -> None:
        self.problem, self.probe = problem, probe
        self.measured = Reports(seats, problem.buffer_count, dtype)
        """Each worker's buffers, such as BatchNorm's statistics."""
        self.reported: dict[int, dict[str, float]] = {}
        """Each seat's latest metrics on its held-out rows."""
        self.buffers: Array | None = None
        self.metrics: Metrics = {}
        self.source: str | None = None

    def report(self, seat: int, metrics: Mapping[str, float]) -> None:
        """Keep a worker's metrics, as far as they are within the limits."""
        names = sorted(metrics)[:MAX_METRICS]
        usable = [name for name in names if len(name) <= MAX_NAME and name.isprintable()]
        self.reported[seat] = {n: metrics[n] for n in usable if abs(metrics[n]) <= LARGEST}

    def update(self, weights: Array, trusted: Mask) -> None:
        """Measure `weights`. What workers sent enters only through medians of the trusted."""
        measured = self.measured
        rows = measured.rows[: trusted.size][measured.present[: trusted.size] & trusted]
        if rows.size:
            self.load_buffers(np.median(rows.astype(np.float64), axis=0).astype(rows.dtype))
        own = self.problem.evaluate(weights)
        metrics = (own or self._medians(trusted)) | (self.probe(weights) if self.probe else {})
        self.metrics = {name: finite(value) for name, value in metrics.items()}
        self.source = "master" if own else "workers" if metrics else None

    def load_buffers(self, buffers: Array | None) -> None:
        if buffers is not None:
            self.buffers = buffers
            self.problem.load_buffers(buffers)

    def common_names(self) -> list[str]:
        """The metrics that most of the reporting workers give: a minority cannot invent one."""
        counts = Counter(name for metrics in self.reported.values() for name in metrics)
        return sorted(name for name, count in counts.items() if count > len(self.reported) / 2)

    def _medians(self, trusted: Mask) -> dict[str, float]:
        reports = [self.reported.get(int(seat), {}) for seat in np.flatnonzero(trusted)]
        columns = {name: [r[name] for r in reports if name in r] for name in self.common_names()}
        return {name: float(np.median(values)) for name, values in columns.items() if values}


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
