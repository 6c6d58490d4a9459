"""One table, read once and dealt out to all workers, for `run` and `simulate`."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from byzmd.common.arrays import Array, dual_norm
from byzmd.common.errors import InputError
from byzmd.common.job import Job
from byzmd.common.seeds import sub_seed
from byzmd.common.tables.answers import Summaries
from byzmd.common.tables.checks.findings import Finding
from byzmd.common.tables.comparison import Poll, compare
from byzmd.common.tables.names import in_order, key, listing, quote
from byzmd.common.tables.reading.read import read_table
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.rows import Rows, partition
from byzmd.common.tables.rows.encode import encode
from byzmd.common.tables.schema import Extent, Schema
from byzmd.common.tables.schema.constraints import parse_constraints
from byzmd.common.tables.schema.declared import fit_schema, read_declared
from byzmd.common.tables.schema.infer import infer
from byzmd.common.tables.summary import summarize


@dataclass(frozen=True)
class Dealt:
    schema: Schema
    train: list[Rows]
    """By worker. Under `shared` every entry is the same object, and likewise in `held`."""
    held: list[Rows]
    test: Rows
    """The rows of --test-data, else all held-out rows, else the training rows."""
    findings: tuple[Finding, ...] = ()


def deal(job: Job, schema: Schema | None = None) -> Dealt:
    """Deal `job.data`, under an earlier run's `schema` if one is given."""
    if job.data is None:
        raise InputError(f"{job.problem} needs --data, a CSV, TSV, Excel or Parquet file")
    how, argument = partition.parse_partition(job.partition)
    parse_constraints(job.problem_settings())  # A typing error should not wait for a long read.
    table = read_table(job.data, [job.target or "date"], job.encoding)
    schema = fit_schema(schema, job) if schema else _schema(job, table)
    rows, positions = encode(table, schema, job.problem_settings(), training=True)
    _check_groups(job, table, rows)
    rng = np.random.default_rng(sub_seed(job.seed, "partition"))
    if how == "shared":
        shards = [np.arange(len(rows))]
    elif len(rows) < job.workers:
        raise InputError(f"{job.data}: {len(rows)} rows are too few for {job.workers} workers")
    elif how == "dirichlet":
        shards = partition.dirichlet(_strata(rows, schema), float(argument), job.workers, rng)
    elif how == "column":
        labels = table.labels(argument)
        shards = partition.by_value(
            labels.positions(in_order(labels.names))[positions], job.workers, rng
        )
    else:
        shards = np.array_split(rng.permutation(len(rows)), job.workers)
    findings = _check_sites(job, schema, table, shards, positions) if how == "column" else []
    del table
    train, held = zip(*(partition.hold_out(own, job.holdout, rng) for own in shards), strict=True)
    all_train, all_held = rows[np.concatenate(train)], rows[np.concatenate(held)]
    copies = job.workers // len(shards)
    return Dealt(
        replace(schema, extent=_extent(all_train, schema)),
        _views(all_train, train) * copies,
        _views(all_held, held) * copies,
        test_rows(job, schema) or all_held or all_train,
        tuple(findings),
    )


def test_rows(job: Job, schema: Schema) -> Rows | None:
    """The rows of --test-data, if the job has any."""
    if job.test_data is None:
        return None
    table = read_table(job.test_data, [job.target or "date"], job.encoding)
    return encode(table, schema, job.problem_settings(), training=False)[0]


def _schema(job: Job, table: Table) -> Schema:
    for name in job.ignore:
        table.cells(name)  # A misspelled name would leave the column in.
    declared = read_declared(job)
    if isinstance(declared, Schema):
        return declared
    infer(declared, table)
    return declared.finish(table.source)


def _check_sites(
    job: Job, schema: Schema, table: Table, shards: list[Array], positions: Array
) -> list[Finding]:
    """Compare the shards of a deal by column, as a lone master compares its workers."""
    if schema.target is None:
        return []
    by = partition.parse_partition(job.partition)[1]
    columns = [one for one in (*schema.columns, schema.target) if key(one.name) != key(by)]
    numbers = [column.name for column in columns if not column.categories]
    texts = [column.name for column in columns if column.categories]
    replies, titles = {}, {}
    for site, shard in zip(job.worker_names, shards, strict=True):
        own = table.part(positions[shard])
        summary = summarize(own, job.problem_settings(), numbers, texts, salt="")
        replies[site] = Summaries.model_validate(summary, strict=False)
        titles[site] = f"{site} ({listing(own.labels(by).names)})"
    return compare(Poll(numbers, texts, "", replies), schema, tolerance=0, titles=titles)


def _check_groups(job: Job, table: Table, rows: Rows) -> None:
    for index, limit in enumerate(parse_constraints(job.problem_settings())):
        if limit.column and not rows.groups[:, index].any():
            raise InputError(
                f"--constraint {limit.text}: no row of {table.source} has {quote(limit.value)} in "
                f"column {quote(limit.column)}; it has {listing(table.labels(limit.column).names)}"
            )


def _strata(rows: Rows, schema: Schema) -> Array:
    """What a Dirichlet deal skews: the class, the target's decile, or a tenth of the dates."""
    if schema.classes:
        return rows.target
    ranks = np.argsort(np.argsort(rows.target, kind="stable"))
    return ranks * 10 // len(rows)


def _views(rows: Rows, shards: tuple[Array, ...]) -> list[Rows]:
    return [rows[start:end] for start, end in pairwise(accumulate(map(len, shards), initial=0))]


def _extent(rows: Rows, schema: Schema) -> Extent:
    numbers, heights = rows.records["numbers"], rows.records["heights"]
    lengths = np.hypot(dual_norm(numbers, "l2"), dual_norm(heights, "l2"))
    largest = max(numbers.max(), -numbers.min(), heights.max(initial=0))
    outcome = np.abs(rows.target).max() if schema.target else max(0, -numbers.min())
    return Extent(float(lengths.max()), float(largest), float(outcome))
