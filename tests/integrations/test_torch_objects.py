"""Losses that have parameters, and batches and outputs that are more than tensors."""

from collections import OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from support.networks import DEVICES, blobs, tiny_language_model
from torch import nn
from torch.nn.functional import cross_entropy, one_hot
from torch.nn.utils import parameters_to_vector
from torch.nn.utils.rnn import pack_sequence

import byzmd
from byzmd.common import specs
from byzmd.common.problems.base import Shard
from byzmd.torch import TorchProblem, loss_state_dict, state_dict
from byzmd.torch.objective import moved

MASTER, WORKER = Shard(None, 1, None, 240), Shard(0, 1, None, 240)
JOB = {"workers": 1, "rounds": 5, "defense": "mean", "step": 0.001, "average": "last", "seed": 0}


def gradient(problem):
    return problem.gradient(problem.initial_weights(), np.random.default_rng(0))


class Head(nn.Module):
    """A loss that holds the last layer, as ArcFace and a CRF do."""

    def __init__(self, dropout=0.0):
        super().__init__()
        self.dropout, self.classes = nn.Dropout(dropout), nn.Linear(2, 3)

    def forward(self, features, target):
        return cross_entropy(self.classes(self.dropout(features)), target)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("as_method", [False, True])
def test_the_parameters_of_a_loss_follow_the_modules(as_method, device):
    module, head, (inputs, labels) = nn.Linear(4, 2), Head(), blobs().tensors
    parameters = [*module.parameters(), *head.parameters()]
    expected = parameters_to_vector(torch.autograd.grad(head(module(inputs), labels), parameters))
    loss = head.forward if as_method else head
    problem = TorchProblem(WORKER, module, loss, blobs(), device=device)
    rows = problem.row_gradients(problem.initial_weights(), np.arange(240))
    for found in gradient(problem), rows.mean(0):
        np.testing.assert_allclose(found, expected, atol=1e-3)


def with_head(shard):
    torch.manual_seed(0)
    return TorchProblem(shard, nn.Linear(4, 2), Head(dropout=0.5), blobs(), test=blobs())


def test_a_trained_loss_is_stored_and_measured_without_its_dropout(tmp_path):
    result = byzmd.simulate(problem=f"{__file__}:with_head", out=tmp_path, **JOB)
    torch.manual_seed(0)
    head, module, (inputs, labels) = Head(), nn.Linear(4, 2), blobs().tensors
    assert not torch.equal(loss_state_dict(tmp_path)["classes.weight"], head.classes.weight)
    module.load_state_dict(state_dict(tmp_path))
    head.load_state_dict(loss_state_dict(tmp_path))
    assert result["metrics"]["loss"] == pytest.approx(head(module(inputs), labels).item())


def test_a_worker_keeps_its_own_class_weights():
    theirs, ours = (nn.CrossEntropyLoss(torch.full([3], weight)) for weight in (1.0, 2.0))
    state = TorchProblem(MASTER, nn.Linear(4, 3), theirs, None).fixed_state()
    TorchProblem(WORKER, nn.Linear(4, 3), ours, blobs()).load_fixed_state(state)
    assert ours.weight.tolist() == [2, 2, 2]


def test_parameters_that_nothing_has_registered_get_a_warning():
    head = Head()
    problem = TorchProblem(WORKER, nn.Linear(4, 2), lambda *given: head(*given), blobs())
    with pytest.warns(UserWarning, match="that are not trained"):
        gradient(problem)


Pair = namedtuple("Pair", "tensor name")


@dataclass(frozen=True)
class Record:
    tensor: torch.Tensor


@pytest.mark.parametrize("device", ["meta", *["cuda"] * torch.cuda.is_available()])
@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda t: Pair(t, "word"), lambda pair: pair.tensor),
        (lambda t: (t, [t]), lambda nested: nested[1][0]),
        (lambda t: OrderedDict(key=t), lambda mapping: mapping["key"]),
        (lambda t: defaultdict(list, key=t), lambda mapping: mapping["key"]),
        (Record, lambda record: record.tensor),
        (lambda t: pack_sequence([t]), lambda packed: packed.data),
    ],
)
def test_a_batch_keeps_its_type_on_a_device(wrap, unwrap, device):
    batch = wrap(torch.ones(2))
    found = moved([batch], torch.device(device))[0]
    assert type(found) is type(batch)
    assert (unwrap(found).device.type, unwrap(batch).device.type) == (device, "cpu")
    assert getattr(found, "batch_sizes", torch.ones(1)).device.type == "cpu"


def test_a_loop_leaves_alone_the_buffers_that_travel_would_change(monkeypatch):
    monkeypatch.setattr("byzmd.torch.loop.take_turns", lambda layout, *_: layout)
    module = nn.Linear(1, 1)
    for name, value in {"count": 7, "hash": 2**24 + 1, "mask": -np.inf, "gap": np.nan}.items():
        module.register_buffer(name, torch.tensor([value]))
    assert [entry.names for entry in byzmd.torch.join(module).part("measured")] == [("count",)]


class Successor(nn.Linear):
    """Of 3 tokens, it predicts the one above each."""

    def __init__(self, wrap):
        super().__init__(1, 1)
        self.wrap = wrap

    def forward(self, input_ids):
        return self.wrap(logits=one_hot((input_ids + 1) % 3, 3).float())


@pytest.mark.parametrize("wrap", [dict, SimpleNamespace])
@pytest.mark.parametrize(
    ("labels", "accuracy"), [([1, 2, 0], 2 / 3), ([0, 1, 1], 1 / 2), ([0, 1, -100], 1)]
)
def test_logits_get_an_accuracy_on_shifted_and_on_repeated_labels(wrap, labels, accuracy):
    test = [{"input_ids": torch.tensor([0, 1, 1]), "labels": torch.tensor(labels)}]
    problem = TorchProblem(MASTER, Successor(wrap), lambda *_: 0.0, None, test=test)
    assert problem.evaluate(problem.initial_weights())["accuracy"] == accuracy


@pytest.mark.slow
def test_the_lora_example_learns_and_loads_back_as_an_adapter(tmp_path, monkeypatch):
    pytest.importorskip("peft")
    tiny_language_model(tmp_path / "base")
    name = f"{Path(__file__).parents[2] / 'examples' / 'lora.py'}:problem"
    example = specs.load(name).__globals__
    monkeypatch.setitem(example, "BASE", str(tmp_path / "base"))
    monkeypatch.setitem(example, "topics", {"assert": example["topics"]["assert"] * 2})

    job = {"workers": 1, "rounds": 20, "batch_size": 8, "seed": 0}
    metrics = byzmd.simulate(problem=name, out=tmp_path / "run", **job)["metrics"]
    first = example["problem"](MASTER)
    assert metrics["loss"] < first.evaluate(first.initial_weights())["loss"] - 0.2

    loaded = example["adapter"](tmp_path / "run", tmp_path / "adapter")
    monkeypatch.setitem(example, "network", lambda: loaded.requires_grad_())
    again = example["problem"](MASTER)
    assert again.evaluate(again.initial_weights()) == pytest.approx(metrics)
    assert set(metrics) == {"accuracy", "loss"}
