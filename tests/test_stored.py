"""What an earlier release stored still opens. The files in tests/stored are never regenerated."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from support.folders import lines

import byzmd
from byzmd.common import wire
from byzmd.common.errors import SiteDeclines
from byzmd.common.job import make_job
from byzmd.common.problems import Source
from byzmd.worker.compute.workload import Workload
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.gate import Gate
from byzmd.worker.site.policy import Policy
from byzmd.worker.site.site import Site

STORED = Path(__file__).parent / "stored" / "format-1"
SECOND = STORED.with_name("format-2")
"""A run that was stopped, and a site's policy and ledger, of 938192f."""


def test_a_run_goes_on_with_its_evidence(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    before = json.loads((run / "result.json").read_text())
    result = byzmd.simulate(resume=True, out=run, rounds=300)
    assert result["exclusions"] == before["exclusions"] != {}
    assert result["metrics"]["excess_risk"] < before["metrics"]["excess_risk"]
    assert [line["round"] for line in lines(run)] == list(range(1, 301))


def test_a_run_has_a_report(spawn, tmp_path):
    spawn("report --out report.html", STORED / "run").wait()
    assert "worker-4" in (tmp_path / "report.html").read_text()


def test_a_job_file_runs():
    assert byzmd.simulate(STORED / "run" / "job.toml")["excluded"] == ["worker-4"]


def test_a_model_predicts():
    rows = [{"age": 80, "ward": "east"}, {"age": 55, "ward": "east"}, {"age": 55, "ward": "west"}]
    assert byzmd.load(STORED / "model").predict(rows).tolist() == ["ill", "well", "ill"]


def test_a_stopped_run_on_a_table_goes_on_with_the_same_rows(tmp_path):
    run = shutil.copytree(SECOND, tmp_path / "copy") / "run"
    done, schema = len(lines(run)), json.loads((run / "schema.json").read_text())
    result = byzmd.simulate(resume=True, out=run, pace=0)
    assert result["excluded"] == ["worker-4"] and result["exclusions"]["worker-4"]["round"] < done
    assert result["metrics"]["accuracy"] > 0.8
    assert [line["round"] for line in lines(run)] == list(range(1, result["rounds"] + 1))
    assert (
        json.loads((run / "schema.json").read_text())["columns"][0]["center"]
        == schema["columns"][0]["center"]
    )


def test_a_policy_and_a_ledger_still_hold(tmp_path):
    site = shutil.copytree(SECOND, tmp_path / "copy")
    policy = Policy.read(site / "policy.toml")
    assert policy == Policy(("logistic",), ("state",), ("age", "ward"), (), 100, 2)
    workload = Workload(Source(data=site / "rows.csv"))
    gate = Gate(Site(Audit(), policy, site / "rows.csv.ledger"), workload)
    job = make_job(problem="logistic", target="state", rounds=10)
    brief = replace(job.brief((site / "run" / "schema.json").read_text()), run="2" * 16)
    with pytest.raises(SiteDeclines, match=r"has used ε = (1\.9\d|2) of 2"):
        gate.set_up(wire.encode_setup(brief))
