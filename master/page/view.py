"""A run as the plain values that the page's scripts draw.

Workers may be able to open the live page, so each value is picked by name: the job's seed and the
master's paths are not among them.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from rich.filesize import decimal

from byzmd.common import Array, Record, duration
from byzmd.master.page.buckets import Curve
from byzmd.master.page.notices import BETTER, decline, trouble, warnings
from byzmd.master.page.run import Run
from byzmd.master.page.tables import by_site, grid, metric_notes, most_spent
from byzmd.master.record.folder import stored_run
from byzmd.master.record.standings import STATES

TROUBLES = "XIALUC"
"""The states other than trusted, gravest first."""
SHADES = 4
MOST_CONSTRAINTS = 24
RATIO_RANGE = 0.01, 1000
"""That of the chart of a worker's evidence."""
DETAILS = ("bytes", "heaviest", "best_round", "bound", "stopped_early", "fit", "ratio", "survival")
"""What a result and a sample of evidence may say of the run as a whole. Older runs lack some."""
SETTINGS = ("study", "target", "geometry", "rounds", "pace", "patience", "epsilon", "attack_from")


def run_view(run: Run) -> Record:
    job, result, latest, held = run.job, run.result or {}, run.latest, warnings(run)
    intervals = latest.get("intervals") or {}
    # A figure must be of the same round as its interval and the table by site.
    figures = run.latest_metrics() | (latest["metrics"] if intervals else {})
    # Where there are too many to chart, those whose multipliers have been highest.
    heights = [run.multipliers[j].means()[1].sum() for j in range(len(run.constraints))]
    charted = sorted(np.argsort(np.negative(heights), kind="stable")[:MOST_CONSTRAINTS])
    doubts = zip(run.members.by_name, _numbers(run.ratios.get("disagreement", ())), strict=False)
    return {
        "name": run.folder.name,
        "id": stored_run(run.folder),
        "time": run.time,
        "phase": run.state.name,
        "trouble": trouble(run),
        "declining": bool(decline(run)),
        **{key: run.last.get(key) for key in ("round", "seconds", "step")},
        "duration": run.last["seconds"] and duration(run.last["seconds"]),
        "traffic": {way: decimal(n) for way, n in (latest.get("bytes") or {}).items() if n},
        "job": {key: getattr(job, key) for key in SETTINGS}
        | {key: without_folders(getattr(job, key)) for key in ("problem", "defense", "attack")}
        | {"attackers": job.worker_names[job.workers - job.byzantine :]},
        "notices": [*held, *_omissions(run)],
        "warnings": len(held),
        "metrics": [
            {"name": name, **_curve(run.metrics.get(name, Curve()))}
            | {"value": figures[name], "interval": intervals.get(name), "better": BETTER.get(name)}
            for name in sorted(figures, key=lambda name: name != "loss")
        ],
        "notes": [*_figures_note(run), *metric_notes(latest)],
        "sampled_round": run.sample["round"],
        **{key: latest.get(key) for key in DETAILS},
        "sites": by_site(latest | {"doubts": dict(doubts)}, job.epsilon),
        "spent": most_spent(latest),
        "coefficients": [
            row | {"sites": list(row["sites"].items())} for row in result.get("coefficients") or ()
        ],
        "weighting_note": result.get("weighting_note", run.told["weights"].get("message")),
        "survey": "study" in result and {"grid": grid(result), "curve": result.get("curve")},
        "constraints": [
            {"name": run.constraints[j]}
            | {"excess": _curve(run.excesses[j]), "multiplier": _curve(run.multipliers[j])}
            for j in charted
        ],
        "times": run.milliseconds,
        "tests": [_test(run, name) for name in run.ratios],
        "holdout": [
            {"name": name, "values": _numbers(values)}
            for name, values in run.by_row(run.sample, "holdout").items()
        ],
        "width": run.states["T"].width,
        "workers": _workers(run),
        **run.attendance(),
    }


def _figures_note(run: Run) -> Iterator[str]:
    if not run.result:
        if run.sample.get("intervals"):
            yield f"The figures are those of round {run.sample['measured_round']:,}."
    elif run.result.get("fit") != "exact":
        yield "The figures are those of the returned model; the curves follow each round's weights."
    elif run.result.get("ratio") != "hazard":
        yield "The model is fitted on all rows; the figures are of a fit without the held-out ones."


def _test(run: Run, name: str) -> Record:
    """Each worker's ratio to the threshold: the latest, and the highest in each bucket."""
    buckets, last = run.evidence[name], run.sample["round"]
    peaks = buckets.table(last, len(run.members)).clip(*RATIO_RANGE).round(3)
    sampled = np.flatnonzero(~np.isnan(peaks).all(axis=1))
    reason, ratios = run.sample.get("reasons", {}).get(name), _numbers(run.ratios[name])
    x = np.minimum((sampled + 1) * buckets.width, last).tolist()
    shown = np.where(np.isnan(peaks), np.array(None), peaks)[sampled].T.tolist()
    return {"name": name, "reason": reason, "ratios": ratios, "x": x, "peaks": shown}


def _workers(run: Run) -> list[Record]:
    counts, standings, findings = run.counts(), run.standings(), defaultdict(list)
    totals = {STATES[letter]: table.sum(axis=0).tolist() for letter, table in counts.items()}
    cells = _cells(counts)
    for text, event in run.alerts.items():
        if event["event"] == "column":
            findings[event.get("worker")].append(text)
    return [
        {
            **vars(member),
            "state": standings[name],
            "gone": member.gone if standings[name] in ("left", "absent", "excluded") else None,
            "rounds": {state: n[member.row] for state, n in totals.items() if n[member.row]},
            "findings": findings[name],
            "cells": cells[:, member.row].tobytes().decode(),
        }
        for name, member in run.members.by_name.items()
    ]


def _cells(counts: dict[str, Array]) -> Array:
    """A character for each bucket and worker: `-` for no seat, `.` for always trusted, else a
    letter from `a` on for its most frequent trouble and, in SHADES steps, that trouble's share."""
    cells = np.where(counts["T"] > 0, np.uint8(ord(".")), np.uint8(ord("-")))
    troubled = np.nonzero(np.any([counts[letter] for letter in TROUBLES], axis=0))
    troubles = np.array([counts[letter][troubled] for letter in TROUBLES])
    share = troubles.max(axis=0) / (troubles.sum(axis=0) + counts["T"][troubled])
    cells[troubled] = ord("a") + SHADES * troubles.argmax(axis=0) + np.ceil(SHADES * share) - 1
    return cells


def _omissions(run: Run) -> Iterator[str]:
    if damaged := sum(tail.damaged for tail in run.tails):
        yield f"damaged lines in the run's logs were skipped: {damaged:,}"
    if len(run.constraints) > MOST_CONSTRAINTS:
        yield f"only the {MOST_CONSTRAINTS} constraints with the highest λ are charted"
    if run.members.overflowed:
        yield f"only the first {len(run.members):,} workers that joined are shown"


def without_folders(spec: str | None) -> str | None:
    return spec and re.sub(r"(/|[A-Za-z]:\\|\\\\)(.*?[/\\])??(?=[^/\\]*\.py:)", "", spec)


def _curve(curve: Curve) -> Record:
    rounds, y = curve.means()
    return {"value": curve.latest, "x": np.rint(rounds).astype(int).tolist(), "y": _numbers(y, 5)}


def _numbers(values: Iterable[float], digits: int = 4) -> list[float | None]:
    return [float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in values]
