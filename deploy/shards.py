"""Dealing a job's data out to workers on this machine, alike for `run`, `simulate` and compose."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import IO

from byzmd.common import Constants, InputError, log
from byzmd.common.job import Job
from byzmd.common.problems import Source
from byzmd.master.record.folder import RunFolder
from byzmd.master.studies.start import Supplies, inherited_schema
from byzmd.worker.attacks import make_attack
from byzmd.worker.attacks.coalition import Plan
from byzmd.worker.launch import Orders


def deal_shards(job: Job, folder: RunFolder | None) -> Supplies:
    if job.is_loop:
        raise InputError("a loop is a script of your own: give byzmd run its --script")
    if job.study != "train":
        from byzmd.deploy.deal import deal_rows

        hands = (Source(data=job.data, encoding=job.encoding, hand=x) for x in deal_rows(job)[1])
        return Supplies(job.brief(None), Source(), workers=list(hands))
    inherited = inherited_schema(job, folder)
    if not job.is_table:
        if job.data is not None and not job.data.exists():
            raise InputError(f"--data {job.data}: no such file or folder")
        own, metrics = (Source(job.code, path or job.data) for path in (None, job.test_data))
        return Supplies(job.brief(None), metrics, workers=[own] * job.workers)

    from byzmd.deploy.deal import deal

    dealt = deal(job, inherited)
    if folder and folder.roster and _has_changed(job, dealt.workers, folder):
        changed = f"the rows of {job.data} have changed since this run began"
        if not job.allow_changed_data:
            raise InputError(
                f"{changed}. Restore the file, or give --allow-changed-data to go on with the new "
                "rows; rows that were trained on may then be among those held out"
            )
        log.warning("%s", changed)
    if job.privacy:
        log.info(
            "this process reads the whole table, so --epsilon covers the gradients alone: not the "
            "columns' scaling and categories, nor the metrics"
        )
    return dealt


def _has_changed(job: Job, shards: Sequence[Source], folder: RunFolder) -> bool:
    """A checkpoint of the first release has no checksums, so only its counts can be compared."""
    seats = folder.roster or []
    if checksums := {seat.get("checksum") for seat in seats} - {None, 0}:
        return not {shard.checksum for shard in shards} <= checksums
    counts = Counter(len(shard.train or ()) for shard in shards)
    return job.partition != "shared" and not counts <= Counter(seat["rows"] for seat in seats)


def supplies(job: Job, shards: Supplies) -> Supplies:
    """What the master gets of the shards, with the metrics of the attack's own success."""
    probe = make_attack(job.attack).probe if job.attack else None
    return replace(shards, probe=probe, workers=[])


def write_orders(names: list[str], sources: Sequence[Source], file: IO[bytes] | None) -> Orders:
    """Orders to run all the `names`, but for the address. Their rows are written to `file`."""
    starts: dict[int, int] = {}
    pairs = [(one.train, one.held) for one in sources if one.train is not None]
    for rows in (rows for pair in pairs for rows in pair):
        if file and rows is not None and id(rows) not in starts:  # Under `shared` all are one.
            starts[id(rows)] = file.tell()
            rows.write(file)
    first, places = sources[0], [[starts[id(rows)] for rows in pair] for pair in pairs]
    data, hands = str(first.data) if first.data else None, [x.hand for x in sources if x.hand]
    indices = list(range(len(names)))
    return Orders("", names, indices, first.code, data, places, hands, first.encoding)


def attack_plan(job: Job, constants: Constants | None) -> Plan | None:
    """What the job's attackers do, and what they know of the master."""
    if job.attack is None:
        return None
    shared = job.partition == "shared"
    attack = make_attack(job.attack)
    return Plan(attack, job.attack_from, job.defense, job.tolerate, constants, shared)
