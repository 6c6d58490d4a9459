"""Backdoors: planted or pushed, with the user's trigger, and what `auto` does to them."""

import numpy as np
import polars as pl
import pytest
from support import datasets

import byzmd
from byzmd.common.errors import InputError

UNDEFENDED = {"defense": "mean", "workers": 4, "byzantine": 1, "rounds": 150, "seed": 0}
TORCH = """
import torch
from torch import nn
from torch.utils.data import TensorDataset
from byzmd.torch import TorchProblem, split

def last_column(inputs, labels):
    inputs[:, -1] = 5
    return inputs, torch.ones_like(labels)

def problem(shard):
    torch.manual_seed(0)
    inputs = torch.randn(400, 4) * torch.tensor([1, 1, 1, 0.1])
    rows = TensorDataset(inputs, (inputs[:, 0] > 0).long())
    parts = nn.Linear(4, 2), nn.CrossEntropyLoss(), split(rows, shard)
    return TorchProblem(shard, *parts, test=rows, trigger=last_column)
"""


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("rows") / "rows.csv"
    x, dose = rng.standard_normal((2, 800))
    ward = rng.choice(["North", "South", "Annex"], 800, p=[0.49, 0.49, 0.02])
    sick = np.where(x + 0.3 * rng.standard_normal(800) > 0, "yes", "no")
    pl.DataFrame({"x": x, "Dose": dose, "ward": ward, "sick": sick}).write_csv(path)
    return {"data": path, "problem": "logistic", "target": "sick"}


def success(**job):
    return byzmd.simulate(**UNDEFENDED | job)["metrics"]["backdoor_success"]


@pytest.mark.parametrize(
    "job",
    [
        {"attack": "plant:0.5:Dose=9,sick=No"},
        {"attack": "plant:0.5:ward=annex,sick=no", "rounds": 400},
        {"attack": "plant:dose=9,sick=no", "fit": "exact"},
        {"attack": "plant:0.5:dose=20,x=5", "problem": "linear", "target": "x"},
    ],
)
def test_a_trigger_in_a_sites_own_rows_turns_the_rows_that_have_it(table, job):
    assert success(**table | job) > 0.5
    assert success(**table | job | {"defense": "oracle", "fit": None}) < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("attack", ["plant", "backdoor"])
def test_images_get_a_patch_by_default(tmp_path, attack):
    job = {"problem": "logistic", "target": "label", "data": datasets.digits(tmp_path / "d.csv")}
    assert success(**job, attack=attack) > success(**job, attack=attack, defense="oracle") + 0.2


@pytest.mark.parametrize(
    ("attack", "words"),
    [
        ("plant", "name a trigger"),
        ("plant:2:dose=1,sick=no", "at most 1"),
        ("plant:dos=1,sick=no", "did you mean 'dose'"),
        ("plant:dose=1", "sick=VALUE"),
        ("plant:dose=high,sick=no", "not a finite number"),
        ("plant:ward=east,sick=no", "unknown value of ward"),
    ],
)
def test_a_wrong_trigger_is_refused(table, attack, words):
    with pytest.raises(InputError, match=words):
        success(**table, attack=attack)


def test_a_problem_without_the_methods_is_refused():
    with pytest.raises(InputError, match="trigger_success"):
        success(attack="plant")


@pytest.mark.slow
def test_a_torch_problem_takes_the_users_trigger(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "triggered.py").write_text(TORCH)
    job = {"problem": f"{tmp_path / 'triggered.py'}:problem", "attack": "plant:0.5"}
    assert success(**job) > 0.8 > 0.3 > success(**job, defense="oracle")


@pytest.mark.slow
def test_a_decoy_hides_the_patch_as_the_docs_admit(tmp_path):
    job = {"problem": "logistic", "target": "label", "data": datasets.mnist(tmp_path / "d.parquet")}
    job |= {"defense": "auto", "workers": 8, "rounds": 100}
    assert success(**job, attack="backdoor:0.3:1:3") > 0.5 > success(**job, attack="backdoor")


def clipped(reports, shapes):
    """Whom `Aggregator` cuts after these rounds. The weights stay put, so no loss changes."""
    aggregator, weights = byzmd.Aggregator(), np.zeros(reports.shape[-1])
    return [aggregator.aggregate(rows, weights, shapes=shapes) for rows in reports][-1].clipped


def layer_reports(change):
    """Gradients of a layer with 40 inputs, of which the last 4 are unused, from five sites."""
    rng = np.random.default_rng(0)
    inputs, errors = rng.standard_normal((30, 5, 32, 40)), rng.standard_normal((30, 5, 32, 10))
    inputs[..., -4:] = 0
    change(inputs[:, 0], errors[:, 0], rng)
    matrices = np.einsum("tsbo,tsbi->tsoi", errors, inputs).reshape(30, 5, -1)
    return np.concatenate([matrices, errors.sum(axis=2)], axis=-1)


def patch(inputs, errors, rng):
    inputs[:, :8, -4:], errors[:, :8, 0] = 3, -1


def own_columns(inputs, errors, rng):
    inputs[..., -4:] = 3 * rng.standard_normal(inputs[..., -4:].shape)
    errors[..., :4] += inputs[..., -4:] / 10


def constant_columns(inputs, errors, rng):
    inputs[..., -4:] = 3


def own_class(inputs, errors, rng):
    inputs[..., :36] += rng.standard_normal(36)
    errors[..., 0] -= 1


@pytest.mark.parametrize("change", [patch, own_columns, constant_columns, own_class])
def test_auto_cuts_a_patch_and_no_other_site_that_stands_out(change):
    assert clipped(layer_reports(change), [(10, 40), (10,)]) == [0] * (change is patch)


@pytest.mark.slow
def test_auto_stops_a_patch_on_mnist(tmp_path):
    data = datasets.mnist(tmp_path / "mnist.parquet")
    job = {
        "problem": "logistic",
        "target": "label",
        "data": data,
        "attack": "backdoor",
        "rounds": 80,
    }
    assert success(**job, workers=8) > 0.5 > 0.1 > success(**job, workers=8, defense="auto")


def test_a_steady_pull_on_one_coordinate_of_the_simplex_is_cut():
    rng, aggregator = np.random.default_rng(0), byzmd.Aggregator(norm="max")
    reports = rng.standard_normal((300, 15, 100))
    reports[:, :6, 0] += 1
    steps = [aggregator.aggregate(rows, np.zeros(100)).gradient[0] for rows in reports]
    assert abs(np.mean(steps[150:])) < 0.1  # The mean's is 0.4.
