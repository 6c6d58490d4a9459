"""Dealing a job's data out to workers on this machine, alike for `run` and `simulate`."""

from dataclasses import dataclass

from byzmd.common.brief import Brief
from byzmd.common.errors import InputError
from byzmd.common.job import Job
from byzmd.common.problems import Probe, Source
from byzmd.common.theory import Constants
from byzmd.master.record.folder import RunFolder
from byzmd.master.start import inherited_schema
from byzmd.worker.attacks import make_attack
from byzmd.worker.attacks.coalition import Plan


@dataclass(frozen=True)
class Shards:
    brief: Brief
    workers: list[Source]
    metrics: Source


def deal_shards(job: Job, folder: RunFolder | None) -> Shards:
    inherited = inherited_schema(job, folder)
    if not job.is_table:
        if job.data is not None and not job.data.exists():
            raise InputError(f"--data {job.data}: no such file or folder")
        own = Source(job.code, job.data)
        metrics = Source(job.code, job.test_data or job.data)
        return Shards(job.brief(None), [own] * job.workers, metrics)

    from byzmd.common.tables.deal import deal
    from byzmd.common.tables.schema import Schema

    if job.data is None:
        raise InputError(f"--problem {job.problem} needs --data, the table to train on")
    dealt = deal(job, None if inherited is None else Schema.from_json(inherited))
    shards = [Source(train=t, held=h) for t, h in zip(dealt.train, dealt.held, strict=True)]
    return Shards(job.brief(dealt.schema.to_json()), shards, Source(held=dealt.test))


def attack_probe(job: Job, shards: Shards) -> Probe | None:
    """The metrics of the attack's own success, if it has any."""
    probe = make_attack(job.attack).probe if job.attack else None
    return probe(shards.brief, shards.metrics) if probe else None


def attack_plan(job: Job, constants: Constants | None) -> Plan | None:
    """What the job's attackers do, and what they know of the master."""
    if job.attack is None:
        return None
    shared = job.partition == "shared"
    attack = make_attack(job.attack)
    return Plan(attack, job.attack_from, job.defense, job.tolerate, constants, shared)
