"""An empirical audit of a site's privacy, and the rate of false exclusions under its noise.

python benchmarks/privacy_audit.py [--trials N] [--runs N]
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import byzmd

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import canary

EPSILON = 3
SIZES = (100, 200, 500, 1000, 2000, 5000)
COLUMNS = 15


def audit(trials):
    for schedule in canary.SCHEDULES:
        print(f"{schedule}: {canary.audited_epsilon(EPSILON, trials, schedule=schedule):.2f}")
    print(f"a batch of half the rows: {canary.audited_epsilon(EPSILON, trials, rate=0.5):.2f}")
    for door in canary.SIDE_DOORS:
        with tempfile.TemporaryDirectory() as folder:
            found = canary.audit(partial(door, epsilon=EPSILON, folder=folder), trials // 5)
        print(f"{door.__name__}: {found:.2f}")
    for fault in canary.halve_the_noise, canary.seed_the_noise:
        with pytest.MonkeyPatch.context() as patch:
            fault(patch)
            print(f"{fault.__name__}: {canary.audited_epsilon(EPSILON, trials):.2f}")


def false_exclusions(runs):
    """Three to seven sites, always with the smallest and the largest size, each of its own mix."""
    accused = 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        sizes = [SIZES[0], SIZES[-1], *rng.choice(SIZES, rng.integers(1, 6))]
        site = np.repeat(np.arange(len(sizes)), sizes)
        x = (
            rng.standard_normal((site.size, COLUMNS))
            + rng.normal(0, 0.3, (len(sizes), COLUMNS))[site]
        )
        label = rng.logistic(size=site.size) < x @ rng.normal(0, 0.5, COLUMNS) - 1
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "rows.parquet")
            pl.DataFrame(x).with_columns(label=label, site=site).write_parquet(data)
            job = {"problem": "logistic", "data": data, "target": "label", "ignore": "site"}
            job |= {"partition": "column:site", "workers": len(sizes), "holdout": 0, "rounds": 400}
            result = byzmd.simulate(**job, epsilon=(1, 3, 8)[seed % 3], seed=seed)
        accused += bool(result["excluded"] or result["lifted"])
    print(f"runs with an exclusion at any time: {accused} of {runs}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=3000)
    parser.add_argument("--runs", type=int, default=100)
    options = parser.parse_args()
    if options.trials:
        audit(options.trials)
    if options.runs:
        false_exclusions(options.runs)
