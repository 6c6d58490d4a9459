"""One PyTorch loop at five unequal, skewed sites over gRPC, under byzmd and under Flower's FedAvg.

python benchmarks/own_loop.py accuracy [--seeds N] [--norm]
python benchmarks/own_loop.py late [--seeds N]
python benchmarks/own_loop.py race [--repeats N], alone on the machine: a million weights through
slow links, from the first command to a saved model of a fixed accuracy
"""

import argparse
import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from finished_fit import BITS_PER_SECOND, ROUND_TRIP, is_open
from speed import BYZMD, HERE, ONE_THREAD, QUIET, free_address, spread, started

sys.path.append(str(HERE))
from digits import mnist
from link import link
from outcomes import show

SIZES, SKEW = np.array([8, 5, 3.5, 2, 1.5]), 0.5
"""Each class is dealt by a Dirichlet draw whose mean is in proportion to the sizes."""
SMALL = {"widths": [64], "rate": 3e-3, "rounds": 30}
WIDE, ACCURACY = {"widths": [1024, 256], "rate": 1e-3, "rounds": 16, "norm": False}, 0.93

BEST = "--compress int4 --outer-optimizer nesterov"


class Run(NamedTuple):
    seconds: float
    loading: float
    """Of those, until the last site had loaded PyTorch and built its model."""
    accuracies: list[float]
    """Of the global model after each round."""
    excluded: list[str]


def deal(seed: int) -> dict[str, Any]:
    train, test = ((data.tensors[0].flatten(1), data.tensors[1]) for data in mnist())
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(SKEW * SIZES / SIZES.mean(), 10)
    owners = torch.tensor([rng.choice(len(SIZES), p=shares[label]) for label in train[1]])
    return {
        "sites": [[x[owners == site] for x in train] for site in range(len(SIZES))],
        "test": test,
    }


def run(
    side: str,
    plan: dict[str, Any],
    sites: dict[int, list[str]] | None = None,
    flags: str = "",
    slow: bool = False,
) -> Run:
    """`sites` are those that take part, each with its attack if it has one."""
    sites, address = sites or {index: [] for index in range(len(SIZES))}, free_address()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "plan.json").write_text(
            json.dumps({"sites": len(sites), "first": min(sites), "evaluates": 1} | plan)
        )
        torch.save(deal(plan["seed"]), folder / "data.pt")
        script = [sys.executable, HERE / "loop_sides.py", folder]
        job = (
            f"--workers {len(sites)} --rounds {plan['rounds']} --listen {address} --out run {flags}"
        )
        master, model = {
            "byzmd": (
                [*BYZMD, "master", "--problem", "loop", *job.split()],
                "run/model.safetensors",
            ),
            "flower": ([*script, "server", address], "model.npz"),
        }[side]
        options = {"env": os.environ | QUIET | ONE_THREAD, "cwd": folder}
        options |= {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        at = stack.enter_context(link(address, ROUND_TRIP, BITS_PER_SECOND)) if slow else address
        began, processes = time.time(), [stack.enter_context(started(master, **options))]

        def wait_for(is_there: Any) -> None:
            while not is_there():
                if any(process.poll() for process in processes):
                    sys.exit(f"a process of {side} has failed")
                time.sleep(0.02)

        wait_for(lambda: is_open(address))
        for index, attack in sites.items():
            command = [*script, side, at, index, *attack]
            processes.append(stack.enter_context(started(command, **options)))
        wait_for((folder / model).exists)
        seconds, loaded = time.time() - began, (folder / "loaded").stat().st_mtime
        for process in processes:
            process.wait()
        log, result = folder / "accuracies", folder / "run" / "result.json"
        accuracies = [*map(float, log.read_text().split())] if log.exists() else []
        excluded = json.loads(result.read_text())["excluded"] if result.exists() else []
        return Run(seconds, loaded - began, accuracies, excluded)


def accuracy(seeds: int, norm: bool) -> None:
    """Each seed has another liar. The oracle is FedAvg over the other four sites."""
    show("seed", "rows", "Flower", "byzmd", "liar", "oracle", "byzmd with the liar", "excluded")
    for seed in range(seeds):
        plan, liar = SMALL | {"seed": seed, "norm": norm}, (1 + seed) % len(SIZES)
        honest = {index: [] for index in range(len(SIZES)) if index != liar}
        theirs, ours = run("flower", plan), run("byzmd", plan)
        oracle = run("byzmd", plan, honest, "--defense mean")
        attacked = run("byzmd", plan, honest | {liar: ["sign-flip"]})
        rows = ", ".join(str(len(labels)) for _, labels in deal(seed)["sites"])
        last = [one.accuracies[-1] for one in (theirs, ours, oracle, attacked)]
        show(seed, rows, *last[:2], f"site-{liar}", *last[2:], ours.excluded + attacked.excluded)


def late(seeds: int) -> None:
    """The largest site is honest for seven rounds, and then reverses its updates."""
    show("seed", "the liar's rows", "after round 7", "at the end", "excluded")
    for seed in range(seeds):
        rows = [len(labels) for _, labels in deal(seed)["sites"]]
        liar, plan = int(np.argmax(rows)), SMALL | {"seed": seed, "norm": False}
        sites = {index: ["sign-flip", "8"] * (index == liar) for index in range(len(SIZES))}
        *_, accuracies, excluded = run("byzmd", plan, sites)
        show(seed, f"{rows[liar]} at site-{liar}", accuracies[6], accuracies[-1], excluded)


def until_accurate(side: str, seed: int, flags: str = "") -> dict[str, Any]:
    """The plan with as many rounds as a run on loopback needs."""
    plan = WIDE | {"seed": seed}
    while max(accuracies := run(side, plan, flags=flags).accuracies) < ACCURACY:
        plan["rounds"] *= 2
    return plan | {"rounds": 1 + int(np.argmax(np.array(accuracies) >= ACCURACY))}


def race(repeats: int) -> None:
    """Each turn has its own seed, for the sites' rows and the first weights."""
    turns = []
    for seed in range(repeats):
        theirs = until_accurate("flower", seed)
        contenders = {
            "byzmd": ("byzmd", until_accurate("byzmd", seed, BEST), None, BEST),
            "Flower": ("flower", theirs, None, ""),
            "Flower, no evaluation": ("flower", theirs | {"evaluates": 0}, None, ""),
        }
        order = random.sample([*contenders], len(contenders))
        turns.append({x: (contenders[x][1], run(*contenders[x], slow=True)) for x in order})
        print(turns[-1], file=sys.stderr)
    show("contender", "rounds", "accuracy", "seconds", "times byzmd's", "the same, once loaded")
    for name in contenders:
        pairs = [(turn[name][1], turn["byzmd"][1]) for turn in turns]
        show(
            name,
            ", ".join(str(turn[name][0]["rounds"]) for turn in turns),
            min((one.accuracies[-1] for one, _ in pairs if one.accuracies), default=""),
            spread([one.seconds for one, _ in pairs]),
            spread([one.seconds / ours.seconds for one, ours in pairs]),
            spread([(x.seconds - x.loading) / (y.seconds - y.loading) for x, y in pairs]),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "late", "race"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--norm", action="store_true", help="with BatchNorm")
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    if given.part == "race":
        race(given.repeats)
    elif given.part == "late":
        late(given.seeds)
    else:
        accuracy(given.seeds, given.norm)
