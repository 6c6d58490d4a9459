"""The names, shapes and types of the tensors that a site's own loop trains."""

import json

from byzmd.common.problems.layout import Layout
from byzmd.common.queries.base import MAX_FACTS, Answer, Data, Query


class ModelLayout(Query[Layout]):
    discloses = "the names and shapes of its model's tensors, and a digest of the frozen ones"
    needs_setup = False
    most_facts = MAX_FACTS

    def answer(self, data: Data) -> Answer:
        return Answer(facts=json.loads(data.loop.fixed_state()))

    def check(self, text: str) -> Layout:
        return Layout.from_json(text)
