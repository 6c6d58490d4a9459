"""Training on tables against scikit-learn's pooled fit, and dealing against a bare parse.

Run from the repository's root: python benchmarks/tables.py
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import byzmd
from byzmd.common.job import make_job
from byzmd.deploy.deal import deal

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import datasets

SPLITS = 5
TABLES = {
    "digits": ("logistic", {}),
    "breast_cancer": ("logistic", {}),
    "diabetes": ("linear", {}),
    "mnist": ("logistic", {"batch_size": 16, "rounds": 400}),
}


def scores(name: str, folder: Path, seed: int) -> tuple[float, float]:
    """Accuracy or R² on a random fifth of the rows: byzmd's, then scikit-learn's."""
    problem, settings = TABLES[name]
    frame = pl.read_csv(getattr(datasets, name)(folder / "all.csv"))
    frame = frame[np.random.default_rng(seed).permutation(len(frame))]
    target, cut = frame.columns[-1], len(frame) // 5
    frame[cut:].write_csv(folder / "train.csv")
    frame[:cut].write_csv(folder / "test.csv")
    files = {"data": folder / "train.csv", "test_data": folder / "test.csv"}
    metrics = byzmd.simulate(
        problem=problem, target=target, defense="mean", seed=seed, **files, **settings
    )["metrics"]
    x, y = frame.drop(target).to_numpy(), frame[target].to_numpy()
    model = LinearRegression() if problem == "linear" else LogisticRegression(max_iter=1000)
    pooled = make_pipeline(StandardScaler(), model).fit(x[cut:], y[cut:]).score(x[:cut], y[:cut])
    return metrics["r2" if problem == "linear" else "accuracy"], pooled


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def million_rows(folder: Path) -> None:
    rng, count, path = np.random.default_rng(0), 10**6, folder / "million.csv"
    texts = {name: pl.Series(rng.choice(["a", "b", "c"], count)) for name in ("site", "label")}
    pl.DataFrame(rng.normal(size=(count, 20)).round(4)).with_columns(**texts).write_csv(path)
    parse = cpu_seconds(lambda: pl.read_csv(path))
    dealt = cpu_seconds(lambda: deal(make_job(problem="logistic", data=path, target="label")))
    print(f"1,000,000 × 22: deal {dealt:.1f} CPU s, {dealt / parse:.1f} times polars.read_csv")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name in TABLES:
            ours, theirs = np.array([scores(name, Path(scratch), s) for s in range(SPLITS)]).T
            print(
                f"{name}: byzmd {ours.mean():.3f}, scikit-learn {theirs.mean():.3f}, "
                f"worst shortfall {(theirs - ours).max():.3f}"
            )
        million_rows(Path(scratch))


if __name__ == "__main__":
    main()
