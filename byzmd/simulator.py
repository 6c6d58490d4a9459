"""A whole job in one process, with no network: the same rounds, workers and attacks as `run`."""

import contextlib
import time
from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import PeerError, Record, RunError, sub_seed, wire
from byzmd.common.brief import Brief
from byzmd.common.defenses import ORACLE
from byzmd.common.job import Job
from byzmd.common.privacy.accounting import epsilon_of
from byzmd.common.privacy.settings import Release
from byzmd.common.problems import Source
from byzmd.common.process import Interrupts
from byzmd.common.queries.base import Query
from byzmd.common.wire.packing import Packed, unpack
from byzmd.deploy.shards import attack_plan, deal_shards, supplies
from byzmd.master.core import Reports, Roster, Seat, Seating
from byzmd.master.holding import HERE
from byzmd.master.protocol.outputs import Accounts
from byzmd.master.record.events import EventLog
from byzmd.master.record.folder import open_folder
from byzmd.master.studies.base import Poll, conduct
from byzmd.master.studies.start import Supplies
from byzmd.master.studies.train import Training
from byzmd.worker.attacks import faults
from byzmd.worker.attacks.coalition import Collusion
from byzmd.worker.compute.workload import Workload
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.budget import Budget
from byzmd.worker.site.gate import Gate
from byzmd.worker.site.policy import DEALT
from byzmd.worker.site.site import Site

SEEDED_NOISE = (
    "simulate draws privacy's samples and noise from the seed, which is recorded: it shows what "
    "--epsilon costs in accuracy, and protects nobody"
)


def simulate(job: Job, shards: Supplies | None = None) -> Record:
    """Run `job` and return its result. Jobs that deal alike can share their `shards`."""
    with open_folder(job) as folder, threadpool_limits(1, "blas"):
        if job.study != "train":
            from byzmd.deploy.deal import survey_here

            return survey_here(job, EventLog(folder))
        return Simulation(job, shards or deal_shards(job, folder), EventLog(folder)).run()


class _PlannedBudget(Budget):
    """What a budget gives and has spent when no round is ever repeated. It needs no ledger."""

    def __init__(self, brief: Brief, rows: int) -> None:
        assert brief.privacy is not None
        self._delta, self._release = brief.privacy.delta, brief.planned_release(rows)
        self._steps, self._round = brief.steps(rows), 0

    def admit(self) -> None:
        pass

    close = admit

    def charge_round(self, number: int) -> Release:
        self._round = number
        return self._release

    def spent(self, whole_site: bool = False) -> float:
        return epsilon_of({self._release: self._round * self._steps}, self._delta)


class _SimulatedSite(Site):
    def budget(self, brief: Brief, rows: int) -> Budget:
        return _PlannedBudget(brief, rows)


class Simulation:
    """Puts a study's queries to the sites' gates, by plain calls."""

    def __init__(self, job: Job, shards: Supplies, journal: EventLog) -> None:
        self._job, self._honest = job, job.workers - job.byzantine
        self._accounts, self._interrupts = Accounts(), Interrupts()
        self._training = Training(job, supplies(job, shards), journal, self._accounts, HERE)
        self._plan = attack_plan(job, self._training.guarantee.constants)
        self._roster = Roster()
        self._sites: list[tuple[Gate, pb.Ready]] = []
        workloads = self._workloads(shards.workers)
        for seat, name in enumerate(job.worker_names):
            packs = not self._fault(seat, job.rounds)
            gate = Gate(_SimulatedSite(Audit(), DEALT), workloads[seat], packs)
            ready = gate.set_up(wire.encode_setup(shards.brief, seat, sub_seed(job.seed, name)))
            gate.load_fixed_state(self._training.terms.fixed)
            self._sites.append((gate, ready))
            rows = 0 if job.partition == "shared" else ready.rows
            self._roster.seat(Seat(name, rows, checksum=ready.rows_checksum))
        if job.privacy:
            journal.warn("warning", SEEDED_NOISE)

    def _workloads(self, sources: list[Source]) -> list[Workload]:
        plan, first = self._plan, self._honest
        workloads = [Workload(source, seeded_noise=True) for source in sources[:first]]
        if plan:
            known, rows = lambda: self._rows[:first].copy(), plan.attack.claimed_rows
            collusion = Collusion(plan, lambda _: [one.trainer for one in workloads], first, known)
            for seat, source in enumerate(sources[first:], first):
                conduct = collusion.conduct(seat) if plan.attack.colludes else plan.alone
                workloads.append(Workload(source, conduct, rows, seeded_noise=True))
        return workloads

    def _fault(self, seat: int, number: int) -> tuple[str, float] | None:
        acts = self._plan and seat >= self._honest and number >= self._plan.first_round
        return self._plan.attack.fault if self._plan and acts else None

    def run(self) -> Record:
        with self._interrupts:
            return conduct(self._training.study(self._roster, test=True), self._put)[1]

    def _put(self, poll: Poll) -> Seating:
        """Ctrl-C waits from one round's replies until the next round, or it could not be saved."""
        job, query, reports = self._job, poll.query, poll.reports
        assert reports is not None
        if query.is_round:
            poll.meanwhile()
            self._interrupts.release()
            if job.pace:
                time.sleep(max(0.0, poll.not_before - time.monotonic()))
        query, self._rows = replace(query, weights=query.weights.copy()), reports.rows
        reports.open(job.workers)
        ignores_attackers = query.is_round and job.defense_name == ORACLE
        for seat in range(self._honest if ignores_attackers else job.workers):
            if query.concerns(self._sites[seat][1]):
                self._ask(seat, query, reports)
        if query.is_round:
            reports.check_divergence(job.workers, query.number)
            valid, quorum = len(reports.facts), job.quorum_of(job.workers)
            if valid < quorum and not ignores_attackers:
                raise RunError(
                    f"round {query.number}: only {valid} workers sent a valid report, "
                    f"and a round needs {quorum} (--quorum)"
                )
            self._interrupts.hold()
        return self._roster.seating()

    def _ask(self, seat: int, query: Query[Any], reports: Reports) -> None:
        report, tensor = self._sites[seat][0].answer(query)
        self._accounts.note_spent(self._job.worker_names[seat], report)
        effect = "none"
        if query.is_round:
            sent = (query.difference.data if query.difference else query.weights).nbytes
            self._accounts.count(up=sent, down=sent)
            effect = faults.effect(self._fault(seat, query.number), query.number)
        if tensor.size:
            reports.rows[seat] = unpack(tensor) if isinstance(tensor, Packed) else tensor
        if effect == "none":
            with contextlib.suppress(PeerError):
                reports.admit(seat, query, report.facts)
        elif effect == "invalid":
            reports.reject(seat)
        elif effect == "late":
            reports.close(self._job.workers, [seat])
