"""The run folder: resuming, extending, and never losing what is stored."""

import random
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.folders import contents, lines, weights
from support.problems import HERE

import byzmd
from byzmd import InputError
from byzmd.master.studies.checkpoints import Checkpoints

JOB = {"workers": 5, "byzantine": 1, "attack": "gaussian:50", "dim": 8, "rounds": 40, "seed": 2}


@pytest.fixture
def folder(tmp_path):
    byzmd.simulate(**JOB, out=tmp_path / "run")
    return tmp_path / "run"


def refusal(folder, **settings):
    """The message with which `settings` are refused; the folder must stay as it was."""
    before = contents(folder)
    with pytest.raises(InputError) as error:
        byzmd.simulate(out=folder, **settings)
    assert contents(folder) == before
    return str(error.value)


@pytest.mark.parametrize("average", ["all", "tail", "last"])
def test_a_run_extended_to_twice_its_length_or_more_equals_an_unbroken_one(tmp_path, average):
    job = JOB | {"average": average}
    unbroken = byzmd.simulate(**job | {"rounds": 80}, out=tmp_path / "whole")
    byzmd.simulate(**job, out=tmp_path / "parts")
    extended = byzmd.simulate(out=tmp_path / "parts", resume=True, rounds=80)
    assert weights(tmp_path / "parts").tobytes() == weights(tmp_path / "whole").tobytes()
    assert extended["exclusions"] == unbroken["exclusions"] != {}
    assert [line["round"] for line in lines(tmp_path / "parts")] == list(range(1, 81))


def test_a_short_extension_keeps_the_start_of_the_tail(folder, tmp_path):
    first = weights(folder)
    byzmd.simulate(**JOB | {"rounds": 41, "average": "last"}, out=tmp_path / "last")
    byzmd.simulate(out=folder, resume=True, rounds=41)
    expected = (20 * first + weights(tmp_path / "last")) / 21
    np.testing.assert_allclose(weights(folder), expected, atol=1e-6)


def test_rounds_after_the_checkpoint_and_half_written_files_are_redone(
    folder, tmp_path, monkeypatch
):
    broken = tmp_path / "broken"
    shutil.copytree(folder, broken)
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", lambda *_: None)
        byzmd.simulate(out=broken, resume=True, rounds=90)
    with (broken / "history.jsonl").open("a") as log:
        log.write('{"round":91,"sec')
    (broken / ".checkpoint.safetensors.draft").write_bytes(b"half")
    for path in folder, broken:
        byzmd.simulate(out=path, resume=True, rounds=90)
    assert [line["round"] for line in lines(broken)] == list(range(1, 91))
    assert weights(broken).tobytes() == weights(folder).tobytes()
    assert contents(broken).keys() == contents(folder).keys()


def test_a_master_resumed_after_the_end_needs_no_workers(tmp_path, spawn):
    result = byzmd.simulate(workers=2, rounds=3, out=tmp_path / "run")
    assert (
        spawn("master --listen 127.0.0.1:0 --resume --out run --json --wait 0.1").result() == result
    )


def test_a_folder_that_holds_a_run_is_not_overwritten(folder):
    assert "already holds a run" in refusal(folder, **JOB)


def test_a_changed_job_is_named(folder):
    assert "--seed was 2, and is now 3" in refusal(folder, resume=True, seed=3)
    assert "cannot shorten" in refusal(folder, resume=True, rounds=39)


@pytest.mark.parametrize("settings", [{"defense": "paper"}, {"step": "theory"}])
def test_what_depends_on_the_number_of_rounds_cannot_be_extended(tmp_path, settings):
    byzmd.simulate(**JOB | settings, out=tmp_path)
    assert "depend on the number of rounds" in refusal(tmp_path, resume=True, rounds=50)


def test_a_problem_whose_code_has_changed_is_named(tmp_path, monkeypatch):
    byzmd.simulate(problem=f"{HERE}:Quadratic", rounds=2, out=tmp_path)
    monkeypatch.setattr(byzmd.common.specs.load(f"{HERE}:Quadratic"), "dim", 6)
    assert "the problem has changed" in refusal(tmp_path, resume=True, rounds=3)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:-40] + bytes([data[-40] ^ 1]) + data[-39:],
        lambda data: data.replace(b"worker-1", b"worker-7"),
        lambda data: random.Random(0).randbytes(len(data)),
    ],
)
def test_a_damaged_checkpoint_is_named(folder, damage):
    path = folder / "checkpoint.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    assert "checkpoint.safetensors is damaged" in refusal(folder, resume=True, rounds=50)


def test_a_checkpoint_that_is_missing_or_from_a_later_release_is_named(folder):
    path = folder / "checkpoint.safetensors"
    path.write_bytes(path.read_bytes().replace(b'"format":"3"', b'"format":"4"'))
    assert "upgrade byzmd" in refusal(folder, resume=True)
    path.unlink()
    assert "lost its checkpoint" in refusal(folder, resume=True)


def test_resume_starts_an_empty_folder_but_not_a_mistyped_one(tmp_path):
    with pytest.raises(InputError, match="there is no run folder"):
        byzmd.simulate(**JOB, out=tmp_path / "typo", resume=True)
    assert byzmd.simulate(**JOB, out=tmp_path, resume=True)["rounds"] == 40


def test_a_full_disk_is_named_and_the_run_goes_on_once_there_is_room(spawn, tmp_path):
    job = {"workers": 1, "dim": 50_000, "seed": 1, "defense": "median"}
    byzmd.simulate(**job, rounds=2, out=tmp_path / "run")
    before = contents(tmp_path / "run")
    master = spawn("master --listen 127.0.0.1:0 --resume --out run --rounds 4")
    resource.prlimit(master.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    spawn(f"worker {master.address} --name worker-0")
    assert "cannot write run/checkpoint.safetensors" in master.wait(1).lines[-1]
    assert "Traceback" not in master.log
    after = contents(tmp_path / "run")
    assert after.keys() == before.keys()
    assert all(after[name] == before[name] for name in before if name.endswith("safetensors"))
    assert byzmd.simulate(out=tmp_path / "run", resume=True)["rounds"] == 4


def test_init_starts_from_an_earlier_model_of_the_same_problem(folder, tmp_path):
    byzmd.simulate(dim=8, rounds=1, step=1e-12, init=folder, out=tmp_path / "next")
    np.testing.assert_allclose(weights(tmp_path / "next"), weights(folder), atol=1e-6)
    with pytest.raises(InputError, match="has 8 weights, and this problem has 9"):
        byzmd.simulate(dim=9, init=folder)
    with pytest.raises(InputError, match="a model of another problem: synthetic"):
        byzmd.simulate(problem=f"{HERE}:Quadratic", init=folder)
    with pytest.raises(InputError, match=r"holds no model\.safetensors"):
        byzmd.simulate(init=Path(HERE).parent)
