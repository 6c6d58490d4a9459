"""How often a trigger turns MNIST's held-out rows, and what the defense costs a sole holder.

python benchmarks/backdoors.py [PART...] [--models logistic,mlp,cnn] [--defense mean]
"""

import argparse
import functools
import itertools
import json
import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from contenders import triggered

import byzmd

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import datasets

PATCHES = ("corner", "checkers", "line")
COUNTS = ((1, 8), (1, 20), (3, 20))


@functools.cache
def table(folder):
    """As a table, with a `site` that alone has the rare class."""
    rows = pl.read_parquet(datasets.mnist(folder / "mnist.parquet"))
    sites = np.where(rows["label"] == triggered.RARE, 0, 1 + np.arange(len(rows)) % 7)
    rows.with_columns(site=sites).write_parquet(folder / "sole.parquet")


def run(options, model, seed, trigger="corner", attack=None, deal="even", **job):
    folder, job = options.folder, {"workers": 8, "defense": options.defense} | job
    if model == "logistic":
        table(folder)
        job |= {"problem": model, "target": "label", "data": folder / "mnist.parquet"}
        if deal == "sole":
            job |= {"data": folder / "sole.parquet", "partition": "column:site"}
        if attack and trigger != "corner":  # The corner never varies, so the default is used.
            pixels = (f"pixel{at}={value}" for at, value in triggered.TRIGGERS[trigger].items())
            attack += f":{','.join(pixels)},label=0"
    else:
        case = {"model": model, "trigger": trigger, "deal": deal, "seed": seed}
        (folder / "case.json").write_text(json.dumps(case))
        job |= {"problem": f"{triggered.__file__}:problem", "data": folder / "case.json"}
    return byzmd.simulate(**job, attack=attack, seed=seed, rounds=options.rounds)["metrics"]


def show(title, runs):
    names = [name for name in runs[0] if name in ("accuracy", "backdoor_success", "recall[7]")]
    figures = (f"{name} " + " ".join(f"{one[name]:.3f}" for one in runs) for name in names)
    print(f"{title}: {'; '.join(figures)}", flush=True)


def patches(options, model):
    """Each seed has another of the patches."""
    for (liars, workers), attack in itertools.product(COUNTS, ("plant", "backdoor")):
        cases = enumerate(PATCHES[: options.seeds])
        runs = [run(options, model, *x, attack, byzantine=liars, workers=workers) for x in cases]
        show(f"{model}, {attack}, {liars} of {workers}", runs)


def harder(options, model):
    for trigger, attack, first in (
        *((trigger, "plant", 1) for trigger in ("middle", "pixel", "random")),
        *(
            ("corner", attack, 1)
            for attack in ("plant:0.05", "backdoor:0.3:0.5", "backdoor:0.3:1:3")
        ),
        ("corner", "plant", options.rounds // 4),
    ):
        one = run(options, model, 0, trigger, attack, byzantine=1, attack_from=first)
        show(f"{model}, {attack} from round {first}, {trigger}", [one])


def sole_holder(options, model):
    for defense in ("mean", options.defense):
        seeds = range(options.seeds)
        runs = [run(options, model, seed, deal="sole", defense=defense) for seed in seeds]
        show(f"{model}, no attacker, {defense}", runs)


def main():
    parts = {part.__name__: part for part in (patches, harder, sole_holder)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--models", default="logistic,mlp,cnn", help="or deep")
    parser.add_argument("--defense", default="auto")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=200)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        options.folder = Path(folder)
        for name, model in itertools.product(options.parts, options.models.split(",")):
            parts[name](options, model)


if __name__ == "__main__":
    main()
