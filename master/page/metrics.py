"""A run as Prometheus metrics."""

from collections import Counter
from math import isnan, nan
from types import SimpleNamespace
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from byzmd.master.page.notices import warnings
from byzmd.master.page.run import Run
from byzmd.master.record.standings import STATES
from byzmd.master.record.state import RUN_STATES


def exposition(run: Run) -> bytes:
    members, standings = run.members.by_name, run.standings()
    seated = {name: members[name].row for name, state in standings.items() if state != "left"}
    phases = {phase: phase == run.state.name for phase in RUN_STATES}
    seconds = {part: total / 1e3 for part, total in run.milliseconds.items()}
    states = dict.fromkeys(STATES.values(), 0) | Counter(standings.values())
    spent = {STATES[k]: int(table.sum()) for k, table in run.counts().items() if k != "-"}
    exclusions = sum(member.exclusions for member in members.values())
    excluded = {name: standings[name] == "excluded" for name in seated}
    evidence = {
        (name, test): ratios[row]
        for test, ratios in run.ratios.items()
        for name, row in seated.items()
        if row < ratios.size and not isnan(ratios[row])
    }
    excesses, multipliers = (
        {name: curves[j].latest for j, name in enumerate(run.constraints)}
        for curves in (run.excesses, run.multipliers)
    )
    epsilons = {name: one["epsilon"] for name, one in run.latest.get("privacy", {}).items()}
    table = [
        ("round", "", run.round, "Rounds done."),
        ("rounds_planned", "", run.job.rounds, "Rounds that the job has."),
        ("phase", "phase", phases, "1 for the state that the run is in."),
        ("warnings", "", len(warnings(run)), "Warnings that hold now."),
        ("last_round_age_seconds", "", run.age, "Time since a round."),
        ("round_seconds_total", "part", seconds, "Time spent in each part of a round."),
        ("workers", "state", states, "Workers in each state in the latest round."),
        ("worker_rounds_total", "state", spent, "Rounds that workers spent in each state."),
        ("exclusions_total", "", exclusions, "Times a worker was excluded."),
        ("worker_excluded", "worker", excluded, "1 while a worker is excluded."),
        ("worker_evidence_ratio", "worker test", evidence, "Evidence over its threshold."),
        ("metric", "name", run.latest_metrics(), "The model's latest metrics."),
        ("bound", "", run.latest["bound"], "The guarantee on excess risk."),
        ("constraint_excess", "constraint", excesses, "A constraint's value less its limit."),
        ("constraint_multiplier", "constraint", multipliers, "A constraint's multiplier."),
        ("privacy_epsilon", "worker", epsilons, "The privacy that a worker has spent."),
        ("bytes_total", "direction", run.latest.get("bytes"), "Up from the workers, and down."),
    ]
    families = [_family(*row) for row in table if row[2] is not None]
    return generate_latest(SimpleNamespace(collect=lambda: families))


def _family(name: str, labels: str, values: Any, text: str) -> Metric:
    """`values` is one number, or with `labels` a number for each of their values."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"byzmd_{name}", text, labels=labels.split())
    for key, value in (values if labels else {(): values}).items():
        family.add_metric([key] if isinstance(key, str) else key, nan if value is None else value)
    return family
