"""The checks of one table that need no other site, for `byzmd check`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from byzmd.common.errors import InputError
from byzmd.common.tables.checks import findings, symptoms
from byzmd.common.tables.checks.spellings import respellings
from byzmd.common.tables.names import key, listing, quote
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.schema import survey

_SHOWN_VALUES = 4
_UNREADABLE = "cannot be read"


@dataclass(frozen=True)
class ColumnReport:
    name: str
    reading: str
    """How the column is read, for a person to compare with what the other sites have."""
    faults: list[str]


def inspect(table: Table, target: str | None, ignore: list[str]) -> list[ColumnReport]:
    """A report on the target, if there is one, and on each column that could be a feature."""
    for name in ignore:
        table.cells(name)
    targets = [table.cells(target).name] if target else []
    names = survey.features(table, [*targets, *ignore])
    reports = [_report(table, name, name in targets) for name in (*targets, *names)]
    if targets and not any(report.reading == _UNREADABLE for report in reports):
        try:
            survey.check_same_rows(table, targets[0], names)
        except InputError as error:
            reports[0].faults.append(str(error))
    return reports


def _report(table: Table, name: str, is_target: bool) -> ColumnReport:
    try:
        kind = table.kind(name) if is_target else survey.kind_of(table, name)
        if kind in ("id", "date"):
            fault = f"{table.source}: column {quote(name)} {findings.left_out_complaint(kind)}"
            return ColumnReport(name, f"{kind}s, which are left out", [fault])
        describe = _numbers if kind == "number" else _texts
        reading, filled, complaints = describe(table, name, is_target)
    except InputError as error:
        return ColumnReport(name, _UNREADABLE, [str(error)])
    if filled < len(table):
        reading += f"; empty cells: {len(table) - filled:,}"
    faults = [f"{table.source}: column {quote(name)} {complaint}" for complaint in complaints]
    return ColumnReport(name, reading, faults)


def _numbers(table: Table, name: str, is_target: bool) -> tuple[str, int, list[str]]:
    codes = survey.codes(table, name)
    cells = survey.measurements(table, name, codes)
    values, counts = symptoms.tally(cells)
    complaints = list(_sameness(len(values), is_target))
    for code in codes:
        rows = np.flatnonzero(table.numbers(name) == code)
        where = f"{len(rows):,} in all, the first at {table.place(rows[0])}"
        complaints.append(f"{findings.code_complaint([code], are_empty=code != 0)} ({where})")
    if not len(values):
        return "nothing", 0, complaints
    reading = f"numbers from {values[0]:g} to {values[-1]:g}, mean {np.nanmean(cells):.4g}"
    return reading, int(counts.sum()), complaints


def _texts(table: Table, name: str, is_target: bool) -> tuple[str, int, list[str]]:
    labels = table.labels(name)
    filled = sum(labels.counts)
    if not is_target and survey.is_identifier(table, name):
        return "text in which most rows differ, which is left out", filled, []
    complaints = list(_sameness(len(labels.names), is_target))
    spelled = {key(value): value for value in labels.names}
    pairs = {
        tuple(sorted((value, spelled[other])))
        for value in labels.names
        for other in respellings(value) & spelled.keys()
        if max(len(value), len(other)) > 1  # Letters such as T and Y can be codes of their own.
    }
    complaints += [
        f"holds both {quote(first)} and {quote(second)}; if they mean the same, spell them alike"
        for first, second in sorted(pairs)[:_SHOWN_VALUES]
    ]
    reading = f"categories {listing(labels.names, _SHOWN_VALUES)}" if filled else "nothing"
    return reading, filled, complaints


def _sameness(distinct: int, is_target: bool) -> Iterator[str]:
    if distinct == 0:
        yield "is empty"
    elif distinct == 1:
        yield findings.ONE_CLASS_COMPLAINT if is_target else "has one value throughout"
