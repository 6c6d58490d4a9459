"""The first query of a job on tables or loops. A site answers once it has read its file."""

from byzmd.common.queries.base import Answer, Data, Purse, Query


class Opening(Query[None]):
    discloses = "that it can take part in this job"
    needs_setup = False

    def answer(self, data: Data) -> Answer:
        return Answer()

    def answer_privately(self, data: Data, purse: Purse) -> Answer:
        return Answer()
