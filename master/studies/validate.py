"""A stored model's metrics and calibration at the sites. See docs/guide/tables.md."""

from collections.abc import Iterator, Mapping

import numpy as np

from byzmd.common import Array, Record
from byzmd.common.brief import ProblemSettings
from byzmd.common.job import Job
from byzmd.common.problems.table import make_table_problem
from byzmd.common.queries.cohort import ALL
from byzmd.common.queries.validation import Scores, Validation, has_curve
from byzmd.common.scores.base import ROWS, Figures, Scorer, Z, is_usable, judge, pool, wilson
from byzmd.common.scores.classes import PROBABILITY_BINS, ClassScorer
from byzmd.common.tables.checks.findings import Finding
from byzmd.common.tables.schema import Schema
from byzmd.common.tables.schema.declared import fit_schema
from byzmd.master.record.result import latest_model
from byzmd.master.studies.base import Study, ask
from byzmd.master.studies.comparison import AS_REPORTED, weigh

Replies = Mapping[str, Scores]
Findings = list[Finding]
CURVE_POINTS, LEAST_IN_POINT = 10, 20
STEPS = np.arange(-2, 3) / np.sqrt(2)
"""Evenly spaced, with a mean of 0 and a spread of 1."""
NEWTON_STEPS = 25
"""A line that has not settled by then has no best slope, as when it separates the classes."""


def validate(job: Job, findings: list[Finding]) -> Study[Record]:
    assert job.init is not None
    model = latest_model(job.init)
    schema = fit_schema(Schema.from_json(model.schema or ""), job)
    replies = yield from ask(Validation(schema=schema.to_json(), model=(*model.weights.tolist(),)))
    return combine(replies, schema, job.problem_settings(), job.table_tolerance, findings)


def combine(
    replies: Replies, schema: Schema, settings: ProblemSettings, tolerance: int, findings: Findings
) -> Record:
    """The figures of all sites together, and those of each under `sites`."""
    scorer: Scorer = make_table_problem(settings, schema, None, None).scorer  # type: ignore[attr-defined]
    replies = {site: one for site, one in replies.items() if _is_sound(scorer, one, schema)}
    if not replies:
        return {"sites": {}}
    tallies = np.array([one.tally for one in replies.values()])
    curves = {site: _spread_out(one) for site, one in replies.items()}
    if isinstance(scorer, ClassScorer) and has_curve(schema):
        for tally, curve in zip(tallies, curves.values(), strict=True):
            scorer.rescore(tally, *curve.T)  # The curve is finer, so its AUC is the one to judge.
    lines = {"mean score": 1} | ({} if schema.classes else {"mean scaled target": 2})
    drawn = {site: curve for site, curve in curves.items() if len(curve)}
    claims = {what: {s: _moments(x, at) for s, x in drawn.items()} for what, at in lines.items()}
    parts, remarks = weigh(dict(zip(replies, tallies[:, ROWS], strict=True)), claims, tolerance)
    tolerance, names = min(tolerance, (len(replies) - 1) // 2), [*replies]
    bounded = scorer.bounded(tallies, tolerance)
    whole, weights, pulls = judge(scorer, bounded, tallies[:, ROWS] * [*parts.values()], tolerance)
    for site, metric, within, without, _ in (pull for pull in pulls if pull.excess):
        remarks[names[site]] = f"moves the {metric} from {without:.3f} to {within:.3f}"
    findings += [Finding(site, "", f"{site} {remark}") for site, remark in remarks.items()]
    tally, positive = pool(bounded, weights), whole.positive

    def figures(tally: Array, curve: Array) -> Record:
        found = scorer.figures(tally, positive)
        return {"rows": round(tally[ROWS])} | _calibrated(found, curve, schema)

    counted = zip(curves.values(), weights / tallies[:, ROWS], strict=True)
    weighed = [curve * [part, 1, 1] for curve, part in counted if part]
    sites = {site: figures(own, curves[site]) for site, own in zip(replies, tallies, strict=True)}
    shown = {ALL: figures(tally, np.vstack(weighed))}
    if not np.allclose(tally, tallies.sum(0)):
        shown[AS_REPORTED] = figures(tallies.sum(0), np.vstack([*curves.values()]))
    table = [
        {"site": site, "rows": own["rows"], "metric": name, "value": value}
        | dict(zip(("low", "high"), own["intervals"].get(name, (None, None)), strict=True))
        for site, own in (shown | sites).items()
        for name, value in own["metrics"].items()
    ]
    return shown[ALL] | {"positive_class": positive, "sites": sites, "table": table}


def _is_sound(scorer: Scorer, reply: Scores, schema: Schema) -> bool:
    if (rows := [run[0] for run in reply.curve]) and not has_curve(schema):
        return False
    if schema.classes and any(y not in (0, 1) or rise for _, _, y, _, rise in reply.curve):
        return False
    return is_usable(scorer, np.array(reply.tally)) and all(rows) and sum(rows) <= reply.tally[ROWS]


def _spread_out(reply: Scores) -> Array:
    """Rows, score and outcome. Each run becomes a few points with the same moments."""
    rows, x, y, spread, rise = np.reshape(reply.curve, (-1, 5)).T
    return np.vstack([np.c_[rows / len(STEPS), x + z * spread, y + z * rise] for z in STEPS])


def _moments(curve: Array, at: int) -> tuple[float, float]:
    shares = curve[:, 0] / curve[:, 0].sum()
    mean = shares @ curve[:, at]
    return float(mean), float(shares @ (curve[:, at] - mean) ** 2) ** 0.5


def _calibrated(found: Figures, curve: Array, schema: Schema) -> Record:
    """With the line of the outcome on the score, which is the log-odds for two classes."""
    metrics, intervals = dict(found.metrics), dict(found.intervals)
    if not len(curve):
        return {"metrics": metrics, "intervals": intervals, "curve": []}
    rows, scores, outcomes = curve.T
    noise = metrics.get("rmse")
    if schema.classes and found.positive == schema.classes[0]:
        scores, outcomes = -scores, 1 - outcomes
    elif schema.target and not schema.classes:
        scores, outcomes = schema.target.center + schema.target.scale * np.array([scores, outcomes])
    if schema.classes:  # A tally's runs blur it.
        chances = _expected(scores, None)
        gaps = np.bincount((chances * PROBABILITY_BINS).astype(int), rows * (chances - outcomes))
        metrics["calibration"] = float(np.abs(gaps).sum() / rows.sum())
    ones = np.ones((1, len(rows)))
    fits = _regress(np.vstack([scores, ones]), 0 * scores, rows, outcomes, noise)
    fits += _regress(ones, scores, rows, outcomes, noise)
    for name, (value, error) in zip(("slope", "intercept", "in_the_large"), fits, strict=True):
        if np.isfinite(error):
            metrics[f"calibration_{name}"] = value
            intervals[f"calibration_{name}"] = value - Z * error, value + Z * error
    points = _points(rows, _expected(scores, noise), outcomes, noise)
    return {"metrics": metrics, "intervals": intervals, "curve": list(points)}


def _points(rows: Array, predicted: Array, truth: Array, noise: float | None) -> Iterator[Record]:
    """Groups of about equal size, by prediction. Equal predictions stay together."""
    order = np.unique(predicted, return_inverse=True)[1]
    sizes, count = np.bincount(order, rows), np.clip(rows.sum() // LEAST_IN_POINT, 1, CURVE_POINTS)
    groups = ((sizes.cumsum() - sizes / 2) * count // sizes.sum())[order]
    for own in (groups == group for group in np.unique(groups)):
        x, y = np.average([predicted[own], truth[own]], 1, rows[own]).tolist()
        half = Z * (noise or 0) / (total := float(rows[own].sum())) ** 0.5
        low, high = wilson(y, total) if noise is None else (y - half, y + half)
        yield {"rows": round(total), "predicted": x, "observed": y, "low": low, "high": high}


def _expected(scores: Array, noise: float | None) -> Array:
    return scores if noise is not None else np.asarray(0.5 + 0.5 * np.tanh(scores / 2))


def _regress(
    features: Array, offsets: Array, rows: Array, outcomes: Array, noise: float | None
) -> list[tuple[float, float]]:
    """Each coefficient with its standard error, by Newton's method; logistic without `noise`."""
    weights = np.zeros(len(features))
    for _ in range(NEWTON_STEPS):
        expected = _expected(weights @ features + offsets, noise)
        curvature = features * rows * (1 if noise is not None else expected * (1 - expected))
        if np.linalg.matrix_rank(hessian := curvature @ features.T) < len(features):
            break
        step = np.linalg.solve(hessian, features @ (rows * (outcomes - expected)))
        weights += step if noise is not None else step / max(1, np.abs(step).max())
        if np.allclose(weights, weights + step, atol=1e-6):
            errors = np.sqrt(np.linalg.inv(hessian).diagonal()) * (1 if noise is None else noise)
            return list(zip(weights.tolist(), errors.tolist(), strict=True))
    return [(np.nan, np.nan)] * len(features)
