"""A run as the plain values that the page's scripts draw.

Workers may be able to open the live page, so each value is picked by name: the job's seed and the
master's paths are not among them.
"""

import math
import re
from collections import defaultdict

import numpy as np

from byzmd.common.arrays import Array
from byzmd.master.page.buckets import Curve
from byzmd.master.page.notices import BETTER, decline, trouble, warnings
from byzmd.master.page.run import Run
from byzmd.master.page.survey import grid
from byzmd.master.page.tail import Record
from byzmd.master.record.folder import stored_run
from byzmd.master.record.standings import STATES

TROUBLES = "XIALUC"
"""The states other than trusted, gravest first."""
SHADES = 4
MOST_CONSTRAINTS = 24
PRIVATE_EVENTS = {
    "started": "training started",
    "resumed": "training resumed from the checkpoint",
    "failure": "{worker} failed; the master's log has its message",
    "stopped": "the run stopped",
    "failed": "the run failed",
}
"""What is shown for the events whose own message may name a file."""
DETAILS = (
    *("intervals", "uncapped", "positive_class", "bytes", "source", "heaviest", "metrics_notes"),
    *("best_round", "bound", "bound_note", "stopped_early", "fit", "ratio", "survival"),
)
"""What a result and a sample of evidence may say of the run as a whole. Older runs lack some."""
SETTINGS = ("study", "target", "geometry", "rounds", "pace", "patience", "epsilon", "attack_from")


def run_view(run: Run) -> Record:
    job, result, held = run.job, run.result or {}, warnings(run)
    latest = run.latest if job.study == "train" else {}
    # A figure must be of the same round as its interval and the table by site.
    sampled = latest.get("metrics", {}) if latest.get("intervals") else {}
    figures = run.latest_metrics() | sampled
    # Where there are too many to chart, those whose multipliers have been highest.
    constraints = sorted(range(len(run.constraints)), key=lambda j: -run.multipliers[j].total)
    return {
        "name": run.folder.name,
        "id": stored_run(run.folder),
        "time": run.events[-1].get("time") if run.events else None,
        "phase": run.state.name,
        "trouble": trouble(run),
        "declining": bool(decline(run)),
        **{key: run.last.get(key) for key in ("round", "seconds", "step")},
        "job": {key: getattr(job, key) for key in SETTINGS}
        | {key: without_folders(getattr(job, key)) for key in ("problem", "defense", "attack")}
        | {"attackers": job.worker_names[job.workers - job.byzantine :]},
        "notices": held + _omissions(run),
        "warnings": len(held),
        "metrics": [
            {"name": name, **_curve(run.metrics.get(name, Curve()))}
            | {"value": figures[name], "better": BETTER.get(name)}
            for name in sorted(figures, key=lambda name: name != "loss")
        ],
        "figures_round": run.sample.get("measured_round") if sampled and not result else None,
        "sampled_round": run.sample["round"],
        **{key: latest.get(key) for key in DETAILS},
        "sites": _sites(latest.get("sites") or {}, latest.get("privacy") or {}),
        "coefficients": [
            row | {"sites": list(row["sites"].items())} for row in result.get("coefficients") or ()
        ],
        "weighting_note": result.get("weighting_note", run.told["weights"].get("message")),
        "survey": "study" in result and {"grid": grid(result), "curve": result.get("curve")},
        "constraints": [
            {"name": run.constraints[j]}
            | {"excess": _curve(run.excesses[j]), "multiplier": _curve(run.multipliers[j])}
            for j in sorted(constraints[:MOST_CONSTRAINTS])
        ],
        "times": {
            part: _curve(curve) | {"value": curve.total / max(1, run.round)}
            for part, curve in run.times.items()
        },
        "disagreement": _numbers(run.ratios.get("disagreement", np.zeros(0)), 2),
        "tests": run.sample.get("reasons", {}),
        "holdout": [
            {"name": name, "values": _numbers(run.by_row(values))}
            for name, values in run.sample.get("holdout", {}).items()
        ],
        "events": [_event(event) for event in run.events],
        "width": run.states["T"].width,
        "workers": _workers(run),
        **run.attendance(),
    }


def evidence_view(run: Run, name: str) -> Record:
    """One worker's ratio in each test: the latest, and the highest in each bucket of rounds."""
    row, last = run.members.by_name[name].row, run.sample["round"]
    rounds = run.sampled.table(last, 1)[:, 0]
    sampled = ~np.isnan(rounds)
    return {
        "round": last,
        "x": rounds[sampled].astype(int).tolist(),
        "tests": [
            {
                "name": test,
                "value": _number(ratios[row]) if row < ratios.size else None,
                "y": _numbers(run.evidence[test].table(last, len(run.members))[sampled, row], 3),
            }
            for test, ratios in run.ratios.items()
        ],
    }


def _sites(sites: Record, privacy: Record) -> list[Record]:
    """A list, since a script would put a name that is a number before the others."""
    return [
        {"name": name, "privacy": privacy.get(name), "metrics": {}} | sites.get(name, {})
        for name in sites | privacy
    ]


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


def _omissions(run: Run) -> list[str]:
    """What the page leaves out."""
    notices = []
    if damaged := sum(tail.damaged for tail in run.tails):
        notices.append(f"damaged lines in the run's logs were skipped: {damaged:,}")
    if len(run.constraints) > MOST_CONSTRAINTS:
        notices.append(f"only the {MOST_CONSTRAINTS} constraints with the highest λ are charted")
    if run.members.overflowed:
        notices.append(f"only the first {len(run.members):,} workers that joined are shown")
    return notices


def _event(event: Record) -> Record:
    private = PRIVATE_EVENTS.get(event["event"])
    message = private.format_map(event) if private else event["message"]
    return {"round": event["round"], "message": re.sub(r"^round \d+: ", "", message)}


def without_folders(spec: str | None) -> str | None:
    return spec and re.sub(r"(/|[A-Za-z]:\\|\\\\)(.*?[/\\])??(?=[^/\\]*\.py:)", "", spec)


def _curve(curve: Curve) -> Record:
    rounds, y = curve.means()
    return {"value": curve.latest, "x": np.rint(rounds).astype(int).tolist(), "y": _numbers(y, 5)}


def _numbers(values: Array, digits: int = 4) -> list[float | None]:
    return [_number(value, digits) for value in values.tolist()]


def _number(value: float, digits: int = 4) -> float | None:
    return float(f"{value:.{digits}g}") if math.isfinite(value) else None
