"""How a stored model does on all of a site's rows."""

from typing import Annotated, Any

import numpy as np

from byzmd.common import Array, Record, Refusal, Rng, log
from byzmd.common.brief import ProblemSettings
from byzmd.common.privacy import cells
from byzmd.common.problems.blur import Plain
from byzmd.common.problems.supervised import all_scores
from byzmd.common.problems.table import make_table_problem
from byzmd.common.queries.about_table import Count, Number, Shape, TableQuery, at_most
from byzmd.common.queries.base import Answer, Data
from byzmd.common.tables.names import key
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.rows.encode import doubts, encode
from byzmd.common.tables.schema import Schema

MOST_SCORE, SCORE_STEP = 20.0, 1e-4
"""Scores are cut and rounded, or steep weights could write one row's values into a sum."""
Run = tuple[Count, Number, Number, Number, Number]


class Scores(Shape):
    tally: list[Number]
    curve: Annotated[list[Run], at_most(2 * cells.MOST_RUNS)]
    """Runs of rows with like scores: their number, the mean score and outcome, the spread of the
    scores, and by how much the outcome rises over one such spread."""


class Validation(TableQuery[Scores]):
    discloses = "a model's errors on all its rows, and its scores and outcomes in runs of rows"
    shape, is_once = Scores, True

    schema: str = ""
    model: tuple[float, ...] = ()

    def answer(self, data: Data) -> Answer:
        schema, settings = Schema.from_json(self.schema), data.brief.problem
        fits = len(self.model) == schema.outputs * schema.width
        if not (fits and schema.target and key(schema.target.name) == key(settings.target)):
            raise Refusal("its model is for another target than its settings")
        for doubt in doubts(data.table.own, schema, strictly=True):
            log.warning("%s", doubt)
        weights, least = np.array(self.model), data.floors.least_rows
        return Answer(facts=score(data.table.own, schema, settings, weights, least))


class _Coarse(Plain):
    """One reply needs no noise, unlike the many of a training run."""

    def scores(self, scores: Array, rng: Rng) -> Array:
        steps: Array = scores.clip(-MOST_SCORE, MOST_SCORE) // SCORE_STEP
        return SCORE_STEP * (steps + 0.5)  # No score changes its sign.


def score(
    table: Table, schema: Schema, settings: ProblemSettings, weights: Array, least: int = 1
) -> Record:
    """The fields of `Scores`. Too few rows have no tally, and over two classes no curve."""
    rows = encode(table, schema, settings)[0]
    problem: Any = make_table_problem(settings, schema, None, rows)
    if least > 1:
        problem.means = _Coarse(settings.batch_size)
        problem.means.least_rows = least
    scores, curve = problem.means.scores(all_scores(weights, rows, schema.width), None)[0], []
    tally = problem.tally(weights).tolist()
    sides = [rows.target == at for at in range(len(schema.classes))] or [slice(None)]
    for side in sides if tally and has_curve(schema) else ():
        x, y = scores[side], rows.target[side]
        curve += [_summary(x[run], y[run]) for run in cells.runs(x, least)]
    return {"tally": tally, "curve": curve}


def has_curve(schema: Schema) -> bool:
    return len(schema.classes) <= 2 and schema.problem != "cox"


def _summary(x: Array, y: Array) -> tuple[float, ...]:
    rise = np.mean((x - x.mean()) * (y - y.mean())) / x.std() if np.ptp(x) else 0.0
    return len(x), x.mean(), y.mean(), x.std() if np.ptp(x) else 0.0, rise
