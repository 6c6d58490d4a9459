"""Gradients of single rows, against autograd and Opacus."""

import copy

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from support.networks import DEVICES, blobs
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.utils import parameters_to_vector
from torch.nn.utils.rnn import pack_sequence, pad_sequence
from torch.utils.data import ChainDataset, DataLoader, SubsetRandomSampler, TensorDataset

from byzmd.common.errors import InputError
from byzmd.common.problems.base import Shard
from byzmd.torch import TorchProblem

WORKER = Shard(0, 1, None, 4)
ROWS = [5, 0, 3, 2, 7]


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


def row_gradients(problem, rows=ROWS):
    return problem.row_gradients(problem.initial_weights(), np.array(rows))


def images():
    return TensorDataset(torch.randn(8, 1, 6, 6), torch.arange(8) % 3)


def cnn():
    return nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.GroupNorm(2, 4), nn.Tanh(), nn.Flatten(), nn.Linear(64, 3)
    )


def convolutional():
    return cnn(), cross_entropy, DataLoader(images(), 4)


def frozen_backbone():
    backbone = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).requires_grad_(False).eval()
    return nn.Sequential(backbone, nn.Linear(4, 3)), cross_entropy, DataLoader(blobs(), 4)


def sentences():
    return [(torch.randn(2 + row % 3, 4), torch.tensor(row % 3)) for row in range(8)]


def collating(join):
    def collate(samples):
        inputs, targets = zip(*samples, strict=True)
        return join(list(inputs)), torch.stack(targets)

    return collate


class Pooled(nn.Linear):
    """It has no mask, so padding would change its output."""

    def forward(self, tokens):
        return super().forward(tokens).mean(1)


def padded():
    collate = collating(lambda inputs: pad_sequence(inputs, batch_first=True))
    return Pooled(4, 3), cross_entropy, DataLoader(sentences(), 4, collate_fn=collate)


class Recurrent(nn.LSTM):
    def forward(self, tokens):
        return super().forward(tokens)[1][0][-1]


def recurrent():
    data = TensorDataset(torch.randn(8, 5, 4), torch.arange(8) % 3)
    return Recurrent(4, 3, batch_first=True), cross_entropy, DataLoader(data, 4)


def packed():
    collate = collating(lambda inputs: pack_sequence(inputs, enforce_sorted=False))
    return Recurrent(4, 3), cross_entropy, DataLoader(sentences(), 4, collate_fn=collate)


class Branching(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs if inputs.sum() > 84 else -inputs)


def branching():
    return Branching(4, 3), cross_entropy, DataLoader(blobs(), 4)


def mixing_loss():
    def loss(output, target):
        return cross_entropy(output + output.mean(0), target)

    return nn.Linear(4, 3), loss, DataLoader(blobs(), 4)


def penalized():
    module = nn.Linear(4, 3)
    weight = module.weight

    def loss(output, target):
        return cross_entropy(output, target) + weight.square().sum()

    return module, loss, DataLoader(blobs(), 4)


def tied():
    twice, last = nn.Linear(4, 4), nn.Linear(4, 4)
    last.weight = twice.weight
    return nn.Sequential(twice, nn.Tanh(), twice, last), cross_entropy, DataLoader(blobs(), 4)


class Judging(nn.Linear):
    def loss(self, output, target):
        return cross_entropy(output * self.bias, target)


def own_loss():
    module = Judging(4, 3)
    return module, module.loss, DataLoader(blobs(), 4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "case",
    [
        *(convolutional, frozen_backbone, padded, recurrent, packed, branching),
        *(mixing_loss, penalized, tied, own_loss),
    ],
)
def test_each_row_has_the_gradient_that_autograd_gives_it_alone(case, device):
    module, loss, loader = case()
    trained, expected = [p for p in module.parameters() if p.requires_grad], []
    for row in ROWS:
        inputs, target = loader.collate_fn([loader.dataset[row]])
        gradients = torch.autograd.grad(loss(module(inputs), target), trained)
        expected.append(parameters_to_vector(gradients).numpy())
    problem = TorchProblem(WORKER, module, loss, loader, device=device)
    tolerance = 1e-4 if device == "cpu" else 1e-2  # cuDNN multiplies in TensorFloat-32.
    np.testing.assert_allclose(row_gradients(problem), expected, atol=tolerance)
    np.testing.assert_allclose(row_gradients(problem, ROWS[:1]), expected[:1], atol=tolerance)


@pytest.mark.parametrize("device", DEVICES)
def test_a_packed_batch_has_the_mean_of_its_rows_gradients(device):
    module, loss, loader = packed()
    whole = DataLoader(loader.dataset, 8, collate_fn=loader.collate_fn)
    problem = TorchProblem(Shard(0, 1, None, 8), module, loss, whole, device=device)
    found = problem.gradient(problem.initial_weights(), np.random.default_rng(0))
    np.testing.assert_allclose(found, row_gradients(problem, range(8)).mean(0), atol=1e-3)


@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_opacus_finds_the_same_gradients():
    opacus = pytest.importorskip("opacus")
    module, data = cnn(), images()
    theirs = opacus.GradSampleModule(copy.deepcopy(module))
    inputs, target = data[ROWS]
    cross_entropy(theirs(inputs), target).backward()
    expected = torch.cat([p.grad_sample.flatten(1) for p in theirs.parameters()], dim=1)
    found = row_gradients(TorchProblem(WORKER, module, cross_entropy, data))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_rows_of_one_shape_take_one_pass():
    module, calls = cnn(), []
    module.register_forward_hook(lambda *_: calls.append(1))
    row_gradients(TorchProblem(WORKER, module, cross_entropy, images()))
    assert len(calls) == 1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("last", [nn.Linear, Branching])
def test_dropout_follows_no_seed_and_differs_between_rows(last, device):
    module, data = nn.Sequential(nn.Dropout(), last(64, 1)), [(torch.ones(64), torch.ones(1))] * 8
    problem, masks = TorchProblem(WORKER, module, mse_loss, data, device=device), set()
    for _ in range(2):
        problem.gradient(problem.initial_weights(), np.random.default_rng(0))
        torch.manual_seed(0)
        masks |= {row.tobytes() for row in row_gradients(problem) == 0}
    assert len(masks) == 2 * len(ROWS)


def test_flipped_labels_reach_the_rows():
    module, (inputs, labels) = cnn(), images().tensors
    liar = TorchProblem(WORKER, module, cross_entropy, TensorDataset(inputs, labels)).flip_labels()
    wrong = TorchProblem(WORKER, module, cross_entropy, TensorDataset(inputs, 2 - labels))
    np.testing.assert_array_equal(row_gradients(liar), row_gradients(wrong))


class Centred(nn.Module):
    def __init__(self, in_place):
        super().__init__()
        self.in_place = in_place
        self.register_buffer("centre", torch.zeros(()), persistent=in_place)

    def forward(self, inputs):
        if self.in_place:
            self.centre.lerp_(inputs.detach().mean(), 0.1)
        else:
            self.centre = self.centre.lerp(inputs.detach().mean(), 0.1)
        return inputs - self.centre


@pytest.mark.parametrize(
    "layer",
    [
        nn.BatchNorm2d(1),
        nn.BatchNorm2d(1, track_running_stats=False).eval(),
        nn.SyncBatchNorm(1),
        nn.InstanceNorm2d(1, track_running_stats=True),
        nn.Embedding(2, 2, max_norm=1),
        Centred(in_place=True),
        Centred(in_place=False),
    ],
)
def test_a_layer_that_mixes_rows_is_refused_by_name(layer):
    problem = TorchProblem(WORKER, nn.Sequential(layer, cnn()), cross_entropy, images())
    for _ in range(2):
        with pytest.raises(InputError, match=rf"module's layer 0 \({type(layer).__name__}\)"):
            row_gradients(problem)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (ChainDataset([]), "not an IterableDataset"),
        (DataLoader(blobs(), batch_size=None), "batch_size=None"),
        (DataLoader(blobs(), 4, sampler=SubsetRandomSampler([1, 1, 2])), "no sampler"),
        (DataLoader(blobs(), batch_sampler=[[0, 1]]), "no sampler or batch_sampler"),
        (DataLoader(blobs(), 2), r"batch_size=shard\.batch_size"),
    ],
)
def test_data_without_one_position_for_each_row_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        row_gradients(TorchProblem(WORKER, nn.Linear(4, 3), cross_entropy, data))


def test_class_weights_that_would_cancel_get_a_warning():
    loss = nn.CrossEntropyLoss(torch.tensor([1.0, 2.0, 3.0]))
    with pytest.warns(UserWarning, match="reduction='sum'"):
        row_gradients(TorchProblem(WORKER, nn.Linear(4, 3), loss, blobs()))
