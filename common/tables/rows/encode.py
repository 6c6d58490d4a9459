"""From a table to numbers, under a schema."""

from collections.abc import Iterator

import numpy as np

from byzmd.common import Array, InputError, log
from byzmd.common.brief import ProblemSettings
from byzmd.common.tables.names import listing, quote
from byzmd.common.tables.reading.returns import returns
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Column, Schema
from byzmd.common.tables.schema.constraints import parse_constraints
from byzmd.common.tables.schema.survey import CODES, FEW

_ODD, _FAR = 4, 20
"""In scales from the center. At most a 16th of the training rows lie beyond the one, and a 400th
beyond the other."""


def encode_features(table: Table, schema: Schema, groups: int = 0, times: int = 0) -> Rows:
    """Every row's features. An empty cell counts as the center, or as none of the categories."""
    if len(absent := [column.name for column in schema.columns if column.name not in table]) > 1:
        fault = f"no columns {listing(absent)}"
        raise InputError(f"{table.source}: {fault}", f"its table has {fault}")
    first = len(schema.numbers)
    rows = Rows.blank(len(table), first + 1, len(schema.texts), groups, times)
    rows.records["numbers"][:, -1] = 1
    for index, column in enumerate(schema.numbers):
        scaled = (_numbers(table, column) - column.center) / (column.scale or np.inf)
        rows.records["numbers"][:, index] = np.where(np.isnan(scaled), 0, scaled)
    for index, column in enumerate(schema.texts):
        positions = _positions(table, column)
        rows.records["codes"][:, index] = np.where(positions < 0, -1, first + positions)
        rows.records["heights"][:, index] = column.height * (positions >= 0)
        first += len(column.categories or ())
    return rows


def encode(table: Table, schema: Schema, settings: ProblemSettings) -> tuple[Rows, Array]:
    """The rows that have a target, and their positions in the table."""
    if schema.target is None:
        values, positions = returns(table, [asset.name for asset in schema.columns], schema.quotes)
        rows = Rows.blank(len(values), schema.width, 0, 0)
        rows.records["numbers"] = values
        return rows, positions
    target, usable = encode_target(table, schema.target)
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


def encode_target(table: Table, column: Column) -> tuple[Array, Array]:
    """Every row's target, and whether it has one. A class that the schema lacks is -1."""
    if column.categories:
        target = _positions(table, column)
        usable = (table.labels(column.name).codes >= 0) | (target >= 0)
        _check_classes(table, column, usable.sum())
    else:
        target = (_numbers(table, column) - column.center) / column.scale
        usable = ~np.isnan(target)
    name = quote(column.name)
    if not usable.any():
        raise InputError(f"{table.source}: column {name} is empty", f"its column {name} is empty")
    if len(lost := np.flatnonzero(~usable)):
        which = f"{len(lost)}, the first at {table.place(lost[0])}"
        log.warning("%s: rows with no %s are left out: %s", table.source, name, which)
    return target, usable


def _check_classes(table: Table, column: Column, filled: int) -> None:
    (unknown, rows), classes = _unknown(table, column), listing(column.categories or ())
    if unknown and len(rows) == filled:
        complaint = f"is none of the classes {classes}, nor is any other row"
        fault = table.fault(column.name, rows[0], complaint)
        raise InputError(str(fault), f"none of its rows has one of the classes {classes}")
    if unknown:
        log.warning(
            "%s: rows of a class that the schema lacks (%s) count as wrong, and are not trained "
            "on: %d, the first at %s; declare the classes with --schema",
            table.source, unknown, len(rows), table.place(rows[0]),
        )  # fmt: skip


def _unknown(table: Table, column: Column) -> tuple[str, Array]:
    """A list of the values of a text column that the schema lacks, and the rows that hold them."""
    labels = table.labels(column.name)
    rows = np.flatnonzero((_positions(table, column) < 0) & (labels.codes >= 0))
    return listing(labels.names[code] for code in np.unique(labels.codes[rows])), rows


def doubts(table: Table, schema: Schema, strictly: bool = False) -> Iterator[str]:
    """What a user should know before trusting a model with these rows.

    `strictly` is for a trained model, to which a column in other units is an error.
    """
    empty = np.ones(len(table), bool)
    for column in schema.columns:
        if column.categories:
            gaps = (table.labels(column.name).codes < 0) & (_positions(table, column) < 0)
            unseen, rows = _unknown(table, column)
            if unseen:
                where = f"{table.source}, {table.place(rows[0])}, column {quote(column.name)}"
                what = f"unseen categories ({unseen}) count as empty cells"
                yield f"{where}: {what}; rows affected: {len(rows):,}"
        else:
            gaps = np.isnan(_numbers(table, column))
            yield from _strangers(table, column, strictly)
        if gaps.all() and len(table) >= FEW:
            yield f"{table.source}: column {quote(column.name)} is empty in every row"
        empty &= gaps
    if empty.any():
        where = f"{table.source}, {table.place(int(empty.argmax()))}"
        yield f"{where}: no value in any of the model's columns; rows affected: {empty.sum():,}"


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
        usual = f"mean {column.center:.4g}, spread {column.scale:.4g}"
        advice = "check the units, a % sign, and codes for missing values"
        complaint = f"is far from what the model was trained on ({usual}); {advice}"
        fault = table.fault(column.name, rows[is_odd.argmax()], complaint)
        if strictly and len(rows) > 1 and np.median(distances) > 2 * _FAR:
            raise fault
        yield f"{fault}; rows affected: {is_odd.sum():,}"


def _numbers(table: Table, column: Column) -> Array:
    return table.numbers(column.name, column.missing, typical=column.center)


def _positions(table: Table, column: Column) -> Array:
    return table.labels(column.name).positions(column.categories or ())
