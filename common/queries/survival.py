"""Kaplan–Meier curves by a column of the model.

For each group, a site cuts its events into runs of `least_rows` or more by their times, and its
censored rows likewise. The tensor has each run's rows, and its mean time to two digits. The site
picks this grid itself, since counts on two grids of the master's choice could differ by one row.
"""

import numpy as np

from byzmd.common import Array, InputError, Record
from byzmd.common.privacy import cells
from byzmd.common.queries.base import Answer, Data, Query
from byzmd.common.queries.sums import kept_rows, supervised
from byzmd.common.tables.names import key, listing
from byzmd.common.tables.schema import Column, Schema

MOST_CURVES = 12
SHAPE = (MOST_CURVES + 1, 2, cells.MOST_RUNS, 2)


class Survival(Query[None]):
    discloses = "how many rows had an event or were censored, in runs with their rounded mean time"

    by: str = ""

    def groups(self, schema: Schema) -> tuple[list[str], int, Column | None]:
        """The curves' names, and the column with its first feature. Numbers part at their mean."""
        first = 0
        for column in (*schema.numbers, *schema.texts):
            names = [f"{column.name}={name}" for name in column.categories or ()]
            if key(column.name) == key(self.by) and len(names) <= MOST_CURVES:
                halves = [f"{column.name} {sign} {column.center:.3g}" for sign in "<>"]
                return [f"{column.name}=(empty)", *(names or halves)], first, column
            first += len(names) or 1
        if self.by:
            known = listing(column.name for column in schema.columns)
            raise InputError(f"--by is a column of up to {MOST_CURVES} categories, among {known}")
        return ["all"], 0, None

    def answer(self, data: Data) -> Answer:
        own, least, runs = supervised(data.problem), data.floors.least_rows, np.zeros(SHAPE)
        rows, (names, first, column) = kept_rows(own)[0], self.groups(own.schema)
        values = rows.features(own.schema.width)[:, first : first + len(names) - 1]
        if column and not column.categories:
            values = values[:, :1] * [-1, 1]
        groups = (values > 0) @ np.arange(1, len(names))
        for group, sides in enumerate(runs):
            times = [rows.time[(groups == group) & (rows.target == side)] for side in (0, 1)]
            if not 0 < len(times[1]) < least:  # Its censored rows alone would mislead.
                for side, own_times in zip(sides, times, strict=True):
                    for at, run in enumerate(cells.runs(own_times, least)):
                        side[at] = len(run), float(f"{own_times[run].mean():.2g}")
        return Answer(runs.ravel())

    def curves(self, schema: Schema, replies: Array, most_rows: Array) -> list[Record]:
        """At the master. Each site's runs count for its `most_rows` at most."""
        counts, times = np.moveaxis(replies.clip(0).reshape(-1, *SHAPE), (4, 1, 2), (0, 1, 2))
        counts = counts * np.minimum(1, most_rows / counts.sum((0, 1, 3)).clip(1))[:, None]
        curves = []
        for name, own, when in zip(self.groups(schema)[0], counts, times, strict=False):
            grid = np.unique([0, *when[own > 0]])
            places = zip(grid.searchsorted(when * (own > 0)), own, strict=True)
            censored, events = (np.bincount(at.ravel(), n.ravel(), grid.size) for at, n in places)
            if (at_risk := (censored + events)[::-1].cumsum()[::-1])[0]:
                survival = np.cumprod(1 - events / at_risk)
                lines = {"times": grid, "at_risk": at_risk.round(), "survival": survival}
                curves.append({"name": name} | {k: line.tolist() for k, line in lines.items()})
        return curves
