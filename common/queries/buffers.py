"""Hands a site's own loop the buffers for its next turn. They come in the place of weights."""

from dataclasses import dataclass

from byzmd.common.brief import Brief
from byzmd.common.queries.base import Answer, Data, Query


@dataclass(frozen=True)
class Buffers(Query[None]):
    def answer(self, data: Data) -> Answer:
        data.loop.load_buffers(self.weights)
        return Answer(self.weights[:0])

    def disclosure(self, answer: Answer, brief: Brief) -> str:
        return "that it has taken the model's buffers"
