"""One table, read once and dealt out to all workers, for `run` and `simulate`."""

from dataclasses import replace

import numpy as np

from byzmd.common import Array, InputError, Record, Rng, dual_norm, sub_seed, wire
from byzmd.common.job import Job
from byzmd.common.problems import Source
from byzmd.common.tables.checks.findings import Finding
from byzmd.common.tables.local import LocalTable
from byzmd.common.tables.names import in_order, key, listing, quote
from byzmd.common.tables.reading.numerals import is_missing
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.rows import Rows, partition
from byzmd.common.tables.rows.encode import encode
from byzmd.common.tables.schema import Extent, Schema
from byzmd.common.tables.schema.constraints import parse_constraints
from byzmd.common.tables.schema.declared import fit_schema
from byzmd.common.weighting import EQUAL
from byzmd.master.record.events import EventLog
from byzmd.master.studies.agree import Agreement, job_rows, job_table
from byzmd.master.studies.base import Poll, Study, T, conduct
from byzmd.master.studies.start import Supplies
from byzmd.master.studies.survey import survey
from byzmd.worker.compute.workload import Workload
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.gate import Gate
from byzmd.worker.site.policy import DEALT, Policy
from byzmd.worker.site.site import Site


def deal(job: Job, inherited: str | None = None) -> Supplies:
    """Deal `job.data`. Unless a schema is `inherited`, one is agreed on as with sites."""
    parse_constraints(settings := job.problem_settings())
    table = _read(job)
    stored = inherited and fit_schema(Schema.from_json(inherited), job)
    schema, findings = (stored, []) if stored else _agree(job, table)
    rows, positions = encode(table, schema, settings)
    strays = rows.records[is_stray := (rows.target < 0) & bool(schema.classes)]
    if lost := len(strays):  # Of a class that the schema lacks. They can only be got wrong.
        rows, positions = Rows(rows.records[~is_stray]), positions[~is_stray]
    _check_groups(job, table, rows)
    rng = np.random.default_rng(sub_seed(job.seed, "partition"))
    hands = _hands(job, table, positions, rows.target if schema.classes else _deciles(rows), rng)
    del table
    train, held = zip(*(partition.hold_out(own, job.holdout, rng) for own in hands), strict=True)
    tested = np.append(rows[np.concatenate(held)].records, strays[: round(job.holdout * lost)])
    test = job_rows(job, schema, job.test_data)
    if not test and not job.time:  # Under cox the rows of two sites have no common baseline.
        test = Rows(tested) or rows[np.concatenate(train)]
    schema = replace(schema, extent=_extent(rows[np.concatenate(train)], schema))
    shards = [Source(train=rows[t], held=rows[h]) for t, h in zip(train, held, strict=True)]
    shards *= job.workers // len(hands)  # Under `shared` all workers have the one hand.
    pairs = zip(job.worker_names, shards, strict=True)
    own = {name: shard.held for name, shard in pairs if shard.held and not job.test_data}
    brief = job.brief(schema.to_json())
    return Supplies(brief, Source(held=test), findings, held=own, workers=shards)


def deal_rows(job: Job) -> tuple[Table, list[list[int]]]:
    """The table and each worker's rows in it, for a study that trains nothing."""
    table, rng = _read(job), np.random.default_rng(sub_seed(job.seed, "partition"))
    rows = np.arange(len(table))
    hands = _hands(job, table, rows, table.labels(job.target).codes if job.target else rows, rng)
    if len(hands) < job.workers:
        raise InputError(f"--study {job.study} would count shared rows again at every worker")
    return table, [hand.tolist() for hand in hands]


def survey_here(job: Job, journal: EventLog) -> Record:
    table, hands = deal_rows(job)
    tables = dict(zip(job.worker_names, map(table.part, hands), strict=True))
    return _converse(job, survey(job, journal), tables, Policy())


def _read(job: Job) -> Table:
    if job.data is None:
        raise InputError(f"{job.problem} needs --data, the table to deal out to the workers")
    partition.parse_partition(job.partition)  # A typing error should not wait for a long read.
    table = job_table(job, job.data)
    for name in job.ignore:
        table.cells(name)  # A misspelled name would leave the column in.
    return table


def _deciles(rows: Rows) -> Array:
    return np.argsort(np.argsort(rows.target, kind="stable")) * 10 // len(rows)


def _hands(job: Job, table: Table, positions: Array, strata: Array, rng: Rng) -> list[Array]:
    """Each worker's places among the `positions`; a Dirichlet deal skews the `strata`."""
    (how, argument), count = partition.parse_partition(job.partition), len(positions)
    if how == "shared":
        return [np.arange(count)]
    if count < job.workers:
        raise InputError(f"{job.data}: {count} rows are too few for {job.workers} workers")
    if how == "dirichlet":
        return partition.dirichlet(strata, float(argument), job.workers, rng)
    if how == "column":
        labels = table.labels(argument)
        values = labels.positions(in_order(labels.names))[positions]
        return partition.by_value(values, job.workers, rng)
    return np.array_split(rng.permutation(count), job.workers)


def _agree(job: Job, table: Table) -> tuple[Schema, list[Finding]]:
    """As a lone master would. The values of a column stand for sites; else the table is one."""
    job = job.model_copy(update={"epsilon": None})  # This process has read every row.
    how, by = partition.parse_partition(job.partition)
    if how != "column" or job.target is None:
        alone = job.model_copy(update={"workers": 1, "weighting": EQUAL})
        agreement = Agreement(alone, job.data)
        schema = _converse(alone, agreement.study(), {str(table.source): table}, DEALT)
        return schema, [replace(one, site=None) for one in agreement.findings]
    rows = np.flatnonzero(~is_missing(table.text(job.target)))
    hands = _hands(job, table, rows, rows, np.random.default_rng(sub_seed(job.seed, "partition")))
    parts = dict(zip(job.worker_names, (table.part(rows[own]) for own in hands), strict=True))
    agreement = Agreement(job, job.data)
    schema, found = _converse(job, agreement.study(), parts, Policy()), agreement.findings
    findings = [one for one in found if not one.site]
    for name, part in parts.items():
        title = f"{name} ({listing(part.labels(by).names)})"
        own = [one for one in found if one.site == name and key(one.column) != key(by)]
        findings += (own := [replace(one, text=one.text.replace(name, title, 1)) for one in own])
        if schema.classes and part.labels(job.target).positions(schema.classes).max() < 0:
            causes = "".join(f"; {one.text}" for one in own)
            raise InputError(f"{name} has no row of the classes {listing(schema.classes)}{causes}")
    return schema, findings


def _converse(job: Job, study: Study[T], tables: dict[str, Table], policy: Policy) -> T:
    site, gates = Site(Audit(), policy), {}
    for name, table in tables.items():
        local = LocalTable(table, job.problem_settings())
        gates[name] = Gate(site, Workload(Source(), table=local))
        gates[name].take_job(wire.encode_setup(job.brief(None)))

    def put(poll: Poll) -> dict[str, str]:
        return {name: gate.answer(poll.query)[0].facts for name, gate in gates.items()}

    return conduct(study, put)


def _check_groups(job: Job, table: Table, rows: Rows) -> None:
    for index, limit in enumerate(parse_constraints(job.problem_settings())):
        if limit.column and not rows.groups[:, index].any():
            raise InputError(
                f"--constraint {limit.text}: no row of {table.source} has {quote(limit.value)} in "
                f"column {quote(limit.column)}; it has {listing(table.labels(limit.column).names)}"
            )


def _extent(rows: Rows, schema: Schema) -> Extent:
    numbers, heights = rows.records["numbers"], rows.records["heights"]
    lengths = np.hypot(dual_norm(numbers, "l2"), dual_norm(heights, "l2"))
    largest = max(numbers.max(), -numbers.min(), heights.max(initial=0))
    outcome = np.abs(rows.target).max() if schema.target else max(0, -numbers.min())
    return Extent(float(lengths.max()), float(largest), float(outcome))
