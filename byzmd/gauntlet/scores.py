"""From the runs' outcomes to each defense's scores, best step and worst case."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from byzmd.common import InputError, specs
from byzmd.gauntlet.grid import Cell, Step
from byzmd.gauntlet.journal import Outcome

Results = Mapping[Cell, Outcome]
PREFERRED = ("accuracy", "r2", "excess_risk", "loss")
HIGHER_IS_BETTER = re.compile(
    r"(^|[^a-z])(acc|accuracy|r2|auc|f1|precision|recall|score|reward|return|growth)($|[^a-z])"
)


@dataclass(frozen=True)
class Metric:
    name: str
    maximize: bool


def choose_metric(wanted: str | None, available: Collection[str]) -> Metric:
    """The metric written `NAME[:max|:min]`, or else the most telling of those available."""
    if not available:
        raise InputError("the problem gives no metric to compare: give it an evaluate method")
    default = next(name for name in (*PREFERRED, *available) if name in available)
    name, direction = re.sub(":(max|min)$", "", wanted or default), (wanted or "")[-4:]
    if name not in available:
        raise specs.unknown("metric", name, available)
    guess = bool(HIGHER_IS_BETTER.search(name.lower()))
    return Metric(name, {":max": True, ":min": False}.get(direction, guess))


@dataclass(frozen=True)
class Score:
    """One defense against one attack, over the seeds."""

    status: str
    """As in `Outcome`. One seed that fails, or gives no finite figure, fails them all."""
    seeds: int
    mean: float | None = None
    spread: float | None = None
    """The sample standard deviation, where there are two seeds or more."""
    honest_excluded: float | None = None
    """At any time in a run, on average."""


@dataclass(frozen=True)
class Standing:
    """One defense against all attacks, at the step where its worst case is best."""

    step: Step
    worst_attack: str
    worst: Score
    honest_excluded: float | None
    """Under the attack that gets most of them excluded."""
    attacks: dict[str, Score]


@dataclass(frozen=True)
class Board:
    """All defenses against one number of attackers, as summary.json holds them."""

    byzantine: int
    metric: Metric
    defenses: dict[str, Standing]


def make_board(results: Results, byzantine: int, metric: Metric) -> Board:
    """Runs without an attack belong to every board."""
    runs: dict[tuple[str, Step], dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    for cell, outcome in results.items():
        if cell.byzantine in (0, byzantine):
            runs[cell.defense, cell.step][cell.attack].append(outcome)
    best: dict[str, Standing] = {}
    for (defense, step), by_attack in runs.items():
        scores = {attack: _score(outcomes, metric) for attack, outcomes in by_attack.items()}
        worst = max(scores, key=lambda attack: badness(scores[attack], metric))
        counts = (one.honest_excluded for one in scores.values() if one.honest_excluded is not None)
        tried = Standing(step, worst, scores[worst], max(counts, default=None), scores)
        best[defense] = min(best.get(defense, tried), tried, key=lambda x: badness(x.worst, metric))
    return Board(byzantine, metric, best)


def badness(score: Score, metric: Metric) -> float:
    """Orders scores from best to worst."""
    if score.mean is None:
        return math.inf
    return -score.mean if metric.maximize else score.mean


def _score(outcomes: Sequence[Outcome], metric: Metric) -> Score:
    if outcomes[0].status == "n/a":
        return Score("n/a", len(outcomes))
    figures = (outcome.metrics.get(metric.name) for outcome in outcomes)
    values = [value for value in figures if value is not None and math.isfinite(value)]
    if len(values) < len(outcomes):
        return Score("failed", len(outcomes))
    spread = statistics.stdev(values) if len(values) > 1 else None
    wronged = statistics.fmean(outcome.honest_excluded or 0 for outcome in outcomes)
    return Score("ok", len(outcomes), statistics.mean(values), spread, wronged)
