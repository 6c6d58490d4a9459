"""Colluding attackers, who know every honest worker's gradient."""

from collections.abc import Callable, Sequence
from typing import Any

from byzmd.common.arrays import Array
from byzmd.common.problems import Source, make_problem
from byzmd.common.queries.gradient import Gradient, Reply
from byzmd.common.theory import Constants
from byzmd.worker.attacks import make_attack
from byzmd.worker.attacks.coalition import Coalition, Plan
from byzmd.worker.compute.trainer import Trainer
from byzmd.worker.compute.workload import Conduct


def read_plan(fields: dict[str, Any]) -> Plan:
    """A plan from plain values, with the attack as its text."""
    fields = fields | {"attack": make_attack(fields["attack"])}
    if fields.get("constants"):
        fields["constants"] = Constants(**fields["constants"])
    return Plan(**fields)


class Collusion:
    """The first member that is asked for a round computes the replies of all.

    Given one member, `everyone` makes all the trainers, of whom the `first` are honest. `known`
    spares computing those ones' gradients again.
    """

    def __init__(
        self,
        plan: Plan,
        everyone: Callable[[Trainer], list[Trainer]],
        first: int,
        known: Callable[[], Array] | None = None,
    ) -> None:
        self._plan, self._everyone, self._first, self._known = plan, everyone, first, known
        self._coalition: Coalition | None = None
        self._replies: dict[int, list[Reply]] = {}

    def conduct(self, index: int) -> Conduct:
        return lambda member: lambda order: self._round(member, order)[index - self._first]

    def _round(self, member: Trainer, order: Gradient) -> list[Reply]:
        # Not formed before the first round, when the member has the master's fixed state.
        if self._coalition is None:
            everyone = self._everyone(member)
            self._coalition = Coalition(
                self._plan, everyone[self._first :], everyone[: self._first]
            )
        if order.number not in self._replies:
            self._replies = {order.number: self._coalition.replies(order, self._known)}
        return self._replies[order.number]


def copies(sources: Sequence[Source], seeds: Sequence[int], member: Trainer) -> list[Trainer]:
    """Every worker's trainer, made again in a colluder's process."""
    brief, fixed = member.brief, member.problem.fixed_state()
    everyone = [
        Trainer(brief, make_problem(brief, source, index), seed)
        for index, (source, seed) in enumerate(zip(sources, seeds, strict=True))
    ]
    for trainer in everyone:
        trainer.problem.load_fixed_state(fixed)
    return everyone
