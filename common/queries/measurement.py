"""How a model does at a site: its buffers, such as BatchNorm's statistics, and its metrics.

The tensor is the buffers followed by the tally, which is all zeros without held-out rows.
`byzmd.master.metrics` combines the replies.
"""

import json

import numpy as np

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import LARGEST, is_valid, typed
from byzmd.common.problems.members import CompleteProblem
from byzmd.common.queries.base import Answer, Data, Query

MAX_METRICS, MAX_NAME = 64, 100
MEASURING = 1
"""The random stream for measuring buffers. Every round takes the same batches from it, so that
--patience compares models and not samples."""


class Measurement(Query[dict[str, float]]):
    discloses = "metrics on held-out rows, and any buffers of the model"

    @staticmethod
    def size(problem: CompleteProblem) -> int:
        return problem.buffer_count + (problem.scorer.size if problem.scorer else 0)

    @staticmethod
    def concerns(ready: pb.Ready) -> bool:
        return ready.buffers > 0 or ready.has_metrics

    def answer(self, data: Data) -> Answer:
        problem, weights = data.problem, self.weights
        buffers = problem.measure_buffers(weights, data.rng(Measurement(0, weights), MEASURING))
        is_few = 0 < (problem.rows_held_out or 0) < data.floors.least_rows
        metrics = {} if is_few else within_limits(problem.holdout_metrics(weights))
        tally = problem.tally(weights)
        tally = tally if is_valid(tally) else tally[:0]  # A loss may overflow where buffers do not.
        tensor = np.zeros(self.size(problem), weights.dtype)
        tensor[: buffers.size + tally.size] = np.concatenate([buffers, tally])
        return Answer(tensor, metrics)

    def check(self, text: str) -> dict[str, float]:
        return within_limits(typed(json.loads(text or "{}"), dict[str, float]))


def within_limits(metrics: dict[str, float]) -> dict[str, float]:
    names = sorted(metrics)[:MAX_METRICS]
    usable = [name for name in names if len(name) <= MAX_NAME and name.isprintable()]
    return {name: metrics[name] for name in usable if abs(metrics[name]) <= LARGEST}
