"""Nobody but their owner can read the files that hold results, models, ledgers or audits."""

import os
import shutil
import stat
from pathlib import Path

import pytest
from support.tables import patients, save

import byzmd
from byzmd.common.files import private_file
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.ledger import Ledger


@pytest.fixture(autouse=True)
def generous_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def open_to_others(folder):
    return {path.name for path in folder.rglob("*") if path.stat().st_mode & 0o077}


def test_a_run_and_all_that_is_made_from_it(spawn, tmp_path):
    (board := tmp_path / "board").mkdir()
    table = {"problem": "logistic", "target": "label", "ignore": ["name", "cost"]}
    data = save(patients(), tmp_path / "rows.csv")
    byzmd.simulate(**table, data=data, workers=3, rounds=3, out=tmp_path / "run", tensorboard=board)
    for process in map(spawn, ("report run", "predict run rows.csv --out predicted.csv")):
        process.wait()
    assert open_to_others(tmp_path) == {"rows.csv", "board"}  # The user's own keep their modes.
    assert any(board.iterdir())


def test_a_ledger_and_an_audit_whether_new_or_old(tmp_path):
    (old := tmp_path / "old").mkdir(0o700)
    (old / "audit").touch()
    shutil.copyfile(next(Path(__file__).parent.glob("stored/*/rows.csv.ledger")), old / "ledger")
    for folder in tmp_path / "new", old:
        Ledger([folder / "ledger"])
        Audit("north", folder / "audit").tell("joined", "joined")
    assert not open_to_others(tmp_path)


def test_resuming_restricts_an_earlier_releases_files_and_no_others(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "stored/format-1/run", tmp_path / "run")
    (run / "notes.txt").touch()
    assert "history.jsonl" in open_to_others(run)
    byzmd.simulate(resume=True, out=run)
    assert open_to_others(run) == {"notes.txt"}


def test_what_is_no_plain_file_keeps_its_mode(tmp_path):
    """An audit may go to a device or a pipe."""
    os.mkfifo(pipe := tmp_path / "pipe", 0o666)
    assert stat.S_IMODE(private_file(pipe).stat().st_mode) == 0o666
