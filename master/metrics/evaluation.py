"""Metrics: the master's own, and those that workers report on rows they held out."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from byzmd.common import Array, Mask, Record, State
from byzmd.common.problems import Probe
from byzmd.common.problems.members import CompleteProblem
from byzmd.common.queries.measurement import Measurement
from byzmd.common.scores.base import BELIEVED, ROWS, Figures, is_usable, judge
from byzmd.common.weighting import EQUAL, site_weights
from byzmd.common.weighting import ROWS as BY_ROWS
from byzmd.master.core import Core, Reports, Seating

Metrics = dict[str, float | None]
"""None stands for a value that is not finite, which JSON cannot hold."""
NO_POOL = (
    "the metrics are medians, since most sites hold out too few rows of a class to send a tally "
    "(least_rows); for an AUC raise --holdout, or give --test-data"
)


class Evaluation:
    def __init__(self, problem: CompleteProblem, core: Core, probe: Probe | None) -> None:
        self.problem, self._core, self._probe = problem, core, probe
        if probe:  # One that does not suit the problem fails now, and not after the run.
            probe(problem, problem.initial_weights())
        self.measured = Reports(core.job.roster_size, Measurement.size(problem), core.weights.dtype)
        """Takes the replies to a measurement."""
        self.reported: dict[int, dict[str, float]] = {}
        """Each seat's metrics in the latest measurement."""
        self.buffers: Array | None = None
        self.kept: State = {}
        """For a run that does not finish: the last model whose buffers were measured, with them."""
        self.metrics: Metrics = {}
        self.source: str | None = None
        self.round = 0
        """The round whose model the metrics are of."""
        self._tallies: dict[int, Array] = {}
        self._scored: dict[int, Mapping[str, float]] = {}
        """What each of those gives, once it has been asked for."""
        self._figures = Figures({})
        self._uncapped: Figures | None = None
        self._seats = 0
        self.remarks: list[tuple[str, bool, str]] = []
        """On the pooled figures: the site, whether it disagrees with the rest, and the words."""

    def update(self, weights: Array, seating: Seating, more: Metrics) -> None:
        """Measure `weights`. A problem's own metric of the same name comes before `more`.

        Under --slices `weights` is empty until the final model, and only the workers measure.
        """
        trusted, measured, problem = self._core.trusted(seating), self.measured, self.problem
        self.reported, start = dict(sorted(measured.facts.items())), problem.buffer_count
        scorer = problem.scorer
        tallies = {seat: measured.rows[seat, start:].astype(np.float64) for seat in self.reported}
        self._tallies = {seat: x for seat, x in tallies.items() if scorer and is_usable(scorer, x)}
        rows = measured.rows[np.flatnonzero(measured.present[: trusted.size] & trusted), :start]
        if rows.size:
            self.load_buffers(np.median(rows.astype(np.float64), axis=0).astype(rows.dtype))
        self._figures, self._uncapped, self._scored = Figures({}), None, {}
        self._seats, self.remarks = seating.count, []
        if own := problem.evaluate(weights) if weights.size else {}:
            tally = problem.tally(weights)
            if scorer and is_usable(scorer, tally):
                self._figures = scorer.figures(tally)
            metrics = self._figures.metrics | own
        else:
            self._pool(seating, trusted)
            metrics = self._figures.metrics | self._medians(trusted) | self._figures.metrics
        metrics |= self._probe(problem, weights) if self._probe and weights.size else {}
        self.metrics = more | {name: finite(value) for name, value in metrics.items()}
        self.source = "master" if own else "workers" if metrics else None
        self.round = self._core.done

    def keep(self, weights: Array) -> None:
        """The run's model so far, which has just been measured."""
        if self.buffers is not None and weights.size:
            self.kept = {"kept/weights": weights.copy(), "kept/buffers": self.buffers}
            self.kept["kept/round"] = np.array([self.round])

    def load_buffers(self, buffers: Array | None) -> None:
        if buffers is not None:
            self.buffers = buffers
            self.problem.load_buffers(buffers)

    def common_names(self) -> list[str]:
        """The metrics that most of the seated workers give: a minority cannot invent one."""
        counts = Counter(name for metrics in self.reported.values() for name in metrics)
        return sorted(name for name, count in counts.items() if count > self._seats / 2)

    def losses(self, seating: Seating) -> Array:
        """What judges a model: the master's own loss, or else each trusted seat's, or NaN."""
        losses = np.full(self._core.job.roster_size, np.nan)
        if self.source == "master":
            losses[:] = np.nan if (own := self.metrics.get("loss")) is None else own
        elif "loss" in self.common_names():
            for seat in np.flatnonzero(self._core.trusted(seating)).tolist():
                losses[seat] = self.reported.get(seat, {}).get("loss", np.nan)
        return losses

    def details(self, seating: Seating) -> Record:
        """The table by site, and what else the result says of the metrics."""
        figures, weights = self._figures, self._core.site_weights(seating)
        shares = self._core.trusted(seating) * (1 if weights is None else weights)
        shares, common = shares / (shares.sum() or 1), self.common_names()
        return {
            "intervals": {name: [*map(float, ends)] for name, ends in figures.intervals.items()},
            "uncapped": self._uncapped and _finite(self._uncapped.metrics),
            "metrics_notes": [text for _, is_odd, text in self.remarks if not is_odd],
            "positive_class": figures.positive,
            "sites": {
                seating.names[seat]: {"rows": int(seating.rows[seat]), "weight": shares[seat]}
                | self._site(seat, common)
                for seat in np.flatnonzero(seating.taken | ~seating.joined).tolist()
            },
        }

    def _site(self, seat: int, names: list[str]) -> Record:
        reported, tally = self.reported.get(seat, {}), self._tallies.get(seat)
        metrics = {name: reported[name] for name in names if name in reported}
        if tally is None or self.problem.scorer is None:
            return {"held_out": None, "metrics": metrics}
        if seat not in self._scored:
            self._scored[seat] = self.problem.scorer.figures(tally, self._figures.positive).metrics
        scored = dict(self._scored[seat])
        return {"held_out": int(tally[ROWS]), "metrics": _finite(scored | metrics | scored)}

    def _pool(self, seating: Seating, trusted: Mask) -> None:
        """Unless most sites send a usable tally, the medians stand."""
        scorer, job = self.problem.scorer, self._core.job
        seats = [seat for seat in self._tallies if seat < trusted.size and seating.taken[seat]]
        if scorer is None or not self.common_names():
            return
        if len(seats) <= self._seats / 2 or not trusted[seats].any():
            self.remarks.append(("", False, NO_POOL))
            return
        # A liar is no less likely among those who send a tally because an honest site sends none.
        tolerance = max(self._core.tolerance(len(seats)), min(1, self._core.tolerance(self._seats)))
        tallies = np.array([self._tallies[seat] for seat in seats])
        counted, weighting = trusted[seats], BY_ROWS if job.weighting == EQUAL else job.weighting
        names, rows = [seating.names[seat] for seat in seats], tallies[:, ROWS]
        weights = site_weights(weighting, names, rows, tolerance)[counted]
        bounded = scorer.bounded(tallies, tolerance)[counted]
        self._figures, weights, pulls = judge(scorer, bounded, weights, tolerance)
        for site, metric, within, without, excess in pulls:
            name = names[np.flatnonzero(counted)[site]]
            how = "disagrees with the others' tallies" if excess else "weighs much in the metrics"
            text = f"{name} {how}: the {metric} is {within:.3f} with it and {without:.3f} without"
            text += ", so it counts less" * (excess > BELIEVED)
            self.remarks.append((name, excess > 0, text))
        if not np.allclose(weights / weights.sum(), rows[counted] / rows[counted].sum(), rtol=0.05):
            self._uncapped = scorer.figures(tallies[counted].sum(0), self._figures.positive)

    def _medians(self, trusted: Mask) -> dict[str, float]:
        reports = [self.reported.get(int(seat), {}) for seat in np.flatnonzero(trusted)]
        columns = {name: [r[name] for r in reports if name in r] for name in self.common_names()}
        return {name: float(np.median(values)) for name, values in columns.items() if values}


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _finite(metrics: Mapping[str, float]) -> Metrics:
    return {name: finite(value) for name, value in metrics.items()}
