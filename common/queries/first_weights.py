"""The weights, and then the buffers, with which a site's own loop has joined."""

from dataclasses import dataclass

import numpy as np

from byzmd.common.brief import Brief
from byzmd.common.queries.base import Answer, Data, Query


@dataclass(frozen=True)
class FirstWeights(Query[None]):
    needs_quorum = True

    def answer(self, data: Data) -> Answer:
        return Answer(np.concatenate([data.loop.start, data.loop.buffers]))

    def disclosure(self, answer: Answer, brief: Brief) -> str:
        return "the weights and buffers that its model had when it joined"
