"""The weights, and then the buffers, with which a site's own loop has joined."""

import numpy as np

from byzmd.common.queries.base import Answer, Data, Query


class FirstWeights(Query[None]):
    discloses = "the weights and buffers that its model had when it joined"
    needs_quorum = True

    def answer(self, data: Data) -> Answer:
        return Answer(np.concatenate([data.loop.start, data.loop.buffers]))
