"""A run as the plain values that the page's scripts draw.

Workers may be able to open the live page, so each value is picked by name: the job's seed and the
master's paths are not among them.
"""

import math
import re
from typing import Any

import numpy as np

from byzmd.common.arrays import Array
from byzmd.master.page.buckets import Curve
from byzmd.master.page.notices import trouble, warnings
from byzmd.master.page.run import Run
from byzmd.master.page.tail import Record
from byzmd.master.page.trend import BETTER
from byzmd.master.record.standings import STATES
from byzmd.master.record.state import RunState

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
DETAILS = ("intervals", "uncapped", "positive_class", "bytes")
"""What a result and a sample of evidence may say of the run as a whole. Older runs lack them."""


def run_view(run: Run, state: RunState) -> Record:
    job, result, held = run.job, run.result or {}, warnings(run)
    latest = run.sample | result
    # A figure must be of the same round as its interval and the table by site.
    sampled = latest.get("metrics", {}) if latest.get("intervals") else {}
    figures = run.latest_metrics() | sampled
    return {
        "phase": state.name,
        "trouble": trouble(run, state),
        "declining": bool(run.decline),
        "round": run.round,
        "seconds": run.last["seconds"],
        "job": {
            "problem": _without_folders(job.problem),
            "defense": _without_folders(job.defense),
            "attack": job.attack and _without_folders(job.attack),
            "attack_from": job.attack_from,
            "attackers": job.worker_names[job.workers - job.byzantine :],
            "geometry": job.geometry,
            "workers": job.workers,
            "rounds": job.rounds,
            "pace": job.pace,
        },
        "notices": held + _omissions(run),
        "warnings": len(held),
        "metrics": [
            {"name": name, "value": value, "better": BETTER.get(name)}
            | _points(run.metrics.get(name))
            for name, value in sorted(figures.items(), key=lambda m: m[0] != "loss")
        ],
        "figures_round": run.sample.get("measured_round") if sampled and not result else None,
        "sampled_round": run.sample["round"],
        "source": run.sample.get("source"),
        **{key: latest.get(key) for key in DETAILS},
        "sites": _sites(latest),
        "coefficients": [
            row | {"sites": list(row["sites"].items())} for row in result.get("coefficients") or ()
        ],
        "weighting_note": result.get("weighting_note", run.weighting_note),
        "best_round": result.get("best_round"),
        "bound": run.bound,
        "bound_note": result.get("bound_note"),
        "constraints": [
            {
                "name": run.constraints[j],
                "excess": _curve(run.excesses[j]),
                "multiplier": _curve(run.multipliers[j]),
            }
            for j in _shown_constraints(run)
        ],
        "times": {
            part: {"mean": curve.total / max(1, run.round), **_points(curve)}
            for part, curve in run.times.items()
        },
        "heaviest": run.sample.get("heaviest"),
        "tests": run.sample.get("reasons", {}),
        "holdout": [
            {"name": name, "values": _numbers(run.by_row(values))}
            for name, values in run.sample.get("holdout", {}).items()
        ],
        "events": [_event(event) for event in run.events],
        **_workers(run),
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


def _sites(latest: Record) -> list[Record]:
    """Lists, since a script would put a name that is a number before the others."""
    sites, privacy = latest.get("sites") or {}, latest.get("privacy") or {}
    return [
        {"name": name, "privacy": privacy.get(name)}
        | {key: sites.get(name, {}).get(key) for key in ("rows", "weight", "held_out")}
        | {
            "metrics": [
                {"name": metric, "value": value}
                for metric, value in sites.get(name, {}).get("metrics", {}).items()
            ]
        }
        for name in sites | privacy
    ]


def _shown_constraints(run: Run) -> list[int]:
    """Where there are too many to chart, those whose multipliers have been highest."""
    order = sorted(range(len(run.constraints)), key=lambda j: -run.multipliers[j].total)
    return sorted(order[:MOST_CONSTRAINTS])


def _workers(run: Run) -> Record:
    counts, letters = run.counts(), run.letters()
    totals = {STATES[letter]: table.sum(axis=0).tolist() for letter, table in counts.items()}
    cells = _cells(counts)
    return {
        "width": run.states["T"].width,
        "workers": [
            {
                "name": member.name,
                "state": STATES[letters[member.row]],
                "rounds": {s: n[member.row] for s, n in totals.items() if n[member.row]},
                "exclusions": member.exclusions,
                "spells": member.spells,
                "unusual": member.unusual,
                "findings": run.alerts.findings(member.name),
                "cells": cells[:, member.row].tobytes().decode(),
            }
            for member in run.members.by_name.values()
        ],
    }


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


def _without_folders(spec: str) -> str:
    return re.sub(r"(/|[A-Za-z]:\\|\\\\)(.*?[/\\])??(?=[^/\\]*\.py:)", "", spec)


def _curve(curve: Curve) -> Record:
    return {"value": curve.latest, **_points(curve)}


def _points(curve: Curve | None) -> dict[str, list[Any]]:
    if curve is None:
        return {"x": [], "y": []}
    rounds, values = curve.means()
    return {"x": np.rint(rounds).astype(int).tolist(), "y": _numbers(values, 5)}


def _numbers(values: Array, digits: int = 4) -> list[float | None]:
    return [_number(value, digits) for value in values.tolist()]


def _number(value: float, digits: int = 4) -> float | None:
    return float(f"{value:.{digits}g}") if math.isfinite(value) else None
