"""One table, read once and dealt out to all workers, for `run` and `simulate`."""

import contextlib
from dataclasses import dataclass, replace
from itertools import accumulate, cycle, pairwise

import numpy as np

from byzmd.common import wire
from byzmd.common.arrays import Array, dual_norm
from byzmd.common.errors import InputError
from byzmd.common.job import Job
from byzmd.common.problems import Source
from byzmd.common.seeds import sub_seed
from byzmd.common.tables.checks.findings import Finding
from byzmd.common.tables.local import LocalTable
from byzmd.common.tables.names import in_order, key, label_key, listing, quote
from byzmd.common.tables.reading.read import read_table
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.rows import Rows, partition
from byzmd.common.tables.rows.encode import encode
from byzmd.common.tables.schema import Extent, Schema, survey
from byzmd.common.tables.schema.constraints import parse_constraints
from byzmd.common.tables.schema.declared import fit_schema, read_declared
from byzmd.common.tables.schema.draft import Draft
from byzmd.master.studies.agree import Agreed, agree, test_rows
from byzmd.master.studies.base import Poll, conduct
from byzmd.worker.compute.workload import Workload
from byzmd.worker.site.audit import Unaudited
from byzmd.worker.site.gate import Gate
from byzmd.worker.site.policy import DEALT, Policy
from byzmd.worker.site.site import Site


@dataclass(frozen=True)
class Dealt:
    schema: Schema
    train: list[Rows]
    """By worker. Under `shared` every entry is the same object, and likewise in `held`."""
    held: list[Rows]
    test: Rows
    """The rows of --test-data, else all held-out rows, else the training rows."""
    findings: tuple[Finding, ...] = ()


def deal(job: Job, inherited: Schema | None = None) -> Dealt:
    """Deal `job.data`. Unless a schema is `inherited`, the hands agree on one as sites would."""
    if job.data is None:
        raise InputError(f"--problem {job.problem} needs --data, the table to train on")
    partition.parse_partition(job.partition)
    settings = job.problem_settings()
    parse_constraints(settings)  # A typing error should not wait for a long read.
    table = read_table(job.data, [job.target or "date"], job.encoding)
    rng = np.random.default_rng(sub_seed(job.seed, "partition"))
    known = inherited and Agreed(fit_schema(inherited, job), [])
    if job.problem == "portfolio":  # Its rows are returns, which exist only once it has assets.
        schema, findings = known or _agree(job, table, [np.arange(len(table))])
        rows, positions = encode(table, schema, settings, training=True)
        hands = _hands(job, table, positions, _deciles(rows.target), rng)
    else:
        positions, strata = _with_target(job, table, inherited)
        hands = _hands(job, table, positions, strata, rng)
        schema, findings = known or _agree(job, table, [positions[hand] for hand in hands])
        rows, encoded = encode(table, schema, settings, training=False)
        dealt = (positions[hand] for hand in hands)  # A target can turn out to be a code.
        hands = [np.searchsorted(encoded, own[np.isin(own, encoded)]) for own in dealt]
    _check_groups(job, table, rows)
    del table
    train, held = zip(*(partition.hold_out(own, job.holdout, rng) for own in hands), strict=True)
    if schema.classes:  # A row of a class that the schema lacks can only be got wrong.
        train = tuple(own[rows.target[own] >= 0] for own in train)
    for name in (name for name, own in zip(job.worker_names, train, strict=False) if not len(own)):
        causes = "".join(f"; {finding.text}" for finding in findings if finding.site == name)
        raise InputError(f"{name} has no row of the classes {listing(schema.classes)}{causes}")
    all_train, all_held = rows[np.concatenate(train)], rows[np.concatenate(held)]
    copies = job.workers // len(hands)
    return Dealt(
        replace(schema, extent=_extent(all_train, schema)),
        _views(all_train, train) * copies,
        _views(all_held, held) * copies,
        test_rows(job, schema) or all_held or all_train,
        tuple(findings),
    )


def _with_target(job: Job, table: Table, inherited: Schema | None) -> tuple[Array, Array]:
    """The rows to deal, and what a Dirichlet deal skews: their class, or their target's decile.

    Neither depends on what the sites agree, so a resumed run is dealt as it was.
    """
    target = job.target or ""
    if job.problem == "linear":
        positions = np.flatnonzero(~np.isnan(numbers := table.numbers(target)))
        strata = _deciles(numbers[positions])
    else:
        declared = inherited if job.init and inherited else read_declared(job)
        if isinstance(declared, Draft):
            column = declared.target and declared.target.declared
        else:
            column = declared.target
        # An earlier release took "." or -99 for a class, and its runs go on with those rows.
        found = [*survey.classes(table, target, least=1), *(inherited.classes if inherited else ())]
        names = (column and column.categories) or in_order(set(map(label_key, found)))
        classes = table.labels(target).positions(names)
        strata = classes[positions := np.flatnonzero(classes >= 0)]
    if not len(positions):
        raise InputError(
            f"{table.source}: no row has a value in column {quote(target)} to train on"
        )
    return positions, strata


def _deciles(values: Array) -> Array:
    return np.argsort(np.argsort(values, kind="stable")) * 10 // max(len(values), 1)


def _hands(
    job: Job, table: Table, positions: Array, strata: Array, rng: np.random.Generator
) -> list[Array]:
    """Each worker's places among the `positions`; under `shared`, one hand for all."""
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


def _agree(job: Job, table: Table, hands: list[Array]) -> Agreed:
    """As a lone master would, but with no noise for privacy: this process has read every row."""
    job = job.model_copy(update={"epsilon": None})
    for name in job.ignore:
        table.cells(name)  # A misspelled name would leave the column in.
    how, by = partition.parse_partition(job.partition)
    whole = LocalTable(table, settings := job.problem_settings())
    for name in (name for name, kind in whole.kinds.items() if kind == "number"):
        with contextlib.suppress(InputError):  # Read once; a fault shows if the column is used.
            table.numbers(name)
    # The values of a column stand for real sites. Other hands are parts of one owner's table.
    parts = [table.part(np.sort(hand)) for hand in hands]
    tables = [LocalTable(part, settings, None if how == "column" else whole) for part in parts]
    site = Site(Unaudited(), Policy() if how == "column" else DEALT)
    gates = [Gate(site, Workload(Source(), table=one)) for one in tables]
    for gate in gates:
        gate.take_job(wire.encode_setup(job.brief(None)))

    def put(poll: Poll) -> dict[str, str]:
        replies = [gate.answer(poll.query)[0].facts for gate in gates]
        return dict(zip(job.worker_names, cycle(replies)))

    schema, findings = conduct(agree(job, table.source), put)
    if how == "column":
        titles = {n: listing(p.labels(by).names) for n, p in zip(job.worker_names, cycle(parts))}
        findings = [
            replace(one, text=one.text.replace(":", f" ({titles[one.site]}):", 1))
            if one.site
            else one
            for one in findings
            if not (one.site and key(one.column) == key(by))
        ]
    else:  # What several hands find in one owner's table is said once.
        said = {
            (one.column, one.text.partition(":")[2] if one.site else one.text): one
            for one in findings
        }
        findings = [
            Finding(None, column, f"{table.source}:{text}") if one.site else one
            for (column, text), one in said.items()
        ]
    return Agreed(schema, findings)


def _check_groups(job: Job, table: Table, rows: Rows) -> None:
    for index, limit in enumerate(parse_constraints(job.problem_settings())):
        if limit.column and not rows.groups[:, index].any():
            raise InputError(
                f"--constraint {limit.text}: no row of {table.source} has {quote(limit.value)} in "
                f"column {quote(limit.column)}; it has {listing(table.labels(limit.column).names)}"
            )


def _views(rows: Rows, shards: tuple[Array, ...]) -> list[Rows]:
    return [rows[start:end] for start, end in pairwise(accumulate(map(len, shards), initial=0))]


def _extent(rows: Rows, schema: Schema) -> Extent:
    numbers, heights = rows.records["numbers"], rows.records["heights"]
    lengths = np.hypot(dual_norm(numbers, "l2"), dual_norm(heights, "l2"))
    largest = max(numbers.max(), -numbers.min(), heights.max(initial=0))
    outcome = np.abs(rows.target).max() if schema.target else max(0, -numbers.min())
    return Extent(float(lengths.max()), float(largest), float(outcome))
