"""From a table to numbers, under a schema."""

import logging
from collections.abc import Iterator

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.brief import ProblemSettings
from byzmd.common.errors import InputError
from byzmd.common.tables.checks.symptoms import CODES, FEW
from byzmd.common.tables.names import listing, quote
from byzmd.common.tables.reading.returns import returns
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Column, Schema
from byzmd.common.tables.schema.constraints import parse_constraints

log = logging.getLogger("byzmd")

_BLOCK = 4096
"""Rows written at a time: filling a column of all records at once would miss the cache."""
_ODD, _FAR = 4, 20
"""In scales from the center. At most a 16th of the training rows lie beyond the one, and a 400th
beyond the other."""


class NoUsableRows(InputError):
    """No row has a target that can be trained on."""


def encode_features(table: Table, schema: Schema, groups: int = 0, times: int = 0) -> Rows:
    """Every row's features. An empty cell counts as the center, or as none of the categories."""
    absent = [column.name for column in schema.columns if column.name not in table]
    if len(absent) > 1:
        raise InputError(
            f"{table.source}: no columns {listing(absent)}",
            f"its table has no columns {listing(absent)}",
        )
    numbers, texts = schema.numbers, schema.texts
    rows = Rows.blank(len(table), len(numbers) + 1, len(texts), groups, times)
    _fill_numbers(rows.records["numbers"], table, numbers)
    first = len(numbers)
    for index, column in enumerate(texts):
        positions = _positions(table, column)
        rows.records["codes"][:, index] = np.where(positions < 0, -1, first + positions)
        rows.records["heights"][:, index] = column.height * (positions >= 0)
        first += len(column.categories or ())
    return rows


def encode(table: Table, schema: Schema, settings: ProblemSettings) -> tuple[Rows, Array]:
    """The rows that have a target, and their positions in the table.

    A row of a class that the schema lacks cannot be trained on, but it can be got wrong.
    """
    if schema.target is None:
        values, positions = returns(table, [asset.name for asset in schema.columns], schema.quotes)
        rows = Rows.blank(len(values), schema.width, 0, 0)
        rows.records["numbers"] = values
        return rows, positions
    target, usable = encode_target(table, schema.target, training=False)
    constraints = parse_constraints(settings)
    rows = encode_features(table, schema, len(constraints), 1 if settings.time else 0)
    rows.target[:] = target
    if settings.time:
        rows.records["times"][:, 0] = times = table.numbers(settings.time)
        if (times < 0).any():
            raise table.fault(settings.time, int(np.argmax(times < 0)), "is a time below 0")
        if lacking := np.sum(usable & np.isnan(times)):
            log.warning("%s: rows with no time are left out: %d", table.source, lacking)
        usable &= ~np.isnan(times)
    for index, limit in enumerate(constraints):
        labels = table.labels(limit.column) if limit.column else None
        rows.groups[:, index] = not labels or labels.positions((limit.value,), strictly=True) == 0
    positions = np.flatnonzero(usable)
    return (rows if usable.all() else rows[positions]), positions


def unknown_labels(table: Table, column: Column) -> tuple[list[str], Array]:
    """The values of a text column that the schema lacks, and the rows that hold them."""
    labels = table.labels(column.name)
    rows = np.flatnonzero((_positions(table, column) < 0) & (labels.codes >= 0))
    return [labels.names[code] for code in np.unique(labels.codes[rows])], rows


def doubts(table: Table, schema: Schema, strictly: bool = False) -> Iterator[str]:
    """What a user should know before trusting a model with these rows.

    `strictly` is for a trained model, to which a column in other units is an error.
    """
    for column in schema.texts:
        names, rows = unknown_labels(table, column)
        if names:
            yield (
                f"{table.source}, {table.place(rows[0])}, column {quote(column.name)}: unseen "
                f"categories ({listing(names)}) count as empty cells; rows affected: {len(rows):,}"
            )
    empty = np.ones(len(table), bool)
    for column in schema.columns:
        if column.categories:
            gaps = (table.labels(column.name).codes < 0) & (_positions(table, column) < 0)
        else:
            gaps = np.isnan(_numbers(table, column))
            yield from _strangers(table, column, strictly)
        if gaps.all() and len(table) >= FEW:
            yield f"{table.source}: column {quote(column.name)} is empty in every row"
        empty &= gaps
    if empty.any():
        yield (
            f"{table.source}, {table.place(int(empty.argmax()))}: no value in any of the model's "
            f"columns; rows affected: {empty.sum():,}"
        )


def _strangers(table: Table, column: Column, strictly: bool) -> Iterator[str]:
    """Values unlike those trained on. Where most are far beyond them, no prediction is of use."""
    values = _numbers(table, column)
    rows = np.flatnonzero(~np.isnan(values))
    if not len(rows) or not column.scale:
        return
    values, center = values[rows], abs(column.center)
    distances = np.abs(values - column.center) / column.scale
    is_rare = strictly & ((distances > _FAR) | np.isin(values, [code for code in CODES if code]))
    is_odd = (distances > _ODD) & (is_rare | (np.median(distances) > _ODD))
    # 0.45 for 45 may be only a few deviations out.
    is_odd |= center > column.scale and 0 < np.abs(values).max() < center / _FAR
    if is_odd.any():
        fault = table.fault(
            column.name,
            rows[is_odd.argmax()],
            f"is far from what the model was trained on (mean {column.center:.4g}, spread "
            f"{column.scale:.4g}); check the units, a % sign, and codes for missing values",
        )
        if strictly and len(rows) > 1 and np.median(distances) > 2 * _FAR:
            raise fault
        yield f"{fault}; rows affected: {is_odd.sum():,}"


def _numbers(table: Table, column: Column) -> Array:
    return table.numbers(column.name, column.missing, typical=column.center)


def _positions(table: Table, column: Column) -> Array:
    return table.labels(column.name).positions(column.categories or ())


def _fill_numbers(matrix: Array, table: Table, columns: list[Column]) -> None:
    matrix[:, -1] = 1
    if not columns:
        return
    values = [_numbers(table, column) for column in columns]
    centers = np.array([[column.center] for column in columns])
    scales = np.array([[column.scale or np.inf] for column in columns])
    for start in range(0, len(matrix), _BLOCK):
        block = (np.stack([cells[start : start + _BLOCK] for cells in values]) - centers) / scales
        block[np.isnan(block)] = 0
        matrix[start : start + _BLOCK, :-1] = block.T


def encode_target(table: Table, column: Column, training: bool) -> tuple[Array, Array]:
    """Every row's target, and whether the row can be used."""
    if column.categories is None:
        target = (_numbers(table, column) - column.center) / column.scale
        usable = ~np.isnan(target)
    else:
        target = _positions(table, column)
        usable = (table.labels(column.name).codes >= 0) | (target >= 0)
    if not usable.any():
        empty = f"column {quote(column.name)} is empty"
        raise NoUsableRows(f"{table.source}: {empty}", f"its {empty}")
    if not usable.all():
        log.warning(
            "%s: rows with no %s are left out: %d, the first at %s",
            table.source, quote(column.name), np.sum(~usable), table.place(int(usable.argmin())),
        )  # fmt: skip
    if column.categories is not None:
        names, rows = unknown_labels(table, column)
        if len(rows) == usable.sum():
            complaint = f"is none of the classes {listing(column.categories)}, nor is any other row"
            unknown = f"none of its rows has one of the classes {listing(column.categories)}"
            raise NoUsableRows(str(table.fault(column.name, rows[0], complaint)), unknown)
        if names:
            log.warning(
                "%s: rows of a class that the schema lacks (%s) %s: %d, the first at %s; "
                "declare the classes with --schema",
                table.source, listing(names), "are left out" if training else "count as wrong",
                len(rows), table.place(rows[0]),
            )  # fmt: skip
        usable[rows] = not training
    return target, usable
