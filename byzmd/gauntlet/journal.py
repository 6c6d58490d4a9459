"""The finished runs of a gauntlet, kept so that it can go on after a stop."""

import functools
import hashlib
import json
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from byzmd.common import VERSION, InputError, specs
from byzmd.common.files import make_folder, private_file, writing
from byzmd.common.job import Job
from byzmd.worker.attacks import split_attack

FORMAT = 1
RUNS = "runs.jsonl"
REPORTS = ("results.csv", "table.md", "table.tex", "summary.json", "heatmap.png")
"""Written beside the `RUNS`. Without those, files of these names are a user's own."""


@dataclass(frozen=True)
class Outcome:
    """How one run ended."""

    status: Literal["ok", "n/a", "failed"]
    """n/a: the defense refuses that many attackers. failed: the run ended in an error."""
    metrics: dict[str, float | None] = field(default_factory=dict)
    honest_excluded: int | None = None
    attackers_excluded: int | None = None
    seconds: float = 0.0
    message: str = ""


def read_journal(path: Path) -> dict[str, Outcome]:
    """It has a line for each finished run, under the `job_key`."""
    outcomes = {}
    for line in path.read_text("utf-8").splitlines() if path.exists() else ():
        with suppress(json.JSONDecodeError):  # Cut short by a stop: that run is done again.
            if not isinstance(entry := json.loads(line), dict) or entry.get("format") != FORMAT:
                raise InputError(f"{path} is not in this version's format: choose another --out")
            outcomes[entry["key"]] = Outcome(**entry["outcome"])
    return outcomes


def add_to_journal(path: Path, key: str, job: Job, outcome: Outcome) -> None:
    entry = {"format": FORMAT, "key": key, "job": job.settings(), "outcome": asdict(outcome)}
    with writing(path):
        make_folder(path.parent)
        with private_file(path).open("a+b") as file:
            file.seek(max(0, file.tell() - 1))
            is_torn = file.read() not in (b"", b"\n")
            file.write(b"\n" * is_torn + json.dumps(entry).encode() + b"\n")


def job_key(job: Job) -> str:
    """Changes with the job's settings, its data, the user's code and the version of byzmd."""
    parts = (job.problem, ":".join(job.defense.split(":")[:2]), *split_attack(job.attack or ""))
    paths = [job.data, job.test_data, job.trusted_data, job.schema_file, job.init]
    paths += [Path(part.rpartition(":")[0]) for part in parts if ".py:" in part]
    if ":" in job.problem and ".py:" not in job.problem:
        specs.load(job.problem)
        paths.append(Path(sys.modules[job.problem.rpartition(":")[0]].__file__ or ""))
    # A missing file is left for the run to report.
    found = [path.resolve() for path in paths if path and path.exists()]
    contents = [_digest(path, path.stat().st_mtime_ns) for path in found]
    settings = job.model_dump(mode="json", exclude_defaults=True)
    text = json.dumps([VERSION, settings, contents], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@functools.cache
def _digest(path: Path, modified: int) -> str:
    """Of a file's bytes, or a folder's. `modified` only keeps the cache fresh."""
    digest = hashlib.sha256()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
