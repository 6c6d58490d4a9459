"""The time to a fixed accuracy over slow links: byzmd with int8 against Flower's FedAvg.

Run it alone on the machine, from the repository's root:
python benchmarks/slow_link.py [--repeats N]
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from speed import BYZMD, HERE, QUIET, Command, free_address, started

import byzmd
from byzmd.common.job import flag

sys.path.append(str(HERE))
from digits import Task
from flower_adamw import BATCH_SIZE, LOCAL_STEPS, ROUNDS
from link import link
from outcomes import show

ROUND_TRIP, BITS_PER_SECOND = 0.1, 20e6
TASK, ACCURACY = Task("wide", sites=4, skew=0.5, seed=0), 0.93
JOB = {"local_optimizer": "adamw", "local_steps": LOCAL_STEPS, "batch_size": BATCH_SIZE}
JOB |= {"compress": "int8"}


def through_links(
    address: str, master: Command, worker: Callable[[str, int], Command], folder: Path
) -> dict[str, Any]:
    """Run a master at `address`, and its workers behind slow links. Returns what it prints."""
    options = {"cwd": folder, "env": os.environ | QUIET | {"OMP_NUM_THREADS": "1"}}
    with contextlib.ExitStack() as stack:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process, log = stack.enter_context(started(master, **options, **pipes)), []
        while (line := process.stderr.readline()) and "listening" not in line:
            log.append(line)
        threading.Thread(target=log.extend, args=[process.stderr], daemon=True).start()
        dialled = stack.enter_context(link(address, ROUND_TRIP, BITS_PER_SECOND))
        for index in range(TASK.sites):
            stack.enter_context(
                started(worker(dialled, index), **options, stderr=subprocess.DEVNULL)
            )
        output = process.stdout.read()
        if process.wait():
            sys.exit("".join(log))
    return json.loads(output)


def time_flower(job: dict[str, Any], folder: Path) -> dict[str, Any]:
    address, side = free_address(), [sys.executable, HERE / "flower_adamw.py", job["data"]]
    server = [*side, "server", address, ACCURACY]
    return through_links(address, server, lambda at, index: [*side, "client", at, index], folder)


def time_byzmd(job: dict[str, Any], folder: Path) -> dict[str, Any]:
    address, out = free_address(), Path(tempfile.mkdtemp(dir=folder))
    flags = [part for key, value in job.items() for part in (flag(key), value)]
    own = ["--problem", job["problem"], "--data", job["data"]]
    result = through_links(
        address,
        [*BYZMD, "master", "--listen", address, "--out", out, "--json", *flags],
        lambda at, index: [*BYZMD, "worker", at, "--name", f"worker-{index}", *own],
        folder,
    )
    lines = [json.loads(line) for line in (out / "history.jsonl").read_text().splitlines()]
    if any(line["present"] < TASK.sites for line in lines):
        sys.exit("byzmd was quick by leaving workers out: is the machine busy?")
    first_round = sum(lines[0][key] for key in ("wait_ms", "filter_ms", "step_ms")) / 1e3
    seconds = first_round + lines[-1]["seconds"] - lines[0]["seconds"]
    return result | {"rounds": len(lines), "seconds": seconds}


def fewest_rounds(job: dict[str, Any]) -> int:
    """byzmd measures only now and then during a run, so the simulator finds where to stop it."""
    for rounds in range(1, ROUNDS + 1):
        if byzmd.simulate(**job, rounds=rounds)["metrics"]["accuracy"] >= ACCURACY:
            return rounds
    sys.exit(f"byzmd does not reach {ACCURACY} in {ROUNDS} rounds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as scratch:
        job = TASK.job(Path(scratch)) | JOB
        job["rounds"] = fewest_rounds(job)
        show("contender", "rounds", "seconds", "accuracy", "load average")
        for name, measure in [("Flower", time_flower), ("byzmd", time_byzmd)] * repeats:
            run = measure(job, Path(scratch))
            show(
                name, run["rounds"], run["seconds"], run["metrics"]["accuracy"], os.getloadavg()[0]
            )


if __name__ == "__main__":
    main()
