"""--slices beside the whole master, on a Ray cluster of four nodes on this machine.

Run it alone, on Linux: python benchmarks/slices.py [large] [kills] [links]
"""

import argparse
import contextlib
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from contenders.shaping import enter_own_network, limit

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.folders import lines, weights
from support.processes import Process, workplace
from support.ray_cluster import RayCluster

TRIVIAL = f"{Path(__file__).resolve().parent / 'contenders/trivial.py'}:problem"
WORKERS, NODES, MIB = 8, 4, 2**20
POLL = 0.01


@dataclass
class Run:
    master: Process
    folder: Path
    ports: list[int]
    """Where the weights and the gradients go through."""

    def rounds(self) -> int:
        history = self.folder / "history.jsonl"
        return history.read_bytes().count(b"\n") if history.exists() else 0

    def wait_for_round(self, number: int) -> None:
        while self.rounds() < number:
            assert self.master.popen.poll() is None, self.master.log
            time.sleep(POLL)


@contextlib.contextmanager
def running(
    ray: RayCluster, slices: int, job: str, own: str = "", mbit: float = 0, attackers: int = 2
) -> Iterator[Run]:
    """A master with that `job`, and workers with the flags in `own`."""
    with workplace(ray.env) as (folder, start):
        # The deadline keeps every worker in every round, so that two runs can be compared.
        common = f"--workers {WORKERS} --seed 1 --deadline 120 --out run --json"
        where = f"--slices {slices} --ray {ray.address}" if slices else ""
        master = start(f"master {job} {own} {common} {where} --listen 127.0.0.1:0")
        address = master.address
        ports = re.findall(r"weights at \S+:(\d+)", master.log) or [address.split(":")[1]]
        limit(list(map(int, ports)) if mbit else [], mbit)
        for index in range(WORKERS):
            attack = "--attack gaussian:10" * (index >= WORKERS - attackers)
            start(f"worker {address} --name worker-{index} {own} {attack}")
        yield Run(master, Path(folder, "run"), list(map(int, ports)))


def traffic() -> dict[int, int]:
    """The bytes that each process's TCP sockets have sent and received."""
    listing = subprocess.run(["ss", "-HOtinp"], capture_output=True, text=True, check=True).stdout
    totals: dict[int, int] = {}
    for line in listing.splitlines():
        if pid := re.search(r"pid=(\d+)", line):
            counts = re.findall(r"bytes_(?:sent|received):(\d+)", line)
            totals[int(pid[1])] = totals.get(int(pid[1]), 0) + sum(map(int, counts))
    return totals


def peak(pid: int) -> int:
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def observe(ray: RayCluster, slices: int, dim: int, rounds: int = 16) -> dict[str, Any]:
    """For the master and then each slice: the peak memory, and the bytes of a round."""
    job, first = f"--batch-size {dim} --rounds {rounds} --pace 1", 2
    with running(ray, slices, job, f"--problem {TRIVIAL}") as run:
        run.wait_for_round(first)
        before = traffic()
        pids = [run.master.pid, *(one.pid for node in ray.nodes for one in ray.slices_on(node))]
        run.wait_for_round(rounds - 1)
        after, peaks = traffic(), [peak(pid) for pid in pids]
        while run.master.popen.poll() is None:  # The last checkpoint and the model count too.
            with contextlib.suppress(OSError, IndexError):
                peaks = [peak(pid) for pid in pids]
            time.sleep(5 * POLL)
        return {
            "peaks": np.array(peaks),
            "bytes": np.array([after[pid] - before[pid] for pid in pids]) / (rounds - 1 - first),
            "result": run.master.result(),
            "weights": weights(run.folder),
        }


def large(ray: RayCluster, dim: int) -> None:
    (whole_base, whole), (base, sliced) = (
        [observe(ray, slices, size) for size in (1000, dim)] for slices in (0, NODES)
    )
    rounds = [
        {name: why["round"] for name, why in run["result"]["exclusions"].items()}
        for run in (whole, sliced)
    ]
    gap = np.abs(whole["weights"] - sliced["weights"]).max() / np.abs(whole["weights"]).max()
    print(f"{WORKERS} × {dim:,}: excluded in round {rounds[0]} whole, and {rounds[1]} sliced")
    print(f"the models differ by at most {gap:.1e} of the largest weight")
    alone, shares = (whole["peaks"] - whole_base["peaks"])[0], sliced["peaks"] - base["peaks"].min()
    print(f"memory beyond the base: whole {alone / MIB:.0f} MiB; of that, the slices have")
    print(f"  {np.round(shares[1:] / alone, 3)} and the coordinator {shares[0] / alone:.3f}")
    print(f"  the bases are {whole_base['peaks'] // MIB} and {base['peaks'] // MIB} MiB")
    print(f"traffic in a round: whole {whole['bytes'][0] / MIB:.0f} MiB; of that, the slices have")
    print(f"  {np.round(sliced['bytes'][1:] / whole['bytes'][0], 3)}")
    print(
        f"  the coordinator has {sliced['bytes'][0]:,.0f} bytes; {base['bytes'][0]:,.0f} at 1,000"
    )


def kills(ray: RayCluster, count: int) -> None:
    job, rng, ends = f"--dim 100000 --rounds {20 * count} --pace 0.05", random.Random(), []
    for losses in 0, count:
        with running(ray, NODES, job) as run:
            for loss in range(losses):
                # Half of them come at any moment of the recovery from the last.
                if loss % 2 == 0:
                    run.wait_for_round(18 * loss + 1)
                time.sleep(rng.uniform(0, 3))
                while not (holders := [node for node in ray.nodes if ray.slices_on(node)]):
                    time.sleep(POLL)
                ray.kill(rng.choice(holders))
                ray.add_node()
            run.wait_for_round(20 * count)
            result = run.master.result()
            assert [line["round"] for line in lines(run.folder)] == [*range(1, 20 * count + 1)]
            ends.append((weights(run.folder).tobytes(), result["exclusions"]))
    went_back = re.findall(r"going back to the checkpoint of round (\S+)", run.master.log)
    print(f"{count} nodes killed; it went back to rounds {', '.join(went_back)}")
    print(f"the model and the exclusions equal an unbroken run's bit for bit: {ends[0] == ends[1]}")


def links(ray: RayCluster, dim: int, mbit: float, repeats: int) -> None:
    def round_ms(slices: int, rate: float) -> float:
        job = f"--batch-size {dim} --rounds {5 if rate else 20}"
        with running(ray, slices, job, f"--problem {TRIVIAL}", rate, attackers=0) as run:
            return float(run.master.result()["round_ms"])

    cases = [(0, 0), (1, 0), (4, 0), (0, mbit), (1, mbit), (2, mbit), (4, mbit)]
    times = [{case: round_ms(*case) for case in cases} for _ in range(repeats)]
    for slices, rate in cases:
        ms = statistics.median(run[slices, rate] for run in times)
        ratios = sorted(round(run[slices, rate] / run[0, rate], 2) for run in times)
        link = f"{rate:g} Mbit/s each" if rate else "no limit"
        print(f"{WORKERS} × {dim:,}, {slices} slices, {link}: {ms:.0f} ms; of whole {ratios}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["large", "kills", "links"])
    parser.add_argument("--dim", type=int, default=20_000_000, help="for large")
    parser.add_argument("--kills", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3, help="for links")
    given = parser.parse_args()
    parts: dict[str, Callable[[RayCluster], None]] = {
        "large": lambda ray: large(ray, given.dim),
        "kills": lambda ray: kills(ray, given.kills),
        "links": lambda ray: links(ray, 2_000_000, 400, given.repeats),
    }
    enter_own_network()
    with contextlib.ExitStack() as stack:
        ray = RayCluster(stack)
        for _ in range(NODES):
            ray.add_node()
        for name in given.parts:
            parts[name](ray)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
