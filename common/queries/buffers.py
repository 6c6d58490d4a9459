"""Hands a site's own loop the buffers for its next turn. They come in the place of weights."""

from byzmd.common.queries.base import Answer, Data, Query


class Buffers(Query[None]):
    discloses = "that it has taken the model's buffers"

    def answer(self, data: Data) -> Answer:
        data.loop.load_buffers(self.weights)
        return Answer(self.weights[:0])
