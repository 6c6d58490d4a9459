"""The first query of a job on tables or loops. A site answers once it has read its file."""

from dataclasses import dataclass

from byzmd.common.brief import Brief
from byzmd.common.queries.base import Answer, Data, Purse, Query


@dataclass(frozen=True)
class Opening(Query[None]):
    needs_setup = False

    def answer(self, data: Data) -> Answer:
        return Answer()

    def answer_privately(self, data: Data, purse: Purse) -> Answer:
        return Answer()

    def disclosure(self, answer: Answer, brief: Brief) -> str:
        return "that it can take part in this job"
