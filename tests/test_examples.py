"""Every example, as a user runs it. The slow ones get fewer workers and rounds."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
from support.processes import Process

EXAMPLES = Path(__file__).parents[1] / "examples"


def needs(module):
    return pytest.mark.skipif(not find_spec(module), reason=f"needs {module}")


def left_in(folder):
    """The processes that an example started are those in its working folder, or below."""
    return [
        p for p in psutil.process_iter(["cwd"]) if Path(p.info["cwd"] or "").is_relative_to(folder)
    ]


@pytest.fixture
def example(tmp_path):
    def run(name, *flags):
        command = [sys.executable, EXAMPLES / name, *flags]
        return Process(command, tmp_path, {"TMPDIR": str(tmp_path)}).wait().stdout

    yield run
    _, left = psutil.wait_procs(left_in(tmp_path), timeout=5)
    for process in left:
        process.kill()
    assert not left


def numbers(pattern, text):
    match = re.search(pattern.replace("#", r"([-+]?[\d.]+)"), text)
    assert match, text
    return [float(group) for group in match.groups()]


@pytest.mark.slow
def test_the_clinics_name_the_saboteur_and_keep_a_good_model(example):
    text = example("clinics.py")
    assert "prediction,probability_benign,probability_malignant" in text
    assert "east: column 'mean area' has a mean of" in text and "excluded: ['saboteur']" in text
    assert numbers("accuracy: #", text)[0] > 0.95


def test_a_custom_attack_beats_the_mean_and_not_auto(example):
    text = example("custom_attack.py")
    mean, auto = numbers("(?s)mean: excess risk #.*auto: excess risk #", text)
    assert auto < mean / 100
    assert text.endswith("excluded ['worker-7', 'worker-8', 'worker-9']\n")


def test_the_portfolio_shuns_the_losing_asset_only_with_a_defense(example):
    mean, auto = numbers("mean: .*fad #%.*\nauto: .*fad #%", example("portfolio.py"))
    assert mean > 90 and auto < 2


@pytest.mark.slow
@needs("torch")
def test_the_cnn_learns_under_attack_and_loads_back(example):
    text = example("mnist_cnn.py", "--workers=3", "--byzantine=1", "--attack=nan", "--rounds=100")
    reported, loaded = numbers("accuracy: # reported, # loaded back", text)
    assert reported == loaded > 0.8
    assert "excluded: ['worker-2']" in text


@pytest.mark.slow
@needs("torch")
def test_a_head_learns_from_the_pretrained_weights_that_only_the_master_has(example):
    text = example("resnet_head.py", "--workers=1", "--rounds=25")
    reported, loaded = numbers("accuracy: # reported, # loaded back", text)
    assert reported == loaded > 0.6  # Random frozen weights give about 0.4.


@pytest.mark.slow
@needs("flwr")
def test_the_strategy_withstands_a_lying_supernode_in_a_real_flower_run(example):
    text = example("flower/loopback.py", "--nodes=3", "attackers=1 rounds=1")
    assert "Received 3 results and 0 failures" in text
    assert numbers("\naccuracy: #", text)[0] > 0.8
