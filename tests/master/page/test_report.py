"""Reading run folders, whatever state they are in, into a report."""

import json
import re
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.folders import lines
from support.limited import HERE

import byzmd
from byzmd.common.errors import InputError
from byzmd.master.page.buckets import Buckets
from byzmd.master.page.members import Members
from byzmd.master.page.report import make_report
from byzmd.master.page.run import Run
from byzmd.master.page.server import Live

SEED = 987654321
JOB = {"problem": f"{HERE}:Capped", "workers": 5, "byzantine": 2, "attack": "gaussian:100"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page") / "run"
    byzmd.simulate(**JOB, rounds=60, seed=SEED, out=folder)
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def views(*folders):
    return json.loads(re.search(r'application/json">(.*)</script>', make_report([*folders]))[1])


def test_the_report_names_each_attacker_with_its_round_and_reason_even_without_scripts(finished):
    result, (view,) = json.loads((finished / "result.json").read_text()), views(finished)
    text = make_report([finished]).replace("&#x27;", "'")
    assert result["excluded"] == ["worker-3", "worker-4"]
    for name, why in result["exclusions"].items():
        assert f"<li>run: {name} was excluded in round {why['round']}: {why['reason']}</li>" in text
    for seat, worker in enumerate(view["workers"]):
        stored = [line["states"][seat] == "X" for line in lines(finished)]
        assert [cell == "d" for cell in worker["cells"]] == stored


def test_the_report_holds_neither_the_seed_nor_a_path(finished):
    text = make_report([finished])
    assert "limited.py:Capped" in text
    assert not any(secret in text for secret in (str(SEED), HERE, str(finished)))


def test_a_run_that_was_killed_in_the_middle_of_a_line_has_a_report(copy):
    (copy / "result.json").unlink()
    history = (copy / "history.jsonl").read_text().splitlines(keepends=True)
    (copy / "history.jsonl").write_text("".join([*history[:5], "?\n", *history[6:40], '{"rou']))
    (view,) = views(copy)
    assert (view["phase"], view["round"]) == ("stopped", 40)
    assert "damaged lines in the run's logs were skipped: 1" in view["notices"]


def test_of_many_constraints_the_one_that_binds_is_charted(tmp_path):
    byzmd.simulate(problem=f"{HERE}:Many", workers=3, rounds=30, out=tmp_path / "run")
    (view,) = views(tmp_path / "run")
    assert len(view["constraints"]) == 24 and view["constraints"][-1]["name"] == "cap-99"
    assert "only the 24 constraints with the highest λ are charted" in view["notices"]


def test_runs_of_the_same_name_are_told_apart(finished, copy):
    names = [view["name"] for view in views(finished, copy)]
    assert names == [f"{finished.parent.name}/run", f"{copy.parent.name}/run"]


def test_what_is_no_run_gets_a_clear_error(copy):
    with pytest.raises(InputError, match="is not a folder"):
        make_report([copy / "job.toml"])
    with pytest.raises(InputError, match=f"did you mean {copy}"):
        make_report([copy.parent])
    (copy / "events.jsonl").write_text('{"round":0,"event":"started","message":""}\n')
    with pytest.raises(InputError, match="holds a damaged run"):
        make_report([copy])


def test_the_command_writes_into_the_run_folder_and_over_none_of_its_files(spawn, copy):
    written, refused = spawn("report run"), spawn("report run --out run/result.json")
    assert written.wait().stdout == "run/report.html\n"
    assert (copy / "report.html").read_text() == make_report([copy])
    assert "should end in .html" in refused.wait(2).log


def test_the_live_page_starts_afresh_when_a_resume_cuts_the_logs_back(copy):
    (copy / "result.json").unlink()
    live, history = Live(copy, Run.read(copy).job), copy / "history.jsonl"
    whole, kept = live.answer("/run.json"), history.read_text().splitlines(keepends=True)
    history.write_text("".join(kept[:20]))
    assert json.loads(live.answer("/run.json"))["round"] == 20
    history.write_text("".join(kept))
    assert json.loads(live.answer("/run.json"))["workers"] == json.loads(whole)["workers"]


def test_a_seat_that_changes_hands_gives_its_new_worker_a_row_of_its_own():
    members = Members(most=3)
    members.take({"event": "started", "round": 0, "workers": ["a", "b"]})
    members.take({"event": "seated", "round": 5, "seat": 0, "worker": "c"})
    members.take({"event": "seated", "round": 9, "seat": 1, "worker": "one-too-many"})
    rows = [list(members.seats(number, 2).values()) for number in (5, 6, 10)]
    assert rows == [[0, 1], [2, 1], [2]] and members.overflowed


@settings(max_examples=40)
@given(st.lists(st.integers(1, 200), min_size=1, max_size=8), st.integers(1, 9))
def test_buckets_sum_the_same_however_the_rounds_arrive(batches, count):
    buckets, rounds = Buckets(count), np.arange(1, sum(batches) + 1)
    for batch in np.split(rounds, np.cumsum(batches)[:-1]):
        buckets.add(batch, batch[:, None] ** 2)
    table = buckets.table(rounds[-1], 1)[:, 0]
    assert table.tolist() == np.bincount((rounds - 1) // buckets.width, rounds**2).tolist()
    assert len(table) <= count + 1
