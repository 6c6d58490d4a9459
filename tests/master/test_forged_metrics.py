"""One site of five sends honest sums, and false figures."""

import numpy as np
import polars as pl
import pytest

import byzmd
from byzmd.common.problems.table import Logistic
from byzmd.common.queries.base import Answer
from byzmd.common.queries.measurement import Measurement
from byzmd.worker.site.gate import Gate


@pytest.fixture
def job(tmp_path, monkeypatch):
    """As a lone master, which has no rows of its own."""
    monkeypatch.setattr(Logistic, "evaluate", lambda *_: {})
    x, noise = np.random.default_rng(0).standard_normal((2, 5000))
    outcome = np.where(x + 0.8 * noise > 1, "died", "lived")
    pl.DataFrame({"x": x, "y": outcome}).write_csv(tmp_path / "t.csv")
    settings = {"problem": "logistic", "target": "y", "data": tmp_path / "t.csv", "workers": 5}
    return settings | {"fit": "stochastic", "rounds": 30}


def test_a_forged_tally_is_named_and_moves_neither_the_auc_nor_the_positive_class(job, monkeypatch):
    honest, tally, load = byzmd.simulate(**job, seed=1), Logistic._tally, Gate._load

    def forged(self, scores, target, losses):
        is_liar = getattr(self, "lies", False)
        return (1 + 4 * is_liar) * tally(self, scores, 1 - target if is_liar else target, losses)

    def marked(gate, brief, schema, setup):
        load(gate, brief, schema, setup)
        gate._workload.problem.own.lies = setup.index == 4

    monkeypatch.setattr(Logistic, "_tally", forged)
    monkeypatch.setattr(Gate, "_load", marked)
    result = byzmd.simulate(**job, seed=1)
    assert abs(result["metrics"]["auc"] - honest["metrics"]["auc"]) < 0.03
    assert result["uncapped"]["auc"] < 0.6 and not honest["warnings"]
    assert result["positive_class"] == honest["positive_class"] == "died"
    (warning,) = result["warnings"]
    assert warning.startswith("worker-4 disagrees with the others' tallies")


def test_a_liar_is_capped_and_named_where_one_of_three_sites_sends_no_tally(job, monkeypatch):
    answer = Gate.answer

    def answering(gate, query):
        report, tensor = answer(gate, query)
        if isinstance(query, Measurement) and gate._setup.index:
            tensor = gate._workload.problem.tally(-query.weights) * 2**20 * (gate._setup.index == 2)
        return report, tensor

    monkeypatch.setattr(Gate, "answer", answering)
    result = byzmd.simulate(**job | {"workers": 3})
    assert result["metrics"]["accuracy"] > result["uncapped"]["accuracy"] + 0.1
    assert any(note.startswith("worker-2 weighs much") for note in result["metrics_notes"])


def test_what_one_site_alone_reports_under_privacy_is_no_result(job, monkeypatch):
    answer = Gate.answer

    def inventing(gate, query):
        if not isinstance(query, Measurement):
            return answer(gate, query)
        report, _ = answer(gate, query)
        return report, np.zeros(Measurement.size(gate._workload.problem))

    def ready(gate, setup, set_up=Gate.set_up):
        made = set_up(gate, setup)
        made.has_metrics = setup.index == 4
        return made

    monkeypatch.setattr(Gate, "set_up", ready)
    monkeypatch.setattr(Gate, "answer", inventing)
    monkeypatch.setattr(Measurement, "answer_privately", lambda *_: Answer(facts={"auc": 0.999}))
    assert byzmd.simulate(**job, epsilon=3)["metrics"] == {}
