"""The checks of one table that need no other site, for `byzmd check`."""

from typing import NamedTuple

import numpy as np

from byzmd.common.errors import InputError
from byzmd.common.tables.checks import findings, symptoms
from byzmd.common.tables.checks.spellings import respellings
from byzmd.common.tables.names import key, listing, quote
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.schema import survey

_SHOWN_VALUES = 4


class ColumnReport(NamedTuple):
    name: str
    reading: str
    """How the column is read, for a person to compare with what the other sites have."""
    faults: list[str]


def inspect(table: Table, target: str | None, ignore: list[str]) -> list[ColumnReport]:
    """A report on the target, if there is one, and on each column that could be a feature."""
    targets = [table.cells(target).name] if target else []
    names = survey.features(table, [*targets, *(table.cells(name).name for name in ignore)])
    reports = []
    for name in (*targets, *names):
        try:
            reading, complaints = _read(table, name, name in targets)
            faults = [f"{table.source}: column {quote(name)} {text}" for text in complaints]
        except InputError as error:
            reading, faults, names = "cannot be read", [str(error)], []
        reports.append(ColumnReport(name, reading, faults))
    if targets and names and (fault := survey.rows_apart(table, targets[0], names)):
        reports[0].faults.append(str(fault))
    return reports


def _read(table: Table, name: str, is_target: bool) -> tuple[str, list[str]]:
    kind, complaints = table.kind(name) if is_target else survey.kind_of(table, name), []
    if kind in ("id", "date"):
        return f"{kind}s, which are left out", [findings.left_out_complaint(kind)]
    if kind == "number":
        for code in (codes := survey.codes(table, name)):
            rows = np.flatnonzero(table.numbers(name) == code)
            where = f"{len(rows):,} in all, the first at {table.place(rows[0])}"
            complaints.append(f"{findings.code_complaint([code], are_empty=code != 0)} ({where})")
        values, counts = symptoms.tally(cells := survey.measurements(table, name, codes))
        ends = [
            f"from {values[0]:g} to {values[-1]:g}, mean {np.nanmean(cells):.4g}"
            for _ in values[:1]
        ]
        reading = " ".join(["numbers", *ends])
    elif not is_target and survey.is_identifier(table, name):
        return "text in which most rows differ, which is left out", []
    else:
        labels = table.labels(name)
        counts, reading = (
            np.array(labels.counts),
            f"categories {listing(labels.names, _SHOWN_VALUES)}",
        )
        complaints += _twins(labels.names)
        if is_target and (rare := labels.names[(counts >= survey.RARE).sum() :]):
            complaints.append(f"has {listing(rare)} in too few rows for a class; is it misspelled?")
    if len(counts) < 2:
        constant = findings.ONE_CLASS_COMPLAINT if is_target else "has one value throughout"
        complaints.insert(0, constant if len(counts) else "is empty")
    empty = f"; empty cells: {len(table) - int(counts.sum()):,}" * bool(counts.sum() < len(table))
    return (reading if len(counts) else "nothing") + empty, complaints


def _twins(values: list[str]) -> list[str]:
    spelled = {key(value): value for value in values}
    pairs = {
        " and ".join(map(quote, sorted((value, spelled[other]))))
        for value in values
        for other in respellings(value) & spelled.keys()
        if max(len(value), len(other)) > 1  # Letters such as T and Y can be codes of their own.
    }
    advice = "if they mean the same, spell them alike"
    return [f"holds both {pair}; {advice}" for pair in sorted(pairs)[:_SHOWN_VALUES]]
