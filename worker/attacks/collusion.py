"""Colluding attackers under `run`: one process that recomputes every honest worker's gradient."""

from collections.abc import Callable, Sequence
from typing import Any

from byzmd.common.problems import Source, make_problem
from byzmd.common.theory import Constants
from byzmd.worker.attacks import make_attack
from byzmd.worker.attacks.coalition import Coalition, Plan
from byzmd.worker.compute.trainer import Order, Reply, Trainer
from byzmd.worker.workload import Conduct


def read_plan(fields: dict[str, Any]) -> Plan:
    """A plan from plain values, with the attack as its text."""
    fields = fields | {"attack": make_attack(fields["attack"])}
    if fields.get("constants"):
        fields["constants"] = Constants(**fields["constants"])
    return Plan(**fields)


class Collusion:
    """The first member that is asked for a round computes the replies of all."""

    def __init__(
        self, plan: Plan, sources: Sequence[Source], seeds: Sequence[int], members: Sequence[int]
    ) -> None:
        self.plan, self.sources, self.seeds, self.first = plan, sources, seeds, members[0]
        self._coalition: Coalition | None = None
        self._replies: dict[int, list[Reply]] = {}

    def conduct(self, index: int) -> Conduct:
        def join(trainer: Trainer) -> Callable[[Order], Reply]:
            def reply(order: Order) -> Reply:
                # Not formed before the first round, when the member has the master's fixed state.
                coalition = self._coalition = self._coalition or self._form(trainer)
                if order.number not in self._replies:
                    self._replies = {order.number: coalition.replies(order)}
                return self._replies[order.number][index - self.first]

            return reply

        return join

    def _form(self, member: Trainer) -> Coalition:
        brief = member.brief
        everyone = [
            Trainer(brief, make_problem(brief, source, index), seed)
            for index, (source, seed) in enumerate(zip(self.sources, self.seeds, strict=True))
        ]
        fixed = member.problem.fixed_state()
        for trainer in everyone:
            trainer.problem.load_fixed_state(fixed)
        return Coalition(self.plan, everyone[self.first :], everyone[: self.first])
