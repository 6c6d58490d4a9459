"""What an operator's tools see: the page's server, /metrics, JSON logs and the history."""

import json
import signal
import socket
from http.client import HTTPConnection

import pandas as pd
import polars as pl
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.folders import lines
from support.limited import HERE
from support.processes import PATIENCE

import byzmd

PAGE = r"live page is at http://(127\.0\.0\.1:\d+)/"


def ask(address, path, method="GET", **headers):
    connection = HTTPConnection(address, timeout=PATIENCE)
    connection.request(method, path, headers=headers)
    with connection.getresponse() as answer:
        return answer.status, answer.read().decode()


def scrape(address):
    families = text_string_to_metric_families(ask(address, "/metrics")[1])
    return {(s.name, *s.labels.values()): s.value for one in families for s in one.samples}


def test_a_kept_page_serves_the_result_as_metrics_and_every_line_of_the_log_is_json(
    spawn, tmp_path
):
    run = spawn(
        f"run --problem {HERE}:Capped --workers 3 --byzantine 1 --attack gaussian:100 --rounds 60 "
        "--deadline 100 --dashboard 0 --keep-dashboard --json --json-logs --out run"
    )
    address = run.wait_for(PAGE)[1]
    run.wait_for("the page stays up")
    metrics = scrape(address)
    for path in "/result.json", "/../job.toml", "/%3Cscript%3E":
        assert ask(address, path)[0] == 404
    assert ask(address, "/run.json", "POST")[0] == 501
    assert ask(address, "/run.json", Host="rebound.example")[0] == 403
    run.signal(signal.SIGINT)
    result = run.result()

    why = result["exclusions"]["worker-2"]
    assert metrics["byzmd_round",] == 60 and metrics["byzmd_phase", "finished"] == 1
    assert [metrics["byzmd_worker_excluded", f"worker-{k}"] for k in range(3)] == [0, 0, 1]
    assert metrics["byzmd_worker_rounds_total", "excluded"] == 61 - why["round"]
    latest = lines(tmp_path / "run", "evidence")[-1]["evidence"]
    shown = {test: metrics["byzmd_worker_evidence_ratio", test, "worker-2"] for test in latest}
    assert shown == {test: ratios[2] for test, ratios in latest.items()} and max(shown.values()) > 1
    assert metrics["byzmd_metric", "w1"] == result["metrics"]["w1"]
    multiplier = result["constraints"][0]["multiplier"]
    assert metrics["byzmd_constraint_multiplier", "tight"] == pytest.approx(multiplier, rel=1e-5)

    log = [json.loads(line) for line in run.lines]
    assert all({"time", "level", "message"} <= line.keys() for line in log)
    (told,) = (line for line in log if line.get("event") == "excluded")
    assert {key: told[key] for key in why} == why and told["worker"] == "worker-2"


def test_the_page_is_up_before_the_first_round_and_ends_with_a_killed_master(spawn):
    master = spawn("master --listen 127.0.0.1:0 --dashboard 0")
    address = master.wait_for(PAGE)[1]
    assert scrape(address)["byzmd_phase", "starting"] == 1
    assert json.loads(ask(address, "/run.json")[1])["workers"] == []
    (page,) = master.children()
    master.kill()
    while page.is_running() and page.status() != psutil.STATUS_ZOMBIE:
        psutil.wait_procs([page], timeout=0.05)
    with pytest.raises(ConnectionError):
        ask(address, "/")


def test_an_unusable_address_is_refused_before_training(spawn, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = spawn(f"simulate --dashboard {taken.getsockname()[1]}")
        garbled = spawn("simulate --dashboard yes")
        assert "address already in use. Choose another with --dashboard" in busy.wait(1).log
    assert "write PORT or HOST:PORT" in garbled.wait(2).log
    assert not list(tmp_path.glob("runs/*"))


def test_pandas_and_polars_read_the_history_in_one_call(tmp_path):
    job = {"problem": f"{HERE}:Unmeasured", "workers": 3, "rounds": 120, "defense": "mean"}
    byzmd.simulate(**job, out=tmp_path / "run")
    path = tmp_path / "run" / "history.jsonl"
    frames = pl.read_ndjson(path).to_dicts(), pd.read_json(path, lines=True).to_dict("records")
    for rows in frames:
        assert [row["round"] for row in rows] == list(range(1, 121))
        assert rows[-1]["states"] == "TTT" and rows[-1]["w1"] == pytest.approx(1, abs=0.2)
        assert rows[-1]["constraint_values"] == [None, pytest.approx(-2, abs=0.1)]
