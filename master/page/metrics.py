"""A run as Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from math import isnan, nan
from types import SimpleNamespace

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from byzmd.master.page.notices import warnings
from byzmd.master.page.run import Run
from byzmd.master.record.standings import STATES
from byzmd.master.record.state import RUN_STATES, RunState


def exposition(run: Run, state: RunState) -> bytes:
    families = [*_progress(run, state.name), *_workers(run), *_model(run), *_costs(run)]
    return generate_latest(SimpleNamespace(collect=lambda: families))


def _progress(run: Run, now: str) -> Iterator[Metric]:
    yield GaugeMetricFamily("byzmd_round", "Rounds done.", run.round)
    yield GaugeMetricFamily("byzmd_rounds_planned", "Rounds that the job has.", run.job.rounds)
    phases = {phase: phase == now for phase in RUN_STATES}
    yield _gauge("phase", "1 for the state that the run is in.", "phase", phases)
    yield GaugeMetricFamily("byzmd_warnings", "Warnings that hold now.", len(warnings(run)))
    if (age := run.age) is not None:
        yield GaugeMetricFamily("byzmd_last_round_age_seconds", "Time since a round.", age)
    seconds = {part: curve.total / 1e3 for part, curve in run.times.items()}
    yield _counter("round_seconds", "Time spent in each part of a round.", "part", seconds)


def _workers(run: Run) -> Iterator[Metric]:
    members = run.members.by_name
    letters = run.letters()
    now = Counter(letters)
    states = {state: now[letter] for letter, state in STATES.items()}
    yield _gauge("workers", "Workers in each state in the latest round.", "state", states)
    spent = {STATES[k]: int(table.sum()) for k, table in run.counts().items() if k != "-"}
    yield _counter("worker_rounds", "Rounds that workers spent in each state.", "state", spent)
    exclusions = sum(member.exclusions for member in members.values())
    yield CounterMetricFamily("byzmd_exclusions", "Times a worker was excluded.", exclusions)
    seated = {name: m.row for name, m in members.items() if letters[m.row] != "-"}
    excluded = {name: letters[row] == "X" for name, row in seated.items()}
    yield _gauge("worker_excluded", "1 while a worker is excluded.", "worker", excluded)
    evidence = GaugeMetricFamily(
        "byzmd_worker_evidence_ratio",
        "A worker's evidence over the test's threshold: above 1 accuses.",
        labels=["worker", "test"],
    )
    for test, ratios in run.ratios.items():
        for name, row in seated.items():
            if row < ratios.size and not isnan(ratios[row]):
                evidence.add_metric([name, test], ratios[row])
    yield evidence


def _model(run: Run) -> Iterator[Metric]:
    yield _gauge("metric", "The model's latest metrics.", "name", run.latest_metrics())
    if run.bound is not None:
        yield GaugeMetricFamily("byzmd_bound", "The guarantee on excess risk.", run.bound)
    for name, text, curves in (
        ("constraint_excess", "A constraint's value less its limit.", run.excesses),
        ("constraint_multiplier", "A constraint's multiplier.", run.multipliers),
    ):
        values = {label: curves[j].latest for j, label in enumerate(run.constraints)}
        if values:
            yield _gauge(name, text, "constraint", values)


def _costs(run: Run) -> Iterator[Metric]:
    latest = run.sample | (run.result or {})
    if privacy := latest.get("privacy"):
        spent = {name: budget["epsilon"] for name, budget in privacy.items()}
        yield _gauge("privacy_epsilon", "The privacy that a worker has spent.", "worker", spent)
    if sent := latest.get("bytes"):
        yield _counter("bytes", "Bytes up from the workers, and down.", "direction", sent)


def _family(
    kind: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    text: str,
    label: str,
    values: Mapping[str, float | None],
) -> Metric:
    family = kind(f"byzmd_{name}", text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], nan if value is None else value)
    return family


_gauge, _counter = partial(_family, GaugeMetricFamily), partial(_family, CounterMetricFamily)
