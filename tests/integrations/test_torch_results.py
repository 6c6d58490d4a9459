"""What a network's run reports and stores, against the same figures computed without byzmd."""

from collections import UserDict

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from sklearn.metrics import f1_score, roc_auc_score
from support.folders import weights
from support.networks import HERE, blobs, network
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, TensorDataset

import byzmd
from byzmd.common.problems.base import Shard
from byzmd.master.studies.train import Training
from byzmd.torch import TorchProblem, metrics, split, state_dict

MASTER, WORKER = Shard(None, 1, None, 8), Shard(0, 1, None, 240)
JOB = {"workers": 3, "rounds": 30, "seed": 0}
CLASS_WEIGHTS = torch.tensor([0.1, 1.0, 9.0])


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


def evaluate(module, loss, test, **measures):
    problem = TorchProblem(MASTER, module, loss, None, test=test, metrics=measures)
    return problem.evaluate(problem.initial_weights())


def own_batches(shard):
    def loss(output, target):
        print(len(target))
        return cross_entropy(output, target)

    train = DataLoader(blobs(400), 8 if shard.index else 100)
    return TorchProblem(shard, nn.Linear(4, 3), loss, train)


def test_a_dataloaders_batch_size_changes_neither_its_rows_nor_an_epoch(capsys):
    result = byzmd.simulate(
        problem=f"{__file__}:own_batches", local_epochs=1, **JOB | {"rounds": 1}
    )
    assert [site["rows"] for site in result["sites"].values()] == [400] * 3
    assert capsys.readouterr().out.split() == ["100"] * 4 + ["8"] * 100


def test_a_metric_sees_the_whole_of_a_set_that_is_sorted_by_class():
    labels = torch.arange(60) // 30
    inputs, module = torch.randn(60, 1) + 2 * labels[:, None] - 1, nn.Linear(1, 2)
    measures = {
        "auc": lambda output, target: roc_auc_score(target, output[:, 1] - output[:, 0]),
        "f1": lambda output, target: f1_score(target, output.argmax(1)),
    }
    found = evaluate(module, cross_entropy, TensorDataset(inputs, labels), **measures)
    for name, measure in measures.items():
        assert found[name] == pytest.approx(measure(module(inputs).detach(), labels))


def test_a_metric_sees_every_text_and_every_batch_of_a_tokenizer():
    texts = [(torch.ones(1), str(number)) for number in range(20)]
    found = evaluate(nn.Linear(1, 1), lambda *_: 0.0, texts, seen=lambda _, words: len({*words}))
    assert found["seen"] == 20

    class Encoding(UserDict):
        def to(self, device):
            return self

    test = DataLoader(torch.ones(20, 1), 8, collate_fn=lambda x: Encoding(input=torch.stack(x)))
    found = evaluate(nn.Linear(1, 1), lambda *_: 0.0, test, seen=lambda _, y: len(y["input"]))
    assert found["seen"] == 20


def test_a_summed_loss_is_reported_for_each_row_whatever_the_batches():
    module, loss = nn.Linear(4, 3), nn.CrossEntropyLoss(CLASS_WEIGHTS, reduction="sum")
    inputs, labels = blobs().tensors
    for size in 7, 100:
        found = evaluate(module, loss, DataLoader(blobs(), size))["loss"]
        assert found == pytest.approx(loss(module(inputs), labels).item() / len(labels), rel=1e-5)


def test_outputs_too_large_to_hold_are_measured_in_parts(monkeypatch):
    monkeypatch.setattr(metrics, "MOST_HELD", 300)
    with pytest.warns(UserWarning, match="means over parts"):
        found = evaluate(nn.Linear(4, 3), cross_entropy, blobs(), rows=lambda _, y: len(y))
    assert found["rows"] == 80


def token_loss(output, target, **options):
    return cross_entropy(output.flatten(0, 1), target.flatten(), **options)


def masked_loss(output, target):
    return token_loss(output, target, reduction="none").sum() / (target >= 0).sum()


class Tagger(nn.Embedding):
    def forward(self, tokens, labels=None):
        logits = super().forward(tokens)
        if labels is None:
            return logits
        return {"loss": token_loss(logits, labels, weight=CLASS_WEIGHTS), "logits": logits}


def padded(samples):
    tokens, labels = zip(*samples, strict=True)
    return pad_sequence(tokens, True), pad_sequence(labels, True, -100)


@pytest.mark.parametrize(
    "loss",
    [
        token_loss,
        masked_loss,
        lambda output, target: token_loss(output, target, weight=CLASS_WEIGHTS),
        lambda output, target: token_loss(output, target.clamp(min=0), ignore_index=0),
        None,
    ],
)
def test_the_loss_is_that_of_the_whole_set_with_padding_and_class_weights(loss):
    samples = [(torch.randint(7, [n]), torch.randint(3, [n])) for n in (1, 2, 30, 25, 4, 6, 5, 5)]
    for _, labels in samples[-2:]:
        labels[:] = -100
    module, (tokens, labels) = Tagger(7, 3), padded(samples)
    whole = loss(module(tokens), labels) if loss else module(tokens, labels)["loss"]
    test = DataLoader(samples, 2, collate_fn=padded)
    found = evaluate(module, loss, test, labelled=lambda _, target: (target >= 0).sum())
    assert (found["loss"], found["labelled"]) == (pytest.approx(whole.item()), 68)


def test_a_model_that_returns_its_own_loss_is_trained_and_can_be_lied_to():
    module, tokens, labels = Tagger(7, 3), torch.randint(7, [9, 4]), torch.randint(3, [9, 4])
    samples = [{"tokens": x, "labels": y} for x, y in zip(tokens, labels, strict=True)]
    honest = TorchProblem(WORKER, module, None, samples)
    for problem, shown in (honest, labels), (honest.flip_labels(), 2 - labels):
        (expected,) = torch.autograd.grad(module(tokens, shown)["loss"], module.weight)
        found = problem.gradient(problem.initial_weights(), np.random.default_rng(0))
        np.testing.assert_allclose(found, expected.flatten(), atol=1e-6)


@pytest.mark.parametrize("wrap", [lambda inputs: inputs, TensorDataset])
def test_a_sample_without_a_target_is_its_own(wrap):
    module, inputs = nn.Linear(4, 4), torch.randn(21, 4)
    expected = mse_loss(module(inputs), inputs).item()
    assert evaluate(module, mse_loss, wrap(inputs)) == {"loss": pytest.approx(expected)}


def deep(shard):
    """Its statistics move with the layer before them."""
    torch.manual_seed(0)
    module = network().requires_grad_()
    return TorchProblem(shard, module, cross_entropy, split(blobs(), shard), test=blobs(90, 1))


def test_a_stopped_run_gives_weights_and_statistics_that_belong_together(tmp_path, monkeypatch):
    def is_due(training):
        if training.core.done == 25:
            raise KeyboardInterrupt
        return training.core.done == 18

    monkeypatch.setattr(Training, "_is_measurement_due", is_due)
    monkeypatch.setattr("byzmd.master.studies.checkpoints.Checkpoints.due", True)
    with pytest.raises(KeyboardInterrupt):
        byzmd.simulate(problem=f"{__file__}:deep", out=tmp_path, step=0.1, geometry="adam", **JOB)
    model = network()
    model.load_state_dict(state_dict(tmp_path))
    features = model[0](blobs().tensors[0])
    assert ((model[1].running_mean - features.mean(0)).abs() < 0.3 * features.std(0)).all()


@pytest.mark.slow
def test_an_adapter_that_peft_has_saved_fits_its_bases_statistics():
    peft = pytest.importorskip("peft")
    module = peft.get_peft_model(network(), peft.LoraConfig(target_modules=["3"]))
    problem = TorchProblem(WORKER, module, cross_entropy, blobs())
    start, rng = problem.initial_weights(), np.random.default_rng(0)
    problem.gradient(start, rng)
    assert problem.measure_buffers(start, rng).tolist() == [0] * 8 + [1] * 8


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    job = JOB | {"problem": f"{HERE}:problem", "rounds": 100, "geometry": "adam", "step": 0.1}
    return folder, byzmd.simulate(out=folder, **job)["metrics"]


@pytest.mark.parametrize("geometry", [None, "euclidean"])
def test_the_first_steps_from_a_trained_model_are_short(trained, geometry, tmp_path):
    job = JOB | {"problem": f"{HERE}:problem", "rounds": 3, "geometry": geometry}
    byzmd.simulate(init=trained[0], out=tmp_path, **job)
    assert 0 < np.linalg.norm(weights(tmp_path) - weights(trained[0])) < 0.05


def test_patience_keeps_a_start_that_no_round_improves_on(trained, tmp_path):
    job = JOB | {"problem": f"{HERE}:problem", "defense": "mean", "patience": 3}
    job |= {"byzantine": 1, "attack": "gaussian:100", "step": 1.0}
    result = byzmd.simulate(init=trained[0], out=tmp_path, **job)
    assert result["best_round"] == 0 and (weights(tmp_path) == weights(trained[0])).all()


@pytest.mark.parametrize(("given", "is_adam"), [({}, True), ({"step": 0.02}, False)])
def test_a_network_is_trained_by_adam_unless_the_job_chooses(tmp_path, given, is_adam):
    job = JOB | {"problem": f"{HERE}:problem", "rounds": 3} | given
    byzmd.simulate(out=tmp_path / "default", **job)
    byzmd.simulate(out=tmp_path / "adam", geometry="adam", **job)
    assert (weights(tmp_path / "default") == weights(tmp_path / "adam")).all() == is_adam
