"""The checks of one table that need no other site, for `byzmd check`."""

import numpy as np

from byzmd.common import InputError
from byzmd.common.tables.checks import findings
from byzmd.common.tables.checks.findings import respellings
from byzmd.common.tables.names import key, listing, quote
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.schema import features, survey

_SHOWN_VALUES = 4


def inspect(
    table: Table, target: str | None, ignore: list[str]
) -> tuple[dict[str, str], list[str]]:
    """How the target and each column that could be a feature are read, and what looks wrong."""
    targets = [table.cells(target).name] if target else []
    names = features.candidates(table, [*targets, *(table.cells(name).name for name in ignore)])
    readings, faults = {}, []
    for name in (*targets, *names):
        try:
            readings[name], complaints = _read(table, name, name in targets)
            faults += [f"{table.source}: column {quote(name)} {text}" for text in complaints]
        except InputError as error:
            readings[name], faults, names = "cannot be read", [*faults, str(error)], []
    if targets and names and (fault := features.rows_apart(table, targets[0], names)):
        faults.insert(0, str(fault))
    return readings, faults


def _read(table: Table, name: str, is_target: bool) -> tuple[str, list[str]]:
    kind, complaints = table.kind(name) if is_target else features.kind_of(table, name), []
    if kind in ("id", "date"):
        return f"{kind}s, which are left out", [findings.left_out_complaint(kind)]
    if kind == "number":
        for code in (codes := survey.codes(table, name)):
            rows = np.flatnonzero(table.numbers(name) == code)
            where = f"{len(rows):,} in all, the first at {table.place(rows[0])}"
            complaints.append(f"{findings.code_complaint([code], are_empty=code != 0)} ({where})")
        values, counts = survey.tally(cells := survey.measurements(table, name, codes))
        if len(values):
            reading = f"numbers from {values[0]:g} to {values[-1]:g}, mean {np.nanmean(cells):.4g}"
    elif not is_target and features.is_identifier(table, name):
        return "text in which most rows differ, which is left out", []
    else:
        names, counts = table.labels(name).names, np.array(table.labels(name).counts)
        reading, complaints = f"categories {listing(names, _SHOWN_VALUES)}", _twins(names)
        if is_target and (rare := names[(counts >= survey.RARE).sum() :]):
            complaints.append(f"has {listing(rare)} in too few rows for a class; is it misspelled?")
    if not len(counts):
        reading, complaints = "nothing", ["is empty", *complaints]
    elif len(counts) == 1:
        complaints.insert(0, findings.ONE_CLASS if is_target else "has one value throughout")
    empty = len(table) - int(counts.sum())
    return f"{reading}; empty cells: {empty:,}" if empty else reading, complaints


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
