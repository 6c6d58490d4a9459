"""A whole job in one process, with no network: the same core, workers and attacks as `run`."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from byzmd.common.arrays import Array, State
from byzmd.common.defenses import ORACLE, make_defense
from byzmd.common.defenses.base import Defense, Round, Setting, Verdict
from byzmd.common.errors import RunError
from byzmd.common.job import Job
from byzmd.common.problems import make_problem
from byzmd.common.seeds import sub_seed
from byzmd.deploy.shards import Shards, attack_plan, attack_probe, deal_shards
from byzmd.master.core.core import check_divergence
from byzmd.master.core.roster import Roster
from byzmd.master.record.events import Journal
from byzmd.master.record.folder import open_folder
from byzmd.master.training import Training
from byzmd.worker.attacks import faults
from byzmd.worker.attacks.coalition import Coalition
from byzmd.worker.trainer import Order, Trainer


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
    def __init__(self, job: Job, shards: Shards, journal: Journal) -> None:
        self.job, brief, names = job, shards.brief, job.worker_names
        self.honest = job.workers - job.byzantine
        problem = make_problem(brief, shards.metrics, None)
        self.training = Training(
            job, problem, brief.schema, journal, self._defend, attack_probe(job, shards)
        )
        self.trainers = [
            Trainer(brief, make_problem(brief, source, index), sub_seed(job.seed, names[index]))
            for index, source in enumerate(shards.workers)
        ]
        for trainer in self.trainers:
            trainer.problem.load_fixed_state(self.training.fixed)
        self.plan = attack_plan(job, self.training.guarantee.constants)
        self.coalitions: list[Coalition] = []
        if self.plan and job.byzantine and job.defense_name != ORACLE:
            honest, attackers = self.trainers[: self.honest], self.trainers[self.honest :]
            groups = [attackers] if self.plan.attack.colludes else [[one] for one in attackers]
            self.coalitions = [Coalition(self.plan, group, honest) for group in groups]
        self.roster = Roster(job.seats)
        for name, trainer in zip(names, self.trainers, strict=True):
            self.roster.seat(name, 0 if job.partition == "shared" else self._claim(name, trainer))
        self.seating = self.roster.seating(brief)

    def _claim(self, name: str, trainer: Trainer) -> int:
        attacks = self.plan and name in self.job.worker_names[self.honest :]
        return (self.plan and attacks and self.plan.attack.claimed_rows) or trainer.rows

    def _defend(self, spec: str, setting: Setting) -> Defense:
        return Oracle(self.honest) if spec == ORACLE else make_defense(spec, setting)

    def run(self) -> dict[str, Any]:
        training, core, seating = self.training, self.training.core, self.seating
        training.begin(seating)
        while not training.finished:
            self._gather()
            training.advance(seating)
            if training.evaluation_due:
                with training.evaluating.doing():
                    self._measure(core.weights)
                    training.evaluate(seating)
            training.record(seating)
            if training.saving.due or training.finished:
                training.save(self.roster.stored())
        model = core.model()
        self._measure(model)
        return training.finish(model, seating, test=True)

    def _order(self, number: int, weights: Array) -> Order:
        core = self.training.core
        return Order(number, weights.copy(), core.rule.size(number), tuple(core.dual.multipliers))

    def _gather(self) -> None:
        reports, core = self.training.reports, self.training.core
        order = self._order(core.done + 1, core.weights)
        reports.open(self.job.workers)
        for seat, trainer in enumerate(self.trainers[: self.honest]):
            reports.rows[seat], reports.values[seat] = trainer.reply(order)
        seat = self.honest
        for coalition in self.coalitions:
            for reply in coalition.replies(order, reports.rows[: self.honest].copy):
                reports.rows[seat], reports.values[seat] = reply
                seat += 1
        effect = "none"
        if self.plan and order.number >= self.plan.first_round:
            effect = faults.effect(self.plan.attack.fault, order.number)
        reports.late[self.honest : seat] = effect == "late"
        reports.invalid[self.honest : seat] = effect == "invalid"
        for reported in range(seat if effect == "none" else self.honest):
            reports.admit(reported)
        check_divergence(reports, self.seating, order.number)
        valid, quorum = np.count_nonzero(reports.present), self.job.quorum_of(self.job.workers)
        if valid < quorum and self.job.defense_name != ORACLE:
            raise RunError(
                f"round {order.number}: only {valid} workers sent a valid report, "
                f"and a round needs {quorum} (--quorum)"
            )

    def _measure(self, weights: Array) -> None:
        evaluation, order = self.training.evaluation, self._order(self.training.core.done, weights)
        evaluation.measured.open(self.job.workers)
        for seat, trainer in enumerate(self.trainers):
            evaluation.measured.rows[seat], metrics = trainer.measure(order)
            evaluation.report(seat, metrics)
            evaluation.measured.admit(seat)
