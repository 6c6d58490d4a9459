"""A module, a loss and data as a problem, against what PyTorch does without byzmd."""

import copy
import os

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from support.folders import weights
from support.networks import HERE, Augmented, blobs, network
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.utils import parameters_to_vector
from torch.utils.data import (
    DataLoader,
    IterableDataset,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
)

import byzmd
from byzmd.common.errors import InputError
from byzmd.common.problems.base import Shard
from byzmd.torch import TorchProblem, split, state_dict

pytestmark = pytest.mark.filterwarnings("error:training changes")

MASTER, WORKER = Shard(None, 1, None, 240), Shard(0, 1, None, 240)
"""A batch is all of `blobs()`."""
JOB = {"workers": 5, "rounds": 40, "batch_size": 16, "seed": 0}


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


def gradient(problem, seed=0):
    return problem.gradient(problem.initial_weights(), np.random.default_rng(seed))


def autograd(module, loss):
    trained = [p for p in module.parameters() if p.requires_grad]
    return parameters_to_vector(torch.autograd.grad(loss, trained)).numpy()


def loaded(folder):
    model = network().eval()
    model.load_state_dict(state_dict(folder))
    return model


def score(model):
    inputs, labels = blobs(90, seed=1).tensors
    with torch.no_grad():
        right = (model(inputs).argmax(1) == labels).double()
        recalls = {f"recall[{k}]": float(right[labels == k].mean()) for k in range(3)}
        loss = float(cross_entropy(model(inputs), labels))
        return {"accuracy": float(right.mean()), "loss": loss} | recalls


def small():
    torch.manual_seed(1)
    return nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3)).double()


def doubles():
    inputs, labels = blobs().tensors
    return TensorDataset(inputs.double(), labels)


def full_batches(shard):
    return TorchProblem(shard, small(), cross_entropy, doubles())


@pytest.mark.parametrize(
    ("geometry", "optimizer", "decay"),
    [("euclidean", "SGD", 0.1), ("adam:0.9", "AdamW", 0.1), ("adagrad", "Adagrad", 0)],
)
def test_a_run_takes_the_steps_of_pytorchs_optimizer(tmp_path, geometry, optimizer, decay):
    job = {"workers": 1, "rounds": 12, "batch_size": 240, "defense": "mean", "average": "last"}
    job |= {"geometry": geometry, "step": 0.05, "schedule": "cosine", "weight_decay": decay}
    byzmd.simulate(problem=f"{__file__}:full_batches", out=tmp_path, **job)
    model, (inputs, labels) = small(), doubles().tensors
    options = {"lr": 0.05, "weight_decay": decay} | ({} if optimizer == "SGD" else {"eps": 1e-8})
    optimizer = getattr(torch.optim, optimizer)(model.parameters(), **options)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 12)
    for _ in range(12):
        optimizer.zero_grad()
        cross_entropy(model(inputs), labels).backward()
        optimizer.step()
        schedule.step()
    expected = parameters_to_vector(model.parameters()).detach()
    np.testing.assert_allclose(weights(tmp_path), expected, atol=1e-8)


@pytest.mark.slow
def test_a_worker_trains_the_masters_module_and_both_can_load_it_back(spawn, tmp_path):
    problem = f"{HERE}:problem"
    flags = "--workers 1 --rounds 40 --batch-size 16 --seed 0 --out ran --json"
    master = spawn(f"master --listen 127.0.0.1:0 {flags} --problem", problem)
    (tmp_path / "seeded.toml").write_text("least_rows = 1\nleast_batch = 1")  # No secret draws.
    own = "--name worker-0 --out kept --policy seeded.toml --problem"
    spawn(f"worker {master.address} {own}", problem).wait()
    metrics, model = master.result()["metrics"], loaded(tmp_path / "ran")
    assert metrics == pytest.approx(score(model)) and metrics["accuracy"] > 0.9
    byzmd.simulate(problem=problem, **JOB | {"workers": 1}, out=tmp_path / "simulated")
    for folder in "kept", "simulated":
        torch.testing.assert_close(state_dict(tmp_path / folder), dict(model.state_dict()))
    torch.manual_seed(99)
    torch.testing.assert_close(model[0].state_dict(), network()[0].state_dict(), rtol=0, atol=0)


def test_no_minority_decides_batchnorms_statistics(tmp_path):
    result = byzmd.simulate(problem=f"{HERE}:false_statistics", out=tmp_path, **JOB)
    model = loaded(tmp_path)
    features = model[0](blobs().tensors[0])
    torch.testing.assert_close(model[1].running_mean, features.mean(0), rtol=0, atol=0.4)
    torch.testing.assert_close(model[1].running_var, features.var(0), rtol=0.5, atol=0)
    assert result["metrics"]["accuracy"] > 0.9


def test_without_test_data_the_metrics_are_the_workers():
    assert byzmd.simulate(problem=f"{HERE}:held_out", **JOB)["metrics"]["accuracy"] > 0.85


def test_init_takes_the_frozen_parameters_too(tmp_path):
    first = byzmd.simulate(problem=f"{HERE}:problem", out=tmp_path / "first", **JOB)
    job = JOB | {"rounds": 1, "step": 1e-9, "init": tmp_path / "first"}
    byzmd.simulate(problem=f"{HERE}:held_out", out=tmp_path / "second", **job)
    before, after = loaded(tmp_path / "first"), loaded(tmp_path / "second")
    torch.testing.assert_close(list(after.parameters()), list(before.parameters()))
    assert score(after)["accuracy"] == pytest.approx(first["metrics"]["accuracy"], abs=0.05)


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path):
    job = JOB | {"problem": f"{HERE}:problem", "workers": 2, "geometry": "adam", "average": "last"}
    byzmd.simulate(**job | {"rounds": 10}, out=tmp_path / "unbroken")
    byzmd.simulate(**job | {"rounds": 5}, out=tmp_path / "resumed")
    byzmd.simulate(rounds=10, resume=True, out=tmp_path / "resumed")
    resumed, unbroken = state_dict(tmp_path / "resumed"), state_dict(tmp_path / "unbroken")
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)


def test_a_run_that_did_not_finish_gives_its_latest_state(tmp_path):
    byzmd.simulate(**JOB | {"rounds": 3}, problem=f"{HERE}:problem", out=tmp_path)
    finished = dict(loaded(tmp_path).named_parameters())
    for name in "model.safetensors", "result.json":
        (tmp_path / name).unlink()
    torch.testing.assert_close(dict(loaded(tmp_path).named_parameters()), finished)


def test_frozen_parameters_are_not_among_the_weights_and_eval_fixes_a_layer():
    model, (inputs, labels) = network().eval(), blobs().tensors
    before = copy.deepcopy(model.state_dict())
    problem = TorchProblem(WORKER, model, cross_entropy, blobs())
    expected = autograd(model, cross_entropy(model(inputs), labels))
    assert (expected.size, problem.buffer_count) == (2 * 8 + 8 * 3 + 3, 0)
    np.testing.assert_allclose(gradient(problem), expected, rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(model.state_dict(), before)


def test_measuring_leaves_the_gradient_and_the_callers_generator_alone():
    problem = TorchProblem(WORKER, network(), cross_entropy, blobs(), holdout=blobs())
    state, before = torch.get_rng_state(), gradient(problem)
    problem.measure_buffers(problem.initial_weights(), np.random.default_rng(1))
    problem.holdout_metrics(problem.initial_weights())
    assert gradient(problem).tobytes() == before.tobytes() != gradient(problem, 1).tobytes()
    assert torch.equal(torch.get_rng_state(), state)


def test_a_buffer_that_training_changes_gets_a_warning_and_is_stored_as_it_was():
    model = nn.utils.spectral_norm(nn.Linear(4, 3))
    problem = TorchProblem(WORKER, model, cross_entropy, blobs())
    before = problem.fixed_state()
    with pytest.warns(UserWarning, match=r"weight_u.* does not aggregate"):
        gradient(problem)
    assert problem.fixed_state() == before


class Tied(nn.Module):
    """Keyword inputs, sparse gradients, a tensor with two names and one that is never used."""

    def __init__(self):
        super().__init__()
        self.embedding, self.unused = nn.Embedding(5, 2, sparse=True), nn.Linear(1, 1)
        self.head = nn.Linear(2, 5, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        return self.head(self.embedding(tokens))


def tied(shard):
    samples = [
        {"tokens": torch.tensor([i, 4]), "labels": torch.tensor([i, -100])} for i in range(4)
    ]

    def loss(output, target):
        return cross_entropy(output.flatten(0, 1), target.flatten())

    torch.manual_seed(0)
    return TorchProblem(shard, Tied(), loss, samples, test=samples)


def test_a_language_models_habits_are_understood(tmp_path):
    job = {"workers": 1, "rounds": 150, "defense": "mean", "geometry": "adam", "step": 0.1}
    result = byzmd.simulate(problem=f"{__file__}:tied", out=tmp_path, **job)
    assert result["metrics"]["accuracy"] == 1 and weights(tmp_path).size == 5 * 2 + 2
    stored = state_dict(tmp_path)
    Tied().load_state_dict(stored)
    assert torch.equal(stored["head.weight"], stored["embedding.weight"])


def test_half_precision_parameters_have_float32_weights():
    data = TensorDataset(torch.ones(4, 2).bfloat16(), torch.zeros(4, 1).bfloat16())
    model = nn.Linear(2, 1).bfloat16()
    found = gradient(TorchProblem(WORKER, model, mse_loss, data))
    assert found.dtype == np.float32
    assert found == pytest.approx([2 * model(data[0][0]).item()] * 3, rel=0.02)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_gradient_of_the_cpu():
    loss = nn.CrossEntropyLoss(torch.tensor([1.0, 2.0, 3.0]).double())
    expected = gradient(TorchProblem(WORKER, small(), loss, doubles()))
    found = gradient(TorchProblem(WORKER, small(), loss, doubles(), device="cuda"))
    np.testing.assert_allclose(found, expected, atol=1e-10)


def test_the_module_the_loss_and_each_batch_go_to_the_device():
    loss, seen = nn.CrossEntropyLoss(torch.ones(3)), []

    def look(_, arguments):
        seen.extend([*arguments, loss.weight])
        raise StopIteration  # PyTorch's meta device holds no numbers to go on with.

    loss.register_forward_pre_hook(look)
    problem = TorchProblem(WORKER, nn.Linear(4, 3), loss, blobs(), device="meta")
    with pytest.raises(StopIteration):
        problem.gradient(np.zeros(15, np.float32), np.random.default_rng(0))
    assert [tensor.device.type for tensor in seen] == ["meta"] * 3


def test_dataloader_subprocesses_load_the_batches_that_this_process_would(tmp_path):
    model = network()
    here, there = (
        TorchProblem(
            WORKER, model, cross_entropy, DataLoader(Augmented(tmp_path), 9, num_workers=n)
        )
        for n in (0, 2)
    )
    for seed in 0, 1, 0:
        assert gradient(there, seed).tobytes() == gradient(here, seed).tobytes()
    assert len({path.name for path in tmp_path.iterdir()} - {str(os.getpid())}) == 2


class Counting(IterableDataset):
    def __iter__(self):
        return iter(numbers(5))


def numbers(count):
    return [(torch.ones(1), torch.tensor([float(number)])) for number in range(count)]


def targets_drawn(data, rounds, batch_size=2):
    batches = []

    def loss(output, target):
        batches.append(target.flatten().int().tolist())
        return mse_loss(output, target)

    problem = TorchProblem(Shard(0, 1, None, batch_size), nn.Linear(1, 1), loss, data)
    for seed in range(rounds):
        gradient(problem, seed)
    return batches


@pytest.mark.parametrize(
    ("options", "size", "expected"),
    [
        ({"batch_size": 3}, 3, set(range(9))),
        ({"batch_size": 2, "sampler": SubsetRandomSampler([1, 5, 7])}, 2, {1, 5, 7}),
        ({"batch_size": 2, "sampler": WeightedRandomSampler([0, 1, 0, 3], 6)}, 2, {1, 3}),
        ({"batch_sampler": [[0, 8], [2, 4]]}, 2, {0, 2, 4, 8}),
    ],
)
def test_a_dataloader_keeps_its_batch_size_and_sampler(options, size, expected):
    batches = targets_drawn(DataLoader(numbers(9), **options), rounds=20, batch_size=50)
    assert np.shape(batches) == (20, size) and set(np.ravel(batches)) == expected


def test_a_stream_starts_again_when_it_ends():
    assert targets_drawn(Counting(), rounds=4) == [[0, 1], [2, 3], [4], [0, 1]]


def test_split_deals_every_sample_once():
    shares = [list(split(range(11), Shard(index, 3, None, 1))) for index in range(3)]
    assert sorted(map(len, shares)) == [3, 4, 4]
    assert sorted(np.concatenate(shares)) == list(range(11))


def test_metrics_count_every_sample_once_whatever_the_batches():
    model, test = network(), DataLoader(blobs(90, seed=1), 40, shuffle=True, drop_last=True)
    metrics = {"label": lambda output, target: target.float().mean()}
    problem = TorchProblem(MASTER, model, cross_entropy, None, test=test, metrics=metrics)
    found = problem.evaluate(problem.initial_weights())
    assert found == pytest.approx(score(model.eval()) | {"label": 1})


@pytest.mark.parametrize(
    ("loss", "outputs", "targets", "flipped"),
    [
        (cross_entropy, 4, [0, 1, 3, -100], [3, 2, 0, -100]),
        (mse_loss, 1, [[0.0], [1.0], [1.0], [0.25]], [[1.0], [0.0], [0.0], [0.75]]),
        (mse_loss, 1, [[2.0], [-1.0], [0.0], [0.5]], [[-2.0], [1.0], [0.0], [-0.5]]),
    ],
)
def test_the_label_flip_attack_trains_on_wrong_targets(loss, outputs, targets, flipped):
    model, inputs = nn.Linear(2, outputs), torch.randn(4, 2)
    honest = TorchProblem(WORKER, model, loss, TensorDataset(inputs, torch.tensor(targets)))
    for problem, shown in (honest.flip_labels(), flipped), (honest, targets):
        expected = autograd(model, loss(model(inputs), torch.tensor(shown)))
        np.testing.assert_allclose(gradient(problem), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"module": nn.Linear(4, 3).requires_grad_(False)}, "no parameter to train"),
        ({"module": nn.LazyLinear(3)}, "lazy"),
        ({"module": nn.Linear(4, 3, dtype=torch.cfloat)}, "complex"),
        ({"module": nn.Linear}, r"\(shard, module, loss, train\)"),
        ({"loss": nn.CrossEntropyLoss(reduction="none")}, "one number"),
        ({"train": None}, "needs training data"),
        ({"train": []}, "empty"),
        ({"loss": None, "train": torch.ones(5, 4)}, "with loss=None the module returns it"),
        ({"train": DataLoader([(lambda: 0, 0)], num_workers=1)}, "at the top of a file"),
        ({"device": "gpu"}, "cannot use the device 'gpu'"),
    ],
)
@pytest.mark.filterwarnings("ignore:Got pickle error")
def test_what_cannot_be_trained_is_refused_with_the_reason(changes, message):
    arguments = {"module": nn.Linear(4, 3), "loss": cross_entropy, "train": blobs()} | changes
    with pytest.raises(InputError, match=message):
        gradient(TorchProblem(WORKER, **arguments))


def test_a_worker_with_another_module_is_told_where_it_differs():
    state = TorchProblem(MASTER, nn.Linear(4, 3), cross_entropy, None).fixed_state()
    other = TorchProblem(WORKER, nn.Linear(2, 5), cross_entropy, blobs())  # As many weights.
    with pytest.raises(InputError, match=r"weight .*\[5, 2\].* run's has weight .*\[3, 4\]"):
        other.load_fixed_state(state)
    with pytest.raises(InputError, match="damaged"):
        other.load_fixed_state(state[:-9])


def test_only_a_pytorch_run_has_a_state_dict(tmp_path):
    byzmd.simulate(rounds=1, out=tmp_path)
    with pytest.raises(InputError, match=r"byzmd\.load reads it"):
        state_dict(tmp_path)
