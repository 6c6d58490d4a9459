"""PyTorch scripts and trainers as sites, started by `byzmd run`."""

import json
import re
from pathlib import Path

import pytest

pytest.importorskip("torch")

import torch
from safetensors.torch import load_file
from support.networks import blobs, network, tiny_language_model

from byzmd.torch import state_dict

pytestmark = pytest.mark.slow
TESTS = Path(__file__).parents[1]
EXAMPLES = TESTS.parent / "examples"


def test_every_site_ends_with_the_runs_weights_and_buffers(spawn, tmp_path):
    script = TESTS / "support" / "torch_site.py"
    run = spawn("run --workers 2 --rounds 5 --out run --script", script).wait()
    assert "the same 3.weight, 3.bias, so these start at random" in run.log
    first, second = (torch.load(tmp_path / f"site-{index}.pt") for index in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    travelled = {name: tensor for name, tensor in first.items() if not name.startswith("0.")}
    torch.testing.assert_close(state_dict(tmp_path / "run"), travelled, rtol=0, atol=0)
    (model := network().eval()).load_state_dict(first)
    inputs, labels = blobs(90, seed=9).tensors
    assert (model(inputs).argmax(1) == labels).double().mean() > 0.85


def test_the_lightning_example_takes_an_epoch_in_each_round(spawn):
    pytest.importorskip("lightning")
    run = spawn("run --workers 1 --rounds 2 --json --script", EXAMPLES / "lightning_site.py")
    before_last_round = run.result()["metrics"]["accuracy"]
    assert 0.7 < before_last_round < float(re.search(r"model's accuracy is (\S+)", run.log)[1])


def test_the_trainer_example_learns_and_saves_the_runs_adapter(spawn, tmp_path):
    pytest.importorskip("peft")
    tiny_language_model(tmp_path / "base")
    script = f"{EXAMPLES / 'trainer_site.py'} --base base"
    spawn("run --workers 1 --rounds 4 --out run --script", script).wait()
    lines = map(json.loads, (tmp_path / "run" / "history.jsonl").read_text().splitlines())
    losses = [line["loss"] for line in lines if "loss" in line]
    assert len(losses) == 3 and losses[0] > losses[1] > losses[2]
    stored = {k.replace(".default", ""): x for k, x in state_dict(tmp_path / "run").items()}
    saved = load_file(tmp_path / "runs" / "trainer-0" / "adapter_model.safetensors")
    torch.testing.assert_close(saved, stored, rtol=0, atol=0)
