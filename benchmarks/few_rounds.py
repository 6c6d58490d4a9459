"""20 rounds of 20 local AdamW steps on skewed MNIST: beside Flower, compressed, and under attack.

Run from the repository's root:
python benchmarks/few_rounds.py flower|calm|attacked [--network NAME] [--seeds N]
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parent / "contenders"))
from digits import Task
from flower_adamw import BATCH_SIZE, LOCAL_STEPS, ROUNDS, fedavg
from outcomes import outcome, show

SITES, ATTACKERS, SKEW = 10, 3, 0.5
JOB = {"rounds": ROUNDS, "local_steps": LOCAL_STEPS, "batch_size": BATCH_SIZE}
JOB |= {"local_optimizer": "adamw"}
ATTACKS = (
    *("sign-flip", "sign-flip:2", "gaussian", "label-flip", "zero", "stale", "ipm", "noisy-ipm"),
    *("alie", "min-max", "mimic", "shift", "sleeper", "burst", "rush"),
)
"""Every fixed attack that sends finite numbers of a size that gets as far as the defense."""


def job(network: str, seed: int, folder: Path) -> dict[str, Any]:
    return Task(network, SITES, SKEW, seed).job(folder) | JOB


def flower(network: str, seeds: range) -> None:
    """byzmd's AdamW starts afresh in every round; Flower's is run both ways."""
    show("network", "seed", "Flower, afresh", "Flower, moments kept")
    for seed in seeds:
        task = Task(network, SITES, SKEW, seed)
        show(network, seed, *(fedavg(task, keeps) for keeps in (False, True)))


def calm(network: str, seeds: range, folder: Path) -> None:
    show("network", "seed", "byzmd", "int8", "times fewer bytes", "honest excluded")
    for seed in seeds:
        plain, small = (outcome(**job(network, seed, folder), compress=c) for c in (None, "int8"))
        saving = sum(plain.result["bytes"].values()) / sum(small.result["bytes"].values())
        wronged = len(plain.wronged | small.wronged)
        show(network, seed, plain.accuracy, small.accuracy, saving, wronged)


def attacked(network: str, seeds: range, folder: Path, attacks: list[str]) -> None:
    show("network", "seed", "attack", "oracle", "auto", "attackers excluded", "honest excluded")
    for seed in seeds:
        settings = job(network, seed, folder) | {"byzantine": ATTACKERS}
        oracle = outcome(**settings, attack=attacks[0], defense="oracle").accuracy
        for attack in attacks:
            run = outcome(**settings, attack=attack)
            show(network, seed, attack, oracle, run.accuracy, len(run.caught), len(run.wronged))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["flower", "calm", "attacked"])
    parser.add_argument("--network", choices=["mlp", "cnn"], default="mlp")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--attacks", nargs="+", default=ATTACKS)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if flags.part == "flower":
            flower(flags.network, range(flags.seeds))
        elif flags.part == "calm":
            calm(flags.network, range(flags.seeds), Path(scratch))
        else:
            attacked(flags.network, range(flags.seeds), Path(scratch), flags.attacks)
