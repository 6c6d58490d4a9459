"""Attackers at work: turning an `Attack` into the replies that they send."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from byzmd.common import Array, Constants, Record, round_rng
from byzmd.common.defenses.base import Setting
from byzmd.common.geometries import make_geometry
from byzmd.common.problems import Source, make_problem
from byzmd.common.queries.gradient import Gradient, Reply
from byzmd.worker.attacks import make_attack
from byzmd.worker.attacks.base import Attack, Target, View
from byzmd.worker.compute.trainer import NO_VALUES, Trainer
from byzmd.worker.compute.workload import Conduct

ATTACKING = 2
"""The attack's own random stream. The ones after it draw a remote attacker's extra batches."""
GUESSES = 8
"""How many of its own batches a remote attacker takes for the honest workers' gradients."""


@dataclass(frozen=True)
class Plan:
    """An attack, with what its attackers know or guess of the master."""

    attack: Attack
    first_round: int = 1
    defense: str = "auto"
    tolerate: int | None = None
    constants: Constants | None = None
    shared_rows: bool = False

    def alone(self, trainer: Trainer) -> Callable[[Gradient], Reply]:
        """The conduct of an attacker that shares no view with others."""
        coalition = Coalition(self, [trainer])
        return lambda order: coalition.replies(order)[0]


class Coalition:
    """Attackers that share one view of each round; a lone attacker is a coalition of one.

    Under `run` and `simulate` they know the `honest` workers. Others guess their gradients.
    """

    def __init__(self, plan: Plan, members: list[Trainer], honest: Sequence[Trainer] = ()) -> None:
        self.plan, self.members, self.honest = plan, members, honest
        poison = plan.attack.poison or (lambda problem: problem)
        self.liars = [replace(member, problem=poison(member.problem)) for member in members]
        self.state: Record = {}
        self.target: Target | None = None

    def replies(self, order: Gradient, honest: Callable[[], Array] | None = None) -> list[Reply]:
        """A reply for each member. `honest` spares computing the honest gradients again."""
        attack = self.plan.attack
        if order.number < self.plan.first_round:
            return [member.reply(order) for member in self.members]
        is_exact = not isinstance(order, Gradient)
        self.target = self.target or self._target(order.weights.size)
        own = functools.cache(lambda: [liar.reply(order) for liar in self.liars])
        view = View(
            round=order.number,
            rounds=self.members[0].brief.rounds,
            state=self.state,
            weights=order.weights,
            rng=round_rng(self.members[0].seed, order.number, ATTACKING),
            target=self.target,
            compute_honest=honest if honest and not is_exact else lambda: self._honest(order),
            compute_own=lambda: np.stack([reply.gradient for reply in own()]),
            count=len(self.members),
            problem=self.members[0].problem,
        )
        with np.errstate(all="ignore"):
            chosen = attack.gradients(view) if attack.gradients else view.own
            lies = np.asarray(chosen, order.weights.dtype)
        lies = np.broadcast_to(lies, (view.count, order.weights.size))
        if is_exact:
            return [reply._replace(gradient=lie) for reply, lie in zip(own(), lies, strict=True)]
        return [
            Reply(row, own()[i].values + attack.value_shift if order.multipliers else NO_VALUES)
            for i, row in enumerate(lies)
        ]

    def _honest(self, order: Gradient) -> Array:
        if self.honest:
            return np.stack([trainer.reply(order).gradient for trainer in self.honest])
        streams = range(ATTACKING + 1, ATTACKING + 1 + GUESSES)
        return np.stack([self.members[0].reply(order, stream).gradient for stream in streams])

    def _target(self, dim: int) -> Target:
        plan, brief = self.plan, self.members[0].brief
        everyone = [*(self.honest or [self.members[0]] * GUESSES), *self.members]
        overlap = [brief.overlap(0 if plan.shared_rows else one.problem.rows) for one in everyone]
        norm = make_geometry(brief.geometry, dim).norm
        setting = Setting(dim, norm, constants=plan.constants, local_steps=brief.local_steps)
        return Target(plan.defense, setting, plan.tolerate, np.array(overlap))


def read_plan(fields: Record) -> Plan:
    """A plan from plain values, with the attack as its text."""
    fields = fields | {"attack": make_attack(fields["attack"])}
    if fields.get("constants"):
        fields["constants"] = Constants(**fields["constants"])
    return Plan(**fields)


@dataclass
class Collusion:
    """The first member that is asked for a round computes the replies of all.

    Given one member, `everyone` makes all the trainers, of whom the `first` are honest. `known`
    spares computing those ones' gradients again.
    """

    plan: Plan
    everyone: Callable[[Trainer], list[Trainer]]
    first: int
    known: Callable[[], Array] | None = None
    _coalition: Coalition | None = None
    _replies: dict[int, list[Reply]] = field(default_factory=dict)

    def conduct(self, index: int) -> Conduct:
        return lambda member: lambda order: self._round(member, order)[index - self.first]

    def _round(self, member: Trainer, order: Gradient) -> list[Reply]:
        # Not formed before the first round, when the member has the master's fixed state.
        if self._coalition is None:
            everyone = self.everyone(member)
            honest, members = everyone[: self.first], everyone[self.first :]
            self._coalition = Coalition(self.plan, members, honest)
        if order.number not in self._replies:
            self._replies = {order.number: self._coalition.replies(order, self.known)}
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
