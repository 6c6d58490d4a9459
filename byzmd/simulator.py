"""A whole job in one process, with no network: the same rounds, workers and attacks as `run`."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from byzmd.common.arrays import Array, State
from byzmd.common.defenses import ORACLE, make_defense
from byzmd.common.defenses.base import Defense, Round, Setting, Verdict
from byzmd.common.errors import RunError
from byzmd.common.job import Job
from byzmd.common.order import Order
from byzmd.common.problems import make_problem
from byzmd.common.seeds import sub_seed
from byzmd.common.signals import Interrupts
from byzmd.common.wire.packing import Feedback, unpack
from byzmd.deploy.shards import Shards, attack_plan, deal_shards, supplies
from byzmd.master.core.reports import Reports
from byzmd.master.core.roster import Claim, Roster
from byzmd.master.core.seating import Seating
from byzmd.master.evaluation import Measures
from byzmd.master.loop import Loop
from byzmd.master.protocol.accounts import Accounts
from byzmd.master.protocol.standing import Standing
from byzmd.master.record.events import Journal
from byzmd.master.record.folder import open_folder
from byzmd.master.training import Training
from byzmd.worker.attacks import faults
from byzmd.worker.attacks.coalition import Coalition
from byzmd.worker.compute.trainer import Trainer

T = TypeVar("T")

SEEDED_NOISE = (
    "simulate draws privacy's samples and noise from the seed, which is recorded: it shows what "
    "--epsilon costs in accuracy, and protects nobody"
)


def simulate(job: Job, shards: Shards | None = None) -> dict[str, Any]:
    """Run `job` and return its result. Jobs that deal alike can share their `shards`."""
    with open_folder(job) as folder, threadpool_limits(1, "blas"):
        return Simulation(job, shards or deal_shards(job, folder), Journal(folder)).run()


class Oracle:
    """The mean of the workers that really are honest: the best that any defense could do."""

    def __init__(self, honest: int) -> None:
        self.honest = honest
        self.state: State = {}

    def aggregate(self, round: Round) -> Verdict:
        attackers = np.arange(len(round.present)) >= self.honest
        weights = None if round.site_weights is None else round.site_weights[: self.honest]
        mean = np.average(round.gradients[: self.honest], axis=0, weights=weights)
        return Verdict(mean.astype(round.gradients.dtype, copy=False), attackers, suspects=0)


class Simulation:
    """The round sequence's `Workers`, as plain calls that never wait."""

    def __init__(self, job: Job, shards: Shards, journal: Journal) -> None:
        self.job, brief, names = job, shards.brief, job.worker_names
        self.honest = job.workers - job.byzantine
        self.accounts, self.interrupts = Accounts(), Interrupts()
        self.training = Training(job, supplies(job, shards), journal, self.accounts, self._defend)
        self.trainers = [
            Trainer(
                brief,
                make_problem(brief, source, index),
                sub_seed(job.seed, names[index]),
                seeded_noise=True,
            )
            for index, source in enumerate(shards.workers)
        ]
        for trainer in self.trainers:
            trainer.problem.load_fixed_state(self.training.fixed)
        self.plan = attack_plan(job, self.training.constants)
        self.coalitions: list[Coalition] = []
        if self.plan and job.byzantine and job.defense_name != ORACLE:
            honest, attackers = self.trainers[: self.honest], self.trainers[self.honest :]
            groups = [attackers] if self.plan.attack.colludes else [[one] for one in attackers]
            self.coalitions = [Coalition(self.plan, group, honest) for group in groups]
        self.feedbacks = [Feedback(job.codec) for _ in names] if job.codec else []
        self.noises = [0.0] * job.workers
        if job.privacy:
            journal.warn("warning", SEEDED_NOISE)
            dim = self.training.weights.size
            self.noises = [one.added_noise(one.planned_release(), dim) for one in self.trainers]
        self.roster: Roster[str] = Roster(job.seats)
        for seat, name in enumerate(names):
            checksum = shards.workers[seat].checksum if job.out else 0
            self.roster.seat(name, Claim(self._claimed_rows(seat), checksum))

    def _claimed_rows(self, seat: int) -> int:
        lie = self.plan.attack.claimed_rows if self.plan and seat >= self.honest else 0
        return 0 if self.job.partition == "shared" else lie or self.trainers[seat].rows

    def _defend(self, spec: str, setting: Setting) -> Defense:
        return Oracle(self.honest) if spec == ORACLE else make_defense(spec, setting)

    def run(self) -> dict[str, Any]:
        """Nothing here suspends, so one `send` runs it all, with no event loop."""
        try:
            with self.interrupts:
                Loop(self.training, self.roster, self).run(test=True).send(None)
        except StopIteration as end:
            result: dict[str, Any] = end.value
        return result

    async def gather(
        self,
        order: Order,
        reports: Reports,
        standing: Standing,
        on_stall: Callable[[], Awaitable[Any]],
    ) -> Seating:
        self.interrupts.release()
        job, order = self.job, replace(order, weights=order.weights.copy())
        reports.open(job.workers)
        values = self._fill(order, reports.rows)
        fault = self.plan.attack.fault if self.plan else None
        acts = self.plan and order.number >= self.plan.first_round
        effect = faults.effect(fault, order.number) if acts else "none"
        sent = order.difference.data.nbytes if order.difference else order.weights.nbytes
        self.accounts.count(up=sent * len(values), down=sent * len(values))
        for seat, own in enumerate(values):
            if self.feedbacks and (seat < self.honest or not fault):
                reports.rows[seat] = unpack(self.feedbacks[seat].pack(reports.rows[seat]))
            if seat < self.honest or effect == "none":
                reports.admit(seat, own, self.noises[seat])
            elif effect == "invalid":
                reports.reject(seat)
        reports.close(job.workers, range(self.honest, len(values)) if effect == "late" else ())
        reports.check_divergence(job.workers, order.number)
        valid, quorum = np.count_nonzero(reports.present), job.quorum_of(job.workers)
        if valid < quorum and job.defense_name != ORACLE:
            raise RunError(
                f"round {order.number}: only {valid} workers sent a valid report, "
                f"and a round needs {quorum} (--quorum)"
            )
        return self.roster.seating()

    def _fill(self, order: Order, rows: Array) -> list[Array]:
        """Write each worker's gradient in its row, and return their constraint values."""
        honest = (trainer.reply(order) for trainer in self.trainers[: self.honest])
        known = rows[: self.honest].copy
        lies = (reply for group in self.coalitions for reply in group.replies(order, known))
        values = []
        for seat, reply in enumerate(chain(honest, lies)):
            rows[seat] = reply.gradient
            values.append(reply.values)
        return values

    async def measure(
        self, order: Order, buffers: Reports, standing: Standing
    ) -> dict[int, Measures]:
        if self.job.privacy:
            self._note_privacy(order.number)
            return {}
        order, measures = replace(order, weights=order.weights.copy()), {}
        buffers.open(self.job.workers)
        for seat, trainer in enumerate(self.trainers):
            buffers.rows[seat], metrics, tally = trainer.measure(order)
            buffers.admit(seat)
            measures[seat] = Measures(metrics, tally)
        return measures

    def _note_privacy(self, rounds: int) -> None:
        from byzmd.common.privacy.accounting import epsilon_of

        assert self.job.privacy is not None
        delta = self.job.privacy.delta
        for name, trainer in zip(self.job.worker_names, self.trainers, strict=True):
            releases = {trainer.planned_release(): rounds * trainer.brief.steps(trainer.rows)}
            self.accounts.note_spent(name, epsilon_of(releases, delta), delta)

    async def compute(self, kind: str, work: Callable[[], T]) -> T:
        """Ctrl-C waits from the start of a step until it is recorded, or it could not be saved."""
        if kind == "advance":
            self.interrupts.hold()
        elif kind == "finish":
            self.interrupts.release()
        return work()

    async def pause(self, seconds: float) -> None:
        self.interrupts.release()
        time.sleep(max(0.0, seconds))
