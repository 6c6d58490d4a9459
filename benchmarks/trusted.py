"""What 100 trusted rows are worth on `dirichlet:0.5`, beside FLTrust and those rows alone.

python benchmarks/trusted.py [digits] [mnist] [--attacks A,B]
"""

import argparse
import functools
import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from byzmd.common.errors import ByzmdError
from byzmd.common.job import make_job
from byzmd.deploy.shards import deal_shards
from byzmd.gauntlet.grid import ALL_ATTACKS
from byzmd.simulator import simulate

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import datasets

SEEDS, RETRIED = range(3), 3
"""Every attack meets the first seed, and so many of the worst meet all."""
POOR = {
    "fair": lambda rows: rows[:100],
    "30 rows": lambda rows: rows[:30],
    "half of the classes": lambda rows: rows.filter(pl.col("label") < 5)[:100],
    "skewed": lambda rows: pl.concat([rows.filter(pl.col("label") < 3)[:70], rows[-30:]]),
}


class FLTrust:
    """Cao, Fang, Liu and Gong (2021), on momenta: each counts by its cosine with the trusted rows'
    one, if that is positive, and is given that one's length."""

    def __init__(self, setting, momentum=0.9):
        self.beta, self.means = momentum, 0

    def aggregate(self, round):
        rows = np.vstack([round.gradients, round.trusted(round.weights)])
        self.means = self.means + max(1 - self.beta, 1 / round.number) * (rows - self.means)
        lengths = np.linalg.norm(self.means, axis=1) + 1e-100
        units = self.means / lengths[:, None]
        trust = (units[:-1] @ units[-1]).clip(0)
        return lengths[-1] * trust @ units[:-1] / (trust.sum() + 1e-100)


@functools.cache
def files(folder, name, seed, kind):
    rows = pl.read_parquet(getattr(datasets, name)(folder / f"{name}.parquet"))
    rows, cut = rows.sample(fraction=1, shuffle=True, seed=seed), len(rows) // 4
    parts = rows[:cut], POOR[kind](rows[cut : cut + 300]), rows[cut + 300 :]
    paths = {key: folder / f"{name}{seed}{kind}{key}.parquet" for key in KEYS}
    for path, part in zip(paths.values(), parts, strict=True):
        part.write_parquet(path)
    return paths


KEYS, DEALT = ("test_data", "trusted_data", "data"), {}


@functools.cache
def accuracy(folder, name, workers, liars, defense, attack, seed, kind="fair"):
    job = dict(files(folder, name, seed, kind), problem="logistic", target="label", rounds=200)
    job |= {"workers": workers, "partition": "dirichlet:0.5", "seed": seed, "fit": "stochastic"}
    if defense == "alone":
        job |= {"data": job["trusted_data"], "workers": 1, "partition": "iid"}
    if defense in ("alone", "no rows"):
        job["trusted_data"] = None
    else:
        job["defense"] = defense
    job = make_job(**job, **({"byzantine": liars, "attack": attack} if attack else {}))
    if (key := (name, job.workers, seed)) not in DEALT:
        DEALT[key] = deal_shards(job, None)
    try:
        return simulate(job, DEALT[key])["metrics"]["accuracy"]
    except ByzmdError:  # Most reports are invalid, so there is no quorum.
        return np.nan


def compare(run, liars, attacks):
    def mean(defense, attack):
        return np.mean([run(liars, defense, attack, seed) for seed in SEEDS])

    def worst(defense, among):
        first = {attack: run(liars, defense, attack, 0) for attack in among}
        return sorted((attack for attack in among if first[attack] >= 0), key=first.get)[:RETRIED]

    hardest = worst("auto", attacks)
    print(f"  oracle {mean('oracle', 'zero'):.3f}, the rows alone {mean('alone', None):.3f}")
    for defense in ("auto", "no rows", f"{__file__}:FLTrust"):
        figures = ", ".join(f"{attack} {mean(defense, attack):.3f}" for attack in hardest)
        print(f"  {defense.removeprefix(__file__)}: {figures}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="*", default=["digits", "mnist"])
    parser.add_argument("--attacks", default=",".join(ALL_ATTACKS[1:]))
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        for name in options.data:
            for liars, workers in (2, 5), (3, 5), (4, 10):
                print(f"{name}, {liars} of {workers}")
                run = functools.partial(accuracy, Path(folder), name, workers)
                compare(run, liars, options.attacks.split(","))
            run = functools.partial(accuracy, Path(folder), name, 5, 0)
            for defense, kind in ("mean", "fair"), *(("auto", kind) for kind in POOR):
                figure = np.mean([run(defense, None, seed, kind) for seed in SEEDS])
                print(f"{name}, no attacker, {defense}, {kind}: {figure:.3f}", flush=True)


if __name__ == "__main__":
    main()
