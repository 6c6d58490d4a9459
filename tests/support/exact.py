"""The exact fit on data frames, one for each site, with no master; and statsmodels beside it."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from byzmd.common.brief import ProblemSettings
from byzmd.common.exact.coefficients import coefficients
from byzmd.common.exact.floors import blurred, grain, withhold
from byzmd.common.exact.jury import Jury
from byzmd.common.exact.newton import Estimate, Newton
from byzmd.common.exact.sums import Summand
from byzmd.common.problems.table import make_table_problem
from byzmd.common.tables.reading.read import as_table
from byzmd.common.tables.rows.encode import encode
from byzmd.common.tables.schema import Column, Schema


class Fitted(NamedTuple):
    table: dict
    estimate: Estimate
    newton: Newton
    rounds: int
    kept: dict
    schema: Schema

    @property
    def shares(self):
        return self.estimate.at.shares_by_name

    @property
    def is_pooled(self):
        pool = self.estimate.at
        return min(pool.shares) == 1 and not pool.apart.any() and not self.newton.jury.excluded


def schema_of(frame, problem):
    def column(name, is_text):
        cells = frame[name]
        if is_text:
            return Column(name, tuple(sorted(map(str, cells.dropna().unique()))))
        return Column(name, None, float(cells.mean()), float(cells.std()))

    is_number = pd.api.types.is_numeric_dtype
    features = tuple(column(name, not is_number(frame[name])) for name in frame if name != "y")
    return Schema(problem, features, column("y", problem == "logistic"))


def fit(sites, problem="logistic", *, lie=None, least=0, ridge=0, seed=0, **more):
    """The target is `y`. `lie(round, weights, reports)` may change the reports in place."""
    schema = more.pop("schema", None) or schema_of(pd.concat(sites.values()), problem)
    settings = ProblemSettings(problem, 32, target="y")
    model, own, kept = make_table_problem(settings, schema, None, None), {}, {}
    for name, frame in sites.items():
        rows = encode(as_table(frame, list(frame), None), schema, settings)[0]
        kept[name] = withhold(rows, schema, least)[0]
        if kept[name].any():
            own[name] = rows[np.flatnonzero(kept[name])]
    newton = Newton(Jury(schema, **more), ridge, 100)
    asking, reports, rng = newton.fit(), None, np.random.default_rng(seed)
    for number in range(1, 102):
        try:
            weights = asking.send(reports)
        except StopIteration as end:
            table = coefficients(schema, end.value)
            many = len(schema.classes) > 2
            named = {(row["class"], row["name"]) if many else row["name"]: row for row in table}
            return Fitted(named, end.value, newton, number - 1, kept, schema)
        reports = {
            name: Summand(model, rows).report(weights, len(sites[name]), least)
            for name, rows in own.items()
        }
        for name, report in reports.items():
            if (
                least
                and report
                and schema.classes
                and (part := grain(len(own[name]), schema.width))
            ):
                plain = blurred(report.sums, part * weights.any(), rng)
                reports[name] = report._replace(
                    sums=plain, shifted=blurred(report.shifted, part, rng)
                )
        if lie:
            lie(number, weights, reports)
    raise AssertionError("the fit went on past its rounds")


def design(frame):
    features = pd.get_dummies(frame.drop(columns="y"), prefix_sep="=", drop_first=True)
    return features.astype(float).assign(intercept=1.0)


def pooled(frame, problem="logistic"):
    import statsmodels.api as sm

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if problem == "linear":
            return sm.OLS(frame.y, design(frame)).fit()
        outcome = (frame.y == max(frame.y)).astype(float)
        return sm.GLM(outcome, design(frame), sm.families.Binomial()).fit(tol=1e-12)


def distance(table, reference):
    """The largest gap of an estimate, in standard errors, and that of a standard error."""
    rows = [row for row in table.values() if row["estimate"] is not None]
    gaps = [abs(row["estimate"] - reference.params[row["name"]]) for row in rows]
    errors = reference.bse[[row["name"] for row in rows]].to_numpy()
    return max(gaps / errors), max(abs([row["se"] for row in rows] / errors - 1))


def trial(rng, rows, problem="logistic", effect=0.0, base=-1.0, shift=0.0, treated=0.5, noise=4):
    """A treatment, a category of three, and some measurements of which the first matters."""
    frame = pd.DataFrame({f"x{k}": rng.normal(shift, 1, rows) for k in range(noise)})
    frame["drug"] = (rng.random(rows) < treated).astype(int)
    frame["stage"] = rng.choice(["a", "b", "c"], rows, p=[0.5, 0.3, 0.2])
    score = base + effect * frame.drug + 0.8 * frame.x0 + 0.5 * (frame.stage == "c")
    if problem == "linear":
        return frame.assign(y=score + rng.normal(size=rows))
    return frame.assign(y=(score + rng.logistic(size=rows) > 0).astype(int))
