"""Five unequal sites with a rare outcome, over real workers, against pooled scikit-learn.

    python benchmarks/consortium.py [--seeds N] [--heart heart.csv]

It needs SurvSet, for the SUPPORT2 table. heart.csv is the UCI Heart Disease data with FLamby's
columns, and its `site` and `split`.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from site_checks import CONSORTIUM, survival
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import byzmd

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.processes import workplace

NAMES = ("north", "south", "east", "west", "island")
OWN_WEIGHTS = ",".join(f"{name}={rows}" for name, rows in zip(NAMES, CONSORTIUM, strict=True))
HINDSIGHT = (
    *("fac_sfdm2", "fac_dnr", "num_adlp", "num_adls"),
    *("num_surv2m", "num_surv6m", "num_sps"),
)
"""Later interviews and orders, and the study's own prognoses, which were fitted to the outcome."""
LIE = "overstate+sign-flip:3"
CASES = {
    "default": ("", None),
    "own weights": (f"--weighting {OWN_WEIGHTS}", None),
    "west lies": ("", "west"),
}


def train(sites, flags, liar=None):
    """The result and the model of a master with one worker process for each site's table."""
    with workplace() as (folder, start):
        job = f"--problem logistic --workers {len(sites)} {flags}"
        master = start(f"master {job} --listen 127.0.0.1:0 --out run --json")
        for name, rows in sites.items():
            rows.write_csv(Path(folder, f"{name}.csv"))
            attack = f"--attack {LIE}" * (name == liar)
            start(f"worker {master.address} --name {name} --data {name}.csv {attack}")
        return master.result(), byzmd.load(Path(folder, "run"))


def pooled_auc(rows, test):
    """With the best of several penalties, chosen on the test rows."""
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    seen = columns.fit_transform(frame(rows))
    unseen = columns.transform(frame(test))
    models = (
        LogisticRegression(C=c, max_iter=2000).fit(seen, rows["label"]) for c in (0.01, 0.1, 1)
    )
    return max(auc(test, model.predict_proba(unseen)) for model in models)


def frame(rows):
    return pd.DataFrame(rows.drop("label").to_dict(as_series=False))


def auc(test, probabilities):
    return roc_auc_score(test["label"] == "lived", probabilities[:, 1])


def deal(table, seed):
    """A test set, and sites that differ in their patients' disease groups."""
    rng = np.random.default_rng(seed)
    table = table[rng.permutation(len(table))]
    test, rest = table[sum(CONSORTIUM) :], table[: sum(CONSORTIUM)]
    groups = rest["fac_dzgroup"].rank("dense").to_numpy() - 1
    order = np.argsort(
        rng.permutation(groups.max() + 1)[groups] + 2 * rng.standard_normal(len(rest))
    )
    parts = np.split(order, np.cumsum(CONSORTIUM)[:-1])
    return {name: rest[part] for name, part in zip(NAMES, parts, strict=True)}, test


def support(seeds):
    table = survival("support2", (pl.col("event") == 1) & (pl.col("time") <= 10)).drop(HINDSIGHT)
    for seed in range(seeds):
        sites, test = deal(table, seed)
        alone, pooled = (pooled_auc(x, test) for x in (sites["north"], pl.concat(sites.values())))
        print(f"seed {seed}: pooled {pooled:.4f}, the largest site alone {alone:.4f}")
        for title, (flags, liar) in CASES.items():
            result, model = train(sites, f"--target label --seed {seed} {flags}", liar)
            true, (low, high) = auc(test, model.predict_proba(test)), result["intervals"]["auc"]
            print(
                f"  {title}: {true:.4f} ({true - pooled:+.4f}); reported "
                f"{result['metrics']['auc']:.3f}, from {low:.3f} to {high:.3f}; excluded "
                f"{result['excluded']}; warnings {result['warnings']}"
            )


def hospitals(path, seeds):
    table = pl.read_csv(path)
    test = table.filter(split="test")
    parts = (
        table.filter(split="train")
        .drop("split")
        .partition_by("site", as_dict=True, include_key=False)
    )
    for seed in range(seeds):
        sites = {name: rows for (name,), rows in parts.items()}
        result, model = train(sites, f"--target disease --holdout 0 --seed {seed}")
        right = model.predict(test).astype(int) == test["disease"].to_numpy()
        by_site = test.with_columns(right=right).group_by("site").agg(pl.mean("right"))["right"]
        print(
            f"hospitals, seed {seed}: accuracy {right.mean():.3f} over all rows, "
            f"{by_site.mean():.3f} as the mean over sites; excluded {result['excluded']}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--heart", type=Path)
    options = parser.parse_args()
    support(options.seeds)
    if options.heart:
        hospitals(options.heart, options.seeds)
