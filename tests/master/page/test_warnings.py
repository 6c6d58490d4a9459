"""Which warnings hold, when a model counts as worse, and what the console repeats."""

import json
import logging

import numpy as np
import pytest

from byzmd.cli import console
from byzmd.common.errors import InputError, RunError
from byzmd.common.job import make_job
from byzmd.master.page.notices import decline, trouble, warnings
from byzmd.master.page.run import Run
from byzmd.master.record.state import RunState


def test_warnings_about_missing_workers_pass_when_they_are_back(tmp_path):
    run, held = Run(tmp_path, make_job()), []
    for kind, text, fields in [
        ("margin", "a thin margin", {"margin": 1}),
        ("margin", "no margin", {"margin": 0}),
        ("slow", "e is slow", {"worker": "e"}),
        ("unfit", "d leaves", {"worker": "d"}),
        ("reconnected", "", {"worker": "e"}),
        ("margin_back", "", {}),
        ("reconnected", "", {"worker": "d"}),
        ("punctual", "", {"worker": "e"}),
    ]:
        with (tmp_path / "events.jsonl").open("a") as events:
            print(json.dumps({"round": 4, "event": kind, "message": text} | fields), file=events)
        run.catch_up()
        held.append(warnings(run))
    assert [len(texts) for texts in held] == [0, 1, 2, 3, 3, 2, 1, 0] and held[6] == ["e is slow"]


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
def test_only_a_large_and_lasting_rise_of_the_loss_is_a_decline(losses, worse, tmp_path):
    run = Run(tmp_path, make_job())
    run.metrics["loss"].add(list(enumerate(losses, 1)))
    assert bool(decline(run)) == worse


def test_the_cause_on_the_page_names_no_folder_and_quotes_no_file(tmp_path):
    folder = tmp_path / "secret place" / "run"
    run = Run(folder, make_job(out=folder))
    full = RunError(f"cannot write {folder}/job.toml or /secret/x.csv: no space")
    errors = full, InputError("the cell 'secret' is no number"), KeyError("secret")
    causes = []
    for error in errors:
        run.state = RunState.after(error, 3)
        causes.append(trouble(run)["cause"])
    assert causes[0] == "cannot write job.toml or x.csv: no space" and "secret" not in str(causes)


def test_a_line_of_progress_does_not_repeat_a_stale_loss(capsys, monkeypatch):
    monkeypatch.setattr(console, "LINE_PERIOD", 0)
    handler = console.PlainLines()
    rest = {"rounds": 9, "metrics": {"loss": 0.5}}
    rest |= {"excluded": [], "readmitted": [], "constraints": []}
    for number, measured in (1, 1), (2, 1), (4, 3):
        progress = rest | {"round": number, "measured_round": measured}
        fields = {"progress": progress, "count": (number, 9), "levelno": logging.DEBUG}
        handler.emit(logging.makeLogRecord(fields))
    expected = ["round 1/9  loss 0.5", "round 2/9", "round 4/9  loss 0.5  (of round 3)"]
    assert capsys.readouterr().err.splitlines() == expected
