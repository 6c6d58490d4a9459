"""Sites that differ, honestly or not: a class's only holder, and real hospitals.

python benchmarks/odd_sites.py [PART...] [--heart heart.csv]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import byzmd

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import datasets

MNIST = {"problem": "logistic", "target": "label", "batch_size": 16, "rounds": 400, "workers": 20}
HOSPITALS = {
    "problem": "logistic",
    "fit": "stochastic",
    "target": "disease",
    "ignore": ["site", "split"],
    "workers": 4,
}
BY_SITE = {"partition": "column:site"}
RARE, HOLDER = 8, "worker-0"
LATE_NOISE = {"byzantine": 2, "attack": "gaussian:1e6", "attack_from": 50}


def show(title, job, seeds, **figures):
    """Each figure for each seed, and who was excluded at any time."""
    results = [byzmd.simulate(**job, seed=seed) for seed in range(seeds)]
    figures = {"accuracy": lambda result: result["metrics"]["accuracy"]} | figures
    texts = [
        f"{name} " + " ".join(f"{read(result):.3f}" for result in results)
        for name, read in figures.items()
    ]
    named = [sorted({*result["excluded"], *result["lifted"]}) for result in results]
    unusual = [sorted(result["unusual"]) for result in results]
    print(f"{title}: {'; '.join(texts)}; excluded {named}; unusual {unusual}", flush=True)


def only_holder(folder, options):
    """One site has every 8 and nothing else, so its own accuracy is that class's recall."""
    table = pl.read_parquet(datasets.mnist(folder / "mnist.parquet"))
    others = np.random.default_rng(0).integers(1, MNIST["workers"], len(table))
    table.with_columns(site=np.where(table["label"] == RARE, 0, others)).write_parquet(
        folder / "holder.parquet"
    )
    job = MNIST | BY_SITE | {"data": folder / "holder.parquet", "ignore": ["site"]}
    for title, settings in {
        "mean": {"defense": "mean"},
        "auto": {},
        "auto, trusted": {"trust": [HOLDER]},
        "auto, two attackers": LATE_NOISE | {"step": 0.1, "tolerate": 2},
    }.items():
        show(f"only holder, {title}", job | settings, options.seeds, recall=_recall)


def _recall(result):
    return result["sites"][HOLDER]["metrics"]["accuracy"]


def hospitals(folder, options):
    """Cleveland is worker-0, Hungary worker-1, Switzerland worker-2 and Long Beach worker-3."""
    table = pl.read_csv(options.heart)
    for site in (None, "cleveland", "hungarian"):
        lies = pl.col("site") == (site or "")
        table.with_columns(disease=pl.col("disease") ^ lies.cast(int)).write_csv(folder / "h.csv")
        job = HOSPITALS | BY_SITE | {"data": folder / "h.csv"}
        show(f"hospitals, labels reversed at {site or 'none'}", job, options.seeds)


def main():
    parts = {part.__name__: part for part in (only_holder, hospitals)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--heart", type=Path, help="the four hospitals, with a `site` column")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.parts:
            if name != "hospitals" or options.heart:
                parts[name](Path(folder), options)


if __name__ == "__main__":
    main()
