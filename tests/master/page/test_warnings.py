"""Which warnings hold, when a model counts as worse, and what the console repeats."""

import logging

import numpy as np
import pytest

from byzmd.cli import console
from byzmd.common.errors import InputError, RunError
from byzmd.common.job import make_job
from byzmd.master.page.alerts import Alerts
from byzmd.master.page.buckets import Curve
from byzmd.master.page.members import Members
from byzmd.master.page.notices import trouble
from byzmd.master.page.run import Run
from byzmd.master.page.trend import decline
from byzmd.master.record.state import RunState


def test_warnings_about_missing_workers_pass_when_they_are_back():
    members = Members(most=5)
    members.take({"event": "started", "round": 0, "workers": list("abcde")})
    alerts = Alerts(members)
    alerts.take({"event": "margin", "round": 4, "message": "no margin", "margin": 0})
    alerts.take({"event": "slow", "round": 4, "message": "e is slow", "worker": "e"})
    alerts.take({"event": "unfit", "round": 4, "message": "d leaves", "worker": "d"})
    alerts.take_rounds([{"round": 4, "states": "TTTTT"}, {"round": 5, "states": "TTTAL"}])
    held = [alerts.holding([{"round": 9, "states": now}]) for now in ("TTTAL", "TTTTL", "TTTTT")]
    assert [len(warnings) for warnings in held] == [3, 1, 0] and held[1] == ["e is slow"]


@pytest.mark.parametrize(
    "losses, worse",
    [
        (np.linspace(1, 0.2, 50), False),
        ([*np.linspace(1, 0.2, 50), 5], False),
        ([*np.linspace(1, 0.2, 50), *np.linspace(0.2, 0.3, 20)], False),
        ([*np.linspace(1, 0.2, 50), *np.linspace(0.2, 2, 20)], True),
        ([0.7, 3], True),
        ([0.7, None], True),
    ],
    ids=["learning", "one odd value", "overfitting", "attacked", "two points", "overflowed"],
)
def test_only_a_large_and_lasting_rise_of_the_loss_is_a_decline(losses, worse):
    curve = Curve(512)
    curve.add(list(enumerate(losses, 1)))
    assert bool(decline({"loss": curve}, {}, constrained=False)) == worse


def test_the_cause_on_the_page_names_no_folder_and_quotes_no_file(tmp_path):
    folder = tmp_path / "secret place" / "run"
    run = Run(folder, make_job(out=folder))
    full = RunError(f"cannot write {folder}/job.toml or /secret/x.csv: no space")
    errors = full, InputError("the cell 'secret' is no number"), KeyError("secret")
    causes = [trouble(run, RunState.after(error, 3))["cause"] for error in errors]
    assert causes[0] == "cannot write job.toml or x.csv: no space" and "secret" not in str(causes)


def test_a_line_of_progress_does_not_repeat_a_stale_loss(capsys, monkeypatch):
    monkeypatch.setattr(console, "LINE_PERIOD", 0)
    handler = console.PlainLines()
    rest = {"rounds": 9, "metrics": {"loss": 0.5}}
    rest |= {"excluded": [], "readmitted": [], "constraints": []}
    for number, measured in (1, 1), (2, 1), (4, 3):
        progress = rest | {"round": number, "measured_round": measured}
        handler.emit(logging.makeLogRecord({"progress": progress, "levelno": logging.DEBUG}))
    expected = ["round 1/9  loss 0.5", "round 2/9", "round 4/9  loss 0.5  (of round 3)"]
    assert capsys.readouterr().err.splitlines() == expected
