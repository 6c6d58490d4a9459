"""How often `auto` excludes someone, at any time, in a run in which nobody attacks.

    python benchmarks/false_alarms.py [--runs N] [--rounds T] [--heart heart.csv]

The runs of each kind are spread over several tables, and each has a seed of its own.
"""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

import byzmd

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import datasets

LABELS = {"problem": "logistic", "fit": "stochastic", "target": "label"}
TABLES = {
    "breast_cancer": LABELS,
    "digits": LABELS,
    "diabetes": {"problem": "linear", "fit": "stochastic", "target": "progression"},
}
HOSPITALS = {
    "problem": "logistic",
    "fit": "stochastic",
    "target": "disease",
    "ignore": ["site", "split"],
    "workers": 4,
}
LONG = 20_000


def kinds(folder, heart):
    tables = [
        job | {"data": getattr(datasets, name)(Path(folder, f"{name}.parquet"))}
        for name, job in TABLES.items()
    ]
    skewed = [job | {"partition": "dirichlet:0.5"} for job in tables]
    yield "three workers", [job | {"workers": 3} for job in ({}, {"dim": 5}, {}, *tables)]
    yield "even", [job | {"workers": m} for m in (4, 5, 10, 20) for job in ({}, *tables)]
    yield "skewed", [job | {"workers": m} for m in (3, 6, 10) for job in skewed]
    if heart:
        job = HOSPITALS | {"data": heart, "partition": "column:site"}
        yield "hospitals", [job, job | {"step": 0.1}, job | {"weighting": "equal"}]


def count(kind, jobs, runs, rounds, first_seed):
    alarms = 0
    for seed, job in zip(range(first_seed, first_seed + runs), itertools.cycle(jobs)):
        result = byzmd.simulate(**job, rounds=rounds, seed=seed)
        if found := result["exclusions"] | result["lifted"]:
            alarms += 1
            print(f"  seed {seed}, {job}: {found}", flush=True)
    print(f"{kind}: someone excluded in {alarms} of {runs} runs of {rounds} rounds", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50, help="of each kind")
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--long-runs", type=int, default=3, help=f"of {LONG:,} rounds")
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--heart", type=Path, help="the four hospitals, with a `site` column")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for kind, jobs in kinds(folder, options.heart):
            count(kind, jobs, options.runs, options.rounds, options.seed)
    count("long, three workers", [{"workers": 3}], options.long_runs, LONG, options.seed)


if __name__ == "__main__":
    main()
