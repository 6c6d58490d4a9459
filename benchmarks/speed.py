"""The cost of a round: byzmd beside a bare gRPC stream and Flower, on loopback.

Run it alone on the machine: python benchmarks/speed.py [--shapes 8x1000,...] [--plot FILE]
The contenders take turns, and each ratio is of two runs in the same turn.
"""

import argparse
import contextlib
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil
from contenders import shaping
from contenders.speed_plot import draw

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.processes import BYZMD, free_address

HERE = Path(__file__).resolve().parent / "contenders"
SHAPES = "4x1000,32x1000,6x5000,4x50000,9x70000,32x100000,4x200000,6x600000,8x1000000,4x10000000"
OTHERS = {"grpc": "bare_grpc", "grpc-tuned": "bare_grpc", "fedavg": "flower", "krum": "flower"}
CONTENDERS = "grpc,grpc-tuned,krum,auto"
"""The tuned one has byzmd's event loop and allocator.
Also fedavg and mean; and mean or auto with -tls, -int8, -nokernel or -noframing."""
RATIOS = ("krum", "auto"), ("krum", "auto-int8"), ("auto", "grpc"), ("auto", "mean")
RATIOS += ("auto", "grpc-tuned"), ("auto-nokernel", "auto"), ("auto-noframing", "auto")
QUIET = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
"""For the workers, which outnumber the cores."""
WARM_UP = 2
"""Rounds that the mean leaves out."""
MOST_VALUES = 40_000_000
"""Of the matrix at a random shape: with more, one of Flower's rounds takes many seconds."""

Command = list[object]
Shape = tuple[int, int]


@dataclass(frozen=True)
class Figures:
    round_ms: float
    """The median."""
    mean_ms: float
    """With the checkpoints, and all else that only some rounds do."""
    peak_mib: float


class Peak(threading.Thread):
    """A process's most memory, once joined. `ru_maxrss` would count that of its parent."""

    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self.status, self.mib = Path(f"/proc/{pid}/status"), 0.0
        self.start()

    def run(self) -> None:
        with contextlib.suppress(OSError):
            while found := re.search(r"VmHWM:\s*(\d+)", self.status.read_text()):
                self.mib = int(found[1]) / 1024
                time.sleep(0.1)


def commands(name: str, shape: Shape, rounds: int, address: str, folder: str) -> list[Command]:
    """The master's command, and the one that starts the workers."""
    (workers, dim), many = shape, [sys.executable, HERE / "many.py"]
    if script := OTHERS.get(name):
        port = address.split(":")[1]
        master = [sys.executable, HERE / f"{script}.py", "master", port, dim, workers, rounds]
        return [master, [*many, script, workers, "worker", port, dim, "{}"]]
    defense, *options = name.split("-")
    problem = ["--problem", f"{HERE / 'trivial.py'}:problem"]
    job = f"--workers {workers} --batch-size {dim} --rounds {rounds} --defense {defense} --json"
    is_cut = {"nokernel", "noframing"} & set(options)
    program = [sys.executable, HERE / "without.py"] if is_cut else BYZMD
    master = [*program, "master", "--listen", address, *problem, *job.split()]
    master += ["--compress", "int8"] * ("int8" in options)
    worker = [*many, "without" if is_cut else "byzmd", workers, "worker", *problem]
    if "tls" not in options:
        return [master, [*worker, address, "--name", "worker-{}"]]
    names = [f"worker-{index}" for index in range(workers)]
    for step in ["init", "--address", address], ["invite", *names]:
        subprocess.run([*BYZMD, *step], cwd=folder, check=True, capture_output=True)
    return [master, [*worker, "--invite", "worker-{}.invite"]]


@contextlib.contextmanager
def started(command: Command, **options: object) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children():
                    with contextlib.suppress(psutil.NoSuchProcess):
                        child.kill()
            process.kill()


def round_count(name: str, shape: Shape, seconds: float, mbit: float) -> int:
    """From a guess at a round's time. There are enough for a median that is past the warm-up."""
    (workers, dim), flower = shape, OTHERS.get(name) == "flower"
    link = 64e-3 * dim / mbit / (4 if "int8" in name else 1) if mbit else 0
    guess = workers * ((0.25 + dim / 1.5e5) * (5 if flower else 1) + link)
    return max(6 if flower else 10, int(1e3 * seconds / guess))


def measure(name: str, shape: Shape, seconds: float, mbit: float = 0) -> Figures:
    """The rounds of one run, and the master's peak memory."""
    address, rounds = free_address(), round_count(name, shape, seconds, mbit)
    if mbit:
        shaping.limit([int(address.split(":")[1])], mbit)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        first, rest = commands(name, shape, rounds, address, folder)
        env = os.environ | QUIET | {"STRATEGY": name}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        master, log = stack.enter_context(started(first, cwd=folder, env=env, **pipes)), []
        while (line := master.stderr.readline()) and "listening" not in line:
            log.append(line)
        threading.Thread(target=log.extend, args=[master.stderr], daemon=True).start()
        quietly = {"env": env | ONE_THREAD, "stderr": subprocess.DEVNULL}
        stack.enter_context(started(rest, cwd=folder, **quietly))
        peak, output = Peak(master.pid), master.stdout.read()
        if master.wait():
            sys.exit(f"{name} failed:\n{''.join(log)}")
        result = json.loads(output)
        for path in Path(folder).glob("runs/*/history.jsonl"):
            lines = [*map(json.loads, path.read_text().splitlines())]
            result["times"] = [line["seconds"] for line in lines]
            if statistics.mean(line["present"] for line in lines) < 0.98 * shape[0]:
                sys.exit(f"{name} was quick by leaving workers out: is the machine busy?")
        times = result["times"][WARM_UP:]
        mean = 1e3 * (times[-1] - times[0]) / (len(times) - 1)
        return Figures(result["round_ms"], mean, peak.mib)


def random_shape() -> Shape:
    while True:
        workers, dim = round(2 ** random.uniform(2, 5)), round(10 ** random.uniform(3, 7))
        if workers * dim <= MOST_VALUES:
            return workers, dim


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f}–{max(values):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", default=SHAPES, help="WORKERSxWEIGHTS,...")
    parser.add_argument("--random", type=int, default=3, help="shapes drawn beside those")
    parser.add_argument("--only", default=CONTENDERS)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.5, help="of rounds in a run, roughly")
    parser.add_argument("--mbit", type=float, default=0, help="limit the master's link (Linux)")
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()
    if given.mbit:
        shaping.enter_own_network()
    names = given.only.split(",")
    pairs = [pair for pair in RATIOS if set(pair) <= set(names)]
    shapes = [tuple(map(int, shape.split("x"))) for shape in given.shapes.split(",") if shape]
    shapes += [random_shape() for _ in range(given.random)]
    heads = [*names, *(f"{a} / {b}" for a, b in pairs), "the first by means"]
    heads += [f"peak MiB of {names[-1]}"]
    print("| workers × weights |", *(f"{head} |" for head in heads))
    ratios: dict[Shape, dict[str, list[float]]] = {}
    for shape in sorted(shapes, key=lambda shape: shape[::-1]):
        turns = [
            {
                n: measure(n, shape, given.seconds, given.mbit)
                for n in random.sample(names, len(names))
            }
            for _ in range(given.repeats)
        ]
        ms = {name: [turn[name].round_ms for turn in turns] for name in names}
        ratios[shape] = {
            f"{a} / {b}": [x / y for x, y in zip(ms[a], ms[b], strict=True)] for a, b in pairs
        }
        cells = [f"{statistics.median(times):.4g}" for times in ms.values()]
        cells += map(spread, ratios[shape].values())
        slow, quick = pairs[0] if pairs else names[:1] * 2
        cells.append(spread([turn[slow].mean_ms / turn[quick].mean_ms for turn in turns]))
        cells.append(f"{max(turn[names[-1]].peak_mib for turn in turns):.0f}")
        print(f"| {shape[0]} × {shape[1]:,} |", *(f"{cell} |" for cell in cells), flush=True)
        if given.plot:
            draw(ratios, given.plot)


if __name__ == "__main__":
    main()
