"""What stands at the top of the page: what has gone wrong, and the warnings that hold."""

import re
from pathlib import Path

from byzmd.common.job import Job
from byzmd.master.page.run import Run
from byzmd.master.page.tail import Record
from byzmd.master.page.trend import decline
from byzmd.master.record.state import ENDED

UNCHECKED = (
    "the defense mean checks nobody, so one faulty worker can ruin the model unseen. "
    "The default defense, auto, names such workers and sets them aside"
)
HIDDEN_FOLDER = "FOLDER"
"""Stands for the run folder in the page's advice, since workers may be able to open the page."""


def trouble(run: Run) -> Record | None:
    """The state in words that name none of the master's folders; None while all is well."""
    state = run.state
    if not (headline := state.headline(run.round, run.age)):
        return None
    cause = state.shareable or state.cause
    return {
        "headline": headline,
        "cause": cause and _without_paths(cause, run.job),
        "advice": state.advice(run.round, HIDDEN_FOLDER),
        "diverged_in": state.diverged_in,
    }


def warnings(run: Run) -> list[str]:
    """Those that hold now. A finished run has all that its result repeats."""
    result, change = run.result or {}, not run.state.diverged_in and decline(run)
    worse = "got worse" if run.state.name in ENDED else "is getting worse"
    found = [
        change and f"the model {worse}: {change}",
        run.job.defense_name == "mean" and run.job.workers > 1 and UNCHECKED,
        *result.get("warnings", run.alerts),
        result.get("infeasible"),
        run.result_damage,
    ]
    return list(dict.fromkeys(text for text in found if text))


def _without_paths(text: str, job: Job) -> str:
    """The job's own folders go first, since only they are known to hold any spaces."""
    paths = [value for value in vars(job).values() if isinstance(value, Path)]
    for folder in sorted({f"{p}/" for path in paths for p in (path, path.parent)}, key=len)[::-1]:
        if " " in folder:
            text = text.replace(folder, "/")
    return re.sub(r"[^\s'\"(]*/(?=[^\s/])", "", text)
