"""A run that goes wrong: the page, its title, the report, status and /metrics tell one story."""

import json
import os
import re
import signal
import threading
import time
from pathlib import Path
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect
from support.folders import lines
from support.processes import PATIENCE

import byzmd
from byzmd.cli.status import describe
from byzmd.master.record import state as state_writer
from byzmd.master.record.state import SILENCE, read_state
from byzmd.master.status import stored_status

pytestmark = pytest.mark.browser

ENDLESS = "--dim 20 --rounds 1000000 --pace 0.02 --seed 0 --dashboard 0 --out run"
PAGE = r"live page is at (\S+)"


def expect_state(page, name, folder=None):
    """With the `folder` of a master that lives, also ask its status and its metrics."""
    expect(page.locator("#phase")).to_have_text(name)
    assert page.title().startswith(name)
    if folder:
        assert stored_status(folder)["state"] == name
        with urlopen(page.url.partition("#")[0] + "metrics") as answer:
            assert re.findall(r'phase="(\w+)"} 1', answer.read().decode()) == [name]


@pytest.mark.slow
def test_a_frozen_master_is_stalled_and_a_killed_one_has_stopped(spawn, visit, report, tmp_path):
    run, folder = spawn(f"run --workers 2 {ENDLESS} --keep-dashboard"), tmp_path / "run"
    page = visit(run.wait_for(PAGE)[1])
    expect(page.locator("#verdict")).to_contain_text("never excluded")
    expect_state(page, "training", folder)

    run.signal(signal.SIGSTOP)
    past = time.time() - 5 * SILENCE  # Instead of waiting for that long.
    for name in "state.json", "history.jsonl":
        os.utime(folder / name, (past, past))
    expect_state(page, "stalled", folder)
    expect(page.locator("#headline")).to_contain_text(re.compile(r"last round ended [\d.]+ s ago"))
    run.signal(signal.SIGCONT)
    expect_state(page, "training", folder)

    page.locator("#picker").select_option("worker-0")
    expect(page.locator("#verdict")).to_contain_text("worker-0")
    hidden = visit(page.url)
    hidden.evaluate("void (window.setTimeout = () => 0)")  # A hidden tab's timers hardly run.
    hidden.wait_for_event("request", lambda asked: asked.url.endswith("?later"))
    run.kill()
    stopped = f"The run stopped at round {len(lines(folder)):,}."
    for one in page, hidden, visit(report(folder)):
        expect_state(one, "stopped")
        expect(one.locator("#headline")).to_have_text(stopped)
        expect(one.locator("#advice")).to_contain_text("--resume")
    assert f"--resume --out {folder}" in describe(stored_status(folder))
    page.wait_for_event("requestfailed")
    expect_state(page, "stopped")


@pytest.mark.slow
def test_the_page_gives_the_terminals_reason_when_too_many_workers_die(spawn, visit, tmp_path):
    run = spawn(f"run --workers 3 {ENDLESS}")
    page = visit(run.wait_for(PAGE)[1])
    expect_state(page, "training")
    workers = [child for child in run.children() if "byzmd.worker" in child.cmdline()]
    workers[0].kill()
    expect(page.locator("#notices")).to_contain_text("absences have eaten the margin")
    assert page.locator("#notices").bounding_box()["y"] < page.locator("#map").bounding_box()["y"]
    assert "1 warning" in page.title()

    workers[1].kill()
    reason = run.wait_for("error: (cannot go on without .*)")[1]
    expect_state(page, "failed")
    expect(page.locator("#cause")).to_contain_text(reason)
    assert stored_status(tmp_path / "run")["cause"] == reason
    assert reason in lines(tmp_path / "run", "events")[-1]["message"]
    run.wait(1)


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "left"])
def test_a_master_with_remote_workers_starts_waits_and_goes_on(spawn, visit, tmp_path, ending):
    master = spawn(f"master --listen 127.0.0.1:0 --workers 1 {ENDLESS}")
    page, folder = visit(master.wait_for(PAGE)[1]), tmp_path / "run"
    expect_state(page, "starting")
    worker = spawn(f"worker {master.address} --name north")
    expect(page.locator("#verdict")).to_contain_text("north was never excluded")
    worker.signal(ending)
    expect_state(page, "waiting", folder)
    cause = "waiting for north" if ending == signal.SIGKILL else "--quorum"
    expect(page.locator("#cause")).to_contain_text(cause)
    expect(page.locator("#worker-state")).to_have_text("absent")
    expect(page.locator("#verdict")).to_contain_text("that its connection holds")
    assert [worker["state"] for worker in stored_status(folder)["workers"]] == ["absent"]
    assert spawn(f"status {master.address} --json").result()["state"] == "waiting"
    spawn(f"worker {master.address} --name north")
    expect_state(page, "training", folder)
    master.signal(signal.SIGINT)
    expect_state(page, "stopped")
    expect(page.locator("#cause")).to_contain_text("told to stop")
    master.wait(1)
    assert lines(folder, "evidence")[-1]["round"] == len(lines(folder))


@pytest.mark.slow
def test_a_failure_before_the_first_round_is_shown_though_nothing_is_stored(spawn, visit, tmp_path):
    master = spawn("master --listen 127.0.0.1:0 --workers 2 --dashboard 0 --out run")
    page = visit(master.wait_for(PAGE)[1])
    expect_state(page, "starting")
    master.wait_for("listening on")
    master.signal(signal.SIGTERM)
    expect(page.locator("#headline")).to_have_text("The run stopped before its first round.")
    master.wait(1)
    assert not (tmp_path / "run").exists()


def test_a_run_that_diverges_says_so_and_blames_no_worker(table, visit, report, tmp_path):
    job = {
        "problem": "linear",
        "data": table,
        "target": "level",
        "ignore": "sick",
        "workers": 5,
        "fit": "stochastic",
    }
    with pytest.raises(byzmd.RunError) as error:
        byzmd.simulate(**job, step=50, seed=0, out=(folder := tmp_path / "run"))
    number = re.search(r"round (\d+)", str(error.value))[1]
    headline = f"Training diverged in round {number}."
    page = visit(report(folder))
    expect_state(page, "failed")
    expect(page.locator("#headline")).to_have_text(headline)
    expect(page.locator("#advice")).to_contain_text("lower --step")
    told = describe(stored_status(folder))
    assert headline in told and headline in lines(folder, "events")[-1]["message"]
    assert "--resume" not in told + page.inner_text("main")
    assert "workers were excluded" not in page.inner_text("main")
    for name in page.locator("#picker option").all_inner_texts():
        page.locator("#picker").select_option(name)
        expect(page.locator("#verdict")).to_contain_text(name)
        assert "What to check" not in page.inner_text("#verdict")


@pytest.mark.slow
def test_a_kept_page_outlives_a_divergence_with_its_cause_and_step(table, spawn, visit):
    job = f"--problem linear --data {table} --target level --ignore sick --step 50 --seed 0"
    run = spawn(f"simulate {job} --dashboard 0 --keep-dashboard")
    url = run.wait_for(r"has failed: .*round (\d+).*the page stays up at (\S+)")
    page = visit(url[2])
    expect(page.locator("#headline")).to_have_text(f"Training diverged in round {url[1]}.")
    expect(page.locator("#cause")).to_contain_text("The step was 50.")
    run.signal(signal.SIGINT)
    run.wait(1)


@pytest.mark.slow
def test_a_frozen_machine_shows_within_ten_seconds_and_passes(spawn, visit):
    run = spawn(f"simulate --workers 2 {ENDLESS}")
    page = visit(run.wait_for(PAGE)[1])
    expect_state(page, "training")
    (server,) = run.children()
    server.suspend()  # The kernel still takes connections, and nothing answers them.
    try:
        expect(page.locator("#phase")).to_have_text("offline", timeout=10_000)
    finally:
        server.resume()
    expect_state(page, "training")


def test_a_model_that_is_worse_than_it_started_is_not_green(table, visit, report, tmp_path):
    job = {"problem": "logistic", "data": table, "target": "sick", "ignore": "level", "seed": 0}
    result = byzmd.simulate(**job, workers=3, rounds=30, step=500, out=tmp_path)
    assert result["metrics"]["loss"] > 1
    page = visit(report(tmp_path))
    expect(page.locator("#notices")).to_contain_text(
        re.compile("0.693 to .* worse than it started")
    )
    expect(page.locator("body")).to_have_class("warned")


def test_a_run_that_patience_ends_says_so(table, visit, report, tmp_path):
    job = {"problem": "linear", "data": table, "target": "level", "ignore": "sick", "seed": 0}
    result = byzmd.simulate(**job, workers=3, patience=10, step=0.3, out=tmp_path)
    page = visit(report(tmp_path))
    early = f"stopped early, after round {result['rounds']} of 1,000"
    expect(page.locator("#progress")).to_have_text(early)
    expect(page.locator("#lead")).to_contain_text("had not improved for 10 rounds (--patience)")
    expect(page.locator("#lead")).to_contain_text(f"that of round {result['best_round']},")


def test_a_round_that_hangs_in_a_living_master_is_stalled(tmp_path, monkeypatch):
    monkeypatch.setattr(state_writer, "HEARTBEAT", 0.01)
    monkeypatch.setattr(state_writer, "OVERDUE_SECONDS", 0.05)
    writer, rounds, seen = state_writer.StateWriter(tmp_path), iter([0, 1]), threading.Event()

    def number():
        if read_state(tmp_path).name == "stalled":
            seen.set()
        return next(rounds, 1)

    writer.begin(number, pace=0)
    assert seen.wait(PATIENCE)
    writer.close()
    assert read_state(tmp_path).name == "stopped"


def test_a_first_release_folder_opens_and_a_newer_state_is_refused(visit, report, tmp_path):
    page = visit(report(Path(__file__).parents[2] / "stored/format-1/run"))
    expect_state(page, "finished")
    expect(page.locator("#verdict")).to_contain_text("worker-4 was excluded in round 7")
    (tmp_path / "state.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(byzmd.InputError, match="format"):
        read_state(tmp_path)
