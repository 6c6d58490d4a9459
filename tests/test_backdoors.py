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
    with pytest.raises(InputError, match="with_trigger"):
        success(attack="plant")


@pytest.mark.slow
def test_a_torch_problem_takes_the_users_trigger(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "triggered.py").write_text(TORCH)
    job = {"problem": f"{tmp_path / 'triggered.py'}:problem", "attack": "plant:0.5"}
    assert success(**job) > 0.8 > 0.3 > success(**job, defense="oracle")
