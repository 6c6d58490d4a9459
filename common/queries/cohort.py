"""A site's part of a paper's first table: each column's counts, moments and distribution."""

from dataclasses import field
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from byzmd.common import Array, Mask, Record, Refusal
from byzmd.common.brief import DESCRIBE
from byzmd.common.privacy import cells
from byzmd.common.queries.about_table import Count, Limits, Number, Shape, TableQuery, Text, at_most
from byzmd.common.queries.base import Answer, Data
from byzmd.common.tables.limits import MAX_CATEGORIES, MAX_TEXT, MOST_GRADES
from byzmd.common.tables.names import in_order, label_key
from byzmd.common.tables.schema import survey

ALL = "(all)"
MOST_GROUPS = 10
FEW_VALUES = 3
"""The counts of up to so many numbers follow from their mean and spread, so they are levels."""
Levels = Annotated[dict[Text, tuple[Count, Count]], Limits(max_length=MAX_CATEGORIES)]
Points = Annotated[list[tuple[Number, Count]], at_most(cells.MOST_RUNS)]


class Cells(Shape):
    """One column, in one group of rows."""

    count: Count
    missing: Count
    levels: Levels = field(default_factory=dict)
    """The ends between which each count lies."""
    unnamed: Count | None = None
    """The most rows that a level can have which is not among them."""
    moments: tuple[Number, Number] | None = None
    points: Points = field(default_factory=list)
    """The distribution: values, and the rows that each stands for."""

    def ends(self, level: str) -> Array:
        unnamed = 0, self.count if self.unnamed is None else self.unnamed
        return np.minimum(self._named.get(label_key(level), unnamed), self.count)

    @cached_property
    def _named(self) -> dict[str, tuple[int, int]]:
        return {label_key(name): ends for name, ends in self.levels.items()}


class Description(Shape):
    columns: dict[str, Annotated[dict[Text, Cells], Limits(max_length=MOST_GROUPS + 1)]]


class Cohort(TableQuery[Description]):
    """The site makes the levels and groups, so a master cannot cut its rows in ways of its own."""

    discloses = "each column's counts, mean, spread and distribution, also by any target"
    shape, is_once = Description, True

    is_text: dict[str, bool] = field(default_factory=dict)

    def answer(self, data: Data) -> Answer:
        table, target, least = data.table.own, data.brief.problem.target, data.floors.least_rows
        if data.brief.problem.name != DESCRIBE:
            raise Refusal("it describes its table only in a job that says so")
        everyone, columns = np.ones(len(table), bool), {}
        parts = {ALL: everyone}
        if target:  # Rows in no group would show in the difference to all rows.
            labels = table.labels(target)
            parts = {ALL: labels.codes >= 0}
            if len(labels.names) <= MOST_GROUPS and min(labels.counts, default=0) >= least:
                parts |= {name: labels.codes == at for at, name in enumerate(labels.names)}
        for name in filter(data.table.describes, self.is_text if parts[ALL].sum() >= least else ()):
            if self.is_text[name]:
                labels, own = table.labels(name), {ALL: everyone} if name == target else parts
                columns[name] = _counts(labels.names, labels.codes, own, least)
            elif not data.table.holds_words(name):
                values = survey.measurements(table, name, survey.codes(table, name))
                columns[name] = _numbers(values, parts, least)
        return Answer(facts={"columns": columns})


def _counts(names: list[str], codes: Array, parts: dict[str, Mask], least: int) -> Record:
    """`codes` are positions in `names`, or -1. Those too rare to be named share one last count."""
    lines = np.array([np.bincount(codes[x] + 1, minlength=len(names) + 1) for x in parts.values()])
    common = {x: at for at, x in enumerate(names, 1) if lines[0, at] >= least and x[:MAX_TEXT] == x}
    levels = in_order(common)[:MAX_CATEGORIES]
    chosen = [common[level] for level in levels]
    counts = np.c_[lines[:, chosen], np.delete(lines, [0, *chosen], 1).sum(1)]
    ends = [cells.bounds(counts[0], least)]
    if not ends[0][:-1, 0].any():  # Even that a level is common would tell of the rest.
        return {ALL: {"count": int(counts[0].sum()), "missing": int(lines[0, 0])}}
    ends += cells.bounds_by_group(counts[1:], least) if len(parts) > 1 else []
    return {
        group: {
            "count": int(line[1:].sum()),
            "missing": int(line[0]),
            "levels": dict(zip(levels, own.tolist(), strict=False)),
            "unnamed": min(int(own[-1, 1]), least - 1),
        }
        for group, line, own in zip(parts, lines, ends, strict=False)
    }


def _numbers(values: Array, parts: dict[str, Mask], least: int) -> Record:
    """All rows have points only if the groups have none: the two would show single values."""
    figures = {group: _figures(values[rows], least) for group, rows in parts.items()}
    if any(one["count"] and "moments" not in one for one in figures.values()):
        figures = {ALL: figures[ALL]}
    elif len(figures) > 1:
        figures[ALL]["points"] = []
    if len(distinct := survey.tally(values[parts[ALL]])[0]) > FEW_VALUES:
        return figures
    codes = np.where(np.isin(values, distinct), np.searchsorted(distinct, values), -1)
    counted = _counts([label_key(f"{x:f}") for x in distinct], codes, parts, least)
    return {group: own | figures.get(group, {}) for group, own in counted.items()}


def _figures(cells_of_group: Array, least: int) -> Record:
    values = cells_of_group[~np.isnan(cells_of_group)]
    known = {"count": len(values), "missing": len(cells_of_group) - len(values)}
    distinct, counts = survey.tally(values)
    points = np.c_[distinct, counts].tolist()
    if not len(values):
        return known
    if counts.min() < least or len(points) > cells.MOST_RUNS:
        if len(distinct) <= FEW_VALUES or len(values) - counts.max() < least:
            return known
        # Where values repeat, the mean of a run would tell how many of them are the rare one.
        middle: Any = np.median if len(distinct) <= MOST_GRADES + len(values) // 2 else np.mean
        points = [[middle(values[run]), len(run)] for run in cells.runs(values, least)]
    moments = float(values.mean()), float(values.std())
    return known | {"moments": moments, "points": [(float(x), int(n)) for x, n in points]}
