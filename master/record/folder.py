"""The run folder: claiming it, its logs, and going on from it. See docs/reference/run-folder.md."""

import contextlib
import itertools
import json
import os
import secrets
import time
from pathlib import Path
from typing import IO

import numpy as np

from byzmd.common import InputError, Record, RunError, files
from byzmd.common.files import private_file, remove_drafts, replace_text, restrict, writing
from byzmd.common.files.locks import locking
from byzmd.common.files.model_folder import MODEL, SCHEMA
from byzmd.common.job import Job, flag, make_job
from byzmd.common.job.file import job_text, read_stored_job, stored_settings
from byzmd.master.record.checkpoint import Checkpoint, read_checkpoint, sweep, write_checkpoint
from byzmd.master.record.state import StateWriter, read_state

JOB, RESULT, CHECKPOINT = "job.toml", "result.json", "checkpoint.safetensors"
FIXED, RUN_ID, LEDGERS, STARTING = "fixed.safetensors", "run-id", "ledgers", "starting.json"
LOGS = HISTORY, EVENTS, EVIDENCE = "history.jsonl", "events.jsonl", "evidence.jsonl"
TABLES = "describe.csv", "validate.csv", "calibration.csv"
FILES = (JOB, RESULT, MODEL, CHECKPOINT, SCHEMA, FIXED, *LOGS, *TABLES)
FREE_ON_RESUME = ("rounds", "deadline", "quorum", "wait", "pace", "trust", "tensorboard")


class RunFolder(contextlib.AbstractContextManager["RunFolder"]):
    """Opening checks, locks and sweeps the folder: nothing is written before `begin`."""

    def __init__(self, path: Path, resume: bool) -> None:
        self.path, self.state = path, StateWriter(path)
        self._logs: dict[str, IO[bytes]] = {}
        self._new = not path.exists()
        files.check_writable(path, "--out")
        with contextlib.ExitStack() as lock:
            if not lock.enter_context(locking(path)):
                raise InputError(f"another run is writing to {path}")
            self._claim(resume)
            self.rewind()
            self._lock = lock.pop_all()
        self.run = (resume and stored_run(path)) or new_run()
        self.post(None)
        self.undone_joins: list[Record] = []
        """Joins after the checkpoint. The rounds are done again, but these did happen."""
        if resume:
            remove_drafts(path)
            restrict(path / name for name in FILES)  # An earlier release let anyone read them.

    def rewind(self) -> None:
        """Be as if just opened for a resume, without letting go of the lock."""
        self._close_logs()
        path = self.path / CHECKPOINT
        self.checkpoint = read_checkpoint(path) if path.exists() else None
        notes = self.checkpoint.notes if self.checkpoint else {}
        self._sizes, self.roster = notes.get("logs", {}), notes.get("roster")

    def _close_logs(self) -> None:
        while self._logs:
            with contextlib.suppress(OSError):  # A full disk has been reported already.
                self._logs.popitem()[1].close()

    def _claim(self, resume: bool) -> None:
        held = [name for name in FILES if (self.path / name).exists()]
        if held and not resume:
            raise InputError(
                f"{self.path} already holds a run ({held[0]}): "
                "go on with it by --resume, or choose another --out"
            )
        for needed, sign in (JOB, FILES), (CHECKPOINT, (RESULT, MODEL)):
            if needed not in held and set(sign) & set(held):
                raise InputError(f"{self.path} has lost its {needed}, so the run cannot go on")

    @property
    def schema(self) -> str | None:
        """The schema that the checkpoint's weights belong to."""
        path = self.path / SCHEMA
        return path.read_text(encoding="utf-8") if self._sizes and path.exists() else None

    def fixed_state(self) -> bytes:
        return read_fixed(self.path)

    def post(self, status: Record | None) -> None:
        """Show readers who has joined, until there are logs to tell them."""
        with contextlib.suppress(RunError, OSError):
            if status:
                replace_text(self.path / STARTING, json.dumps(status))
            else:
                (self.path / STARTING).unlink()

    def begin(self, job: Job, schema: str | None, fixed: bytes) -> list[str]:
        """Record the job, and cut the logs back to the checkpoint: its rounds are run again.

        Returns the logs that are shorter than the checkpoint knew them.
        """
        self.checkpoint = None
        self.post(None)
        self.undone_joins = self._joins_after_checkpoint()
        replace_text(self.path / RUN_ID, self.run + "\n")
        replace_text(self.path / JOB, job_text(job))
        if schema is not None:
            replace_text(self.path / SCHEMA, schema)
        if fixed and not self._sizes:
            arrays = {"fixed": np.frombuffer(fixed, np.uint8)}
            write_checkpoint(self.path / FIXED, Checkpoint(arrays, {}))
        return [name for name in LOGS if not self._open_log(name)]

    def _joins_after_checkpoint(self) -> list[Record]:
        joins: list[Record] = []
        with contextlib.suppress(OSError, ValueError), (self.path / EVENTS).open("rb") as log:
            log.seek(self._sizes.get(EVENTS, 0))
            joins += (x | {"event": "joined"} for x in map(json.loads, log) if "fingerprint" in x)
        return joins

    def _open_log(self, name: str) -> bool:
        """False if it has lost its end. It then goes on after its last whole line."""
        path, vouched = self.path / name, self._sizes.get(name, 0)
        with writing(path):
            log = private_file(path).open("a+b")
            whole = log.tell() >= vouched
            log.seek(0)
            log.truncate(vouched if whole else sum(len(x) for x in log if x.endswith(b"\n")))
            log.seek(0, os.SEEK_END)
        self._logs[name] = log
        return bool(whole)

    @property
    def begun(self) -> bool:
        return bool(self._logs)

    def append(self, name: str, record: Record) -> None:
        with writing(self.path):
            self._logs[name].write(_encode(record).encode() + b"\n")

    def flush(self, to_disk: bool = False) -> None:
        with writing(self.path):
            for log in self._logs.values():
                log.flush()
                if to_disk:
                    os.fsync(log.fileno())

    def save(self, checkpoint: Checkpoint) -> None:
        """Write a checkpoint, after the logs that it vouches for."""
        self.flush(to_disk=True)
        notes = checkpoint.notes | {"logs": {name: log.tell() for name, log in self._logs.items()}}
        write_checkpoint(self.path / CHECKPOINT, Checkpoint(checkpoint.arrays, notes))
        sweep(self.path, checkpoint)

    def write_result(self, result: Record) -> None:
        replace_text(self.path / RESULT, json.dumps(result, indent=2) + "\n")

    def __exit__(self, *error: object) -> None:
        self._close_logs()
        self.post(None)
        self.state.close()
        self._lock.close()
        if self._new and not any(self.path.iterdir()):
            self.path.rmdir()


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def new_run() -> str:
    """What tells a run from any other, even from one with the same job and seed."""
    return f"{secrets.randbits(64) or 1:016x}"


def stored_run(folder: Path) -> str | None:
    """A folder of the first release has none."""
    with contextlib.suppress(OSError, ValueError):
        return f"{int((folder / RUN_ID).read_bytes()[:16], 16):016x}"
    return None


def posted(folder: Path) -> Record:
    """The status of a master which is waiting for its workers, if there is one."""
    with contextlib.suppress(OSError, ValueError):
        if read_state(folder).name == "starting":
            return dict(json.loads((folder / STARTING).read_bytes()))
    return {}


def read_job(folder: Path) -> Job:
    return make_job(**read_stored_job(folder / JOB))


def read_fixed(folder: Path) -> bytes:
    return read_checkpoint(folder / FIXED).arrays["fixed"].tobytes()


def read_result(folder: Path, job: Job | None = None) -> Record | None:
    """None if there is none, or only that of a shorter run which `job` extends."""
    if not (path := folder / RESULT).exists():
        return None
    with InputError.guard(f"{RESULT} is damaged: --resume writes it again"):
        result = dict(json.loads(path.read_bytes()))
        is_final = result["rounds"] >= (job.rounds if job else 0) or result.get("stopped_early")
    return result if is_final else None


def open_folder(job: Job) -> contextlib.AbstractContextManager[RunFolder | None]:
    return contextlib.nullcontext() if job.out is None else RunFolder(job.out, job.resume)


def new_folder(parent: Path) -> Path:
    """A name in `parent` that no run has, from the date and time."""
    stamp = time.strftime("%Y%m%d-%H%M%S")
    names = (f"{stamp}-{number}" if number > 1 else stamp for number in itertools.count(1))
    return next(parent / name for name in names if not (parent / name).exists())


def resumed_job(folder: Path, settings: Record) -> Job:
    """The job stored in `folder`; `settings` may repeat it, or change what is free to change."""
    if not folder.is_dir():
        raise InputError(f"--resume: there is no run folder {folder}")
    if not (folder / JOB).exists():  # The master was stopped before its first round.
        return make_job(**settings)
    stored = read_stored_job(folder / JOB)
    was, job = make_job(**stored), make_job(**stored | settings)
    before, after = stored_settings(was), stored_settings(job)
    for key in sorted((before.keys() | after.keys()) - set(FREE_ON_RESUME)):
        if before.get(key) != after.get(key):
            raise InputError(
                f"the job has changed: {flag(key)} was {before.get(key, 'not set')}, and is now "
                f"{after.get(key)}. Resume with the same job, or choose another --out"
            )
    if job.rounds < was.rounds:
        raise InputError(f"--resume cannot shorten a run: it has --rounds {was.rounds}")
    if job.rounds != was.rounds and job.plans_rounds:
        raise InputError(
            "the paper defense and --step theory depend on the number of rounds, "
            f"so this run cannot go beyond its {was.rounds}"
        )
    if job.rounds != was.rounds and job.privacy:
        raise InputError(
            f"the run's privacy budget was planned for its {was.rounds} rounds, so it cannot go "
            "beyond them. A new run with --init can go on from its model, at a cost of its own"
        )
    return job
