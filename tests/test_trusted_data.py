"""Rows at the master judge the sites, whatever the majority says."""

import numpy as np
import polars as pl
import pytest

import byzmd
from byzmd.common.errors import InputError

LIARS = {"byzantine": 3, "attack": "label-flip"}
OWN = """
import numpy as np

class Mean:
    def __init__(self, shard, centre=1.0):
        self.centre = centre

    def initial_weights(self):
        return np.zeros(20)

    def gradient(self, weights, rng):
        return weights - self.centre + 0.3 * rng.standard_normal(20)

    def evaluate(self, weights):
        return {"error": abs(weights - 1).mean()}

    def trusted(self, path):
        return Mean(None, float(path.read_text()))
"""
TORCH = """
import torch
from byzmd.torch import TorchProblem

def rows(count):
    inputs = torch.randn(count, 6)
    return torch.utils.data.TensorDataset(inputs, (inputs[:, 0] > 0).long())

def problem(shard):
    torch.manual_seed(shard.index or 9)
    parts = torch.nn.Linear(6, 2), torch.nn.CrossEntropyLoss(), rows(200)
    return TorchProblem(shard, *parts, test=rows(500), trusted=lambda at: rows(int(at.read_text())))
"""


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    label = rng.integers(4, size=1500)
    x = rng.standard_normal((4, 12))[label] + rng.standard_normal((1500, 12))
    return pl.DataFrame(x).with_columns(label=label)


@pytest.fixture
def run(frame, tmp_path):
    frame[200:].write_csv(tmp_path / "rows.csv")
    job = {"problem": "logistic", "target": "label", "data": tmp_path / "rows.csv", "seed": 0}

    def run(rows=frame[:100], **settings):
        rows.write_csv(tmp_path / "trusted.csv")
        given = {"trusted_data": tmp_path / "trusted.csv", "workers": 5, "rounds": 60}
        return byzmd.simulate(**job | given | settings)

    return run


def accuracy(result):
    return result["metrics"]["accuracy"]


@pytest.mark.parametrize(
    "more",
    [{}, {"attack": "huge"}, {"local_steps": 3, "step": 0.1}, {"epsilon": 8, "compress": "int8"}],
)
def test_the_model_survives_a_lying_majority(run, more):
    result = run(**LIARS | more)
    assert accuracy(result) > 0.85
    assert {*result["unusual"], *result["excluded"]} == {"worker-2", "worker-3", "worker-4"}
    assert result["fit"] == "stochastic"


def test_without_the_rows_it_does_not(run):
    assert accuracy(run(**LIARS, trusted_data=None, fit="stochastic")) < 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: rows[:10], "needs 30 rows"),
        (lambda rows: rows.filter(label=0), "commonest outcome"),
        (lambda rows: rows.filter(pl.col("label") < 2), "lack a class"),
        (lambda rows: rows.with_columns(label=3 - pl.col("label")), "no site agrees"),
        (lambda rows: rows, None),
    ],
)
def test_poor_rows_are_named_and_do_no_harm(run, frame, change, words):
    result = run(change(frame[:200]))
    assert accuracy(result) > accuracy(run(defense="mean", trusted_data=None)) - 0.015
    assert words in str(result["warnings"]) if words else not result["warnings"]


def test_rows_that_most_sites_contradict_are_named(run, frame):
    swapped = frame[:100].with_columns(pl.col("label").replace({0: 1, 1: 0}))
    assert "most sites disagree" in str(run(swapped, partition="dirichlet:0.5")["warnings"])


@pytest.mark.slow
def test_a_resumed_run_is_the_same(run, tmp_path):
    job = LIARS | {"out": tmp_path / "run", "average": "last"}
    run(**job, rounds=30)
    assert run(**job, resume=True)["metrics"] == run(**job | {"out": None})["metrics"]
    assert '"disagreement"' in (tmp_path / "run" / "evidence.jsonl").read_text()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fit": "exact"}, "--trusted-data is given"),
        ({"local_epochs": 1}, "leave out --local-epochs"),
        ({"constraint": "loss[label=0]<=1"}, "no constraints"),
        ({"trusted_data": "nowhere.csv"}, "no such file"),
    ],
)
def test_what_does_not_work_with_them_is_refused(run, settings, words):
    with pytest.raises(InputError, match=words):
        run(**settings)


def test_a_users_problem_needs_one_method(tmp_path):
    (tmp_path / "own_mean.py").write_text(OWN)
    (tmp_path / "centre").write_text("1.1")
    job = {"workers": 5, "byzantine": 3, "attack": "sign-flip", "rounds": 100, "step": 0.1}
    job["trusted_data"] = tmp_path / "centre"
    result = byzmd.simulate(**job, problem=f"{tmp_path / 'own_mean.py'}:Mean")
    assert result["metrics"]["error"] < 0.1
    with pytest.raises(InputError, match=r"trusted\(\)"):
        byzmd.simulate(**job)


@pytest.mark.slow
def test_a_torch_problem_reads_them_with_its_own_function(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "trusting.py").write_text(TORCH)
    (tmp_path / "count").write_text("100")
    job = {"problem": f"{tmp_path / 'trusting.py'}:problem", "workers": 5, "rounds": 60, **LIARS}
    assert accuracy(byzmd.simulate(**job, trusted_data=tmp_path / "count")) > 0.85
