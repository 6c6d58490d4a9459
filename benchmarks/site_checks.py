"""How often the checks before round 1 name a planted fault, and how often a clean site.

Run from the repository's root, with SurvSet installed: python benchmarks/site_checks.py [SEED]
"""

import logging
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import datasets
from SurvSet.data import SurvLoader

from byzmd.common import wire
from byzmd.common.job import make_job
from byzmd.common.problems import Source
from byzmd.common.tables.checks.findings import Finding
from byzmd.master.studies.agree import Agreement
from byzmd.master.studies.base import Poll, conduct
from byzmd.worker.compute.workload import Workload
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.gate import Gate
from byzmd.worker.site.site import Site

CONSORTIUM = (4205, 1300, 900, 560, 40)
SHAPES = (CONSORTIUM, (3, 1), (5, 3, 1), (1, 1, 1, 1), (8, 5, 3, 3, 2, 2, 1, 1))
"""The sites' shares of a table's rows."""
LEAST_ROWS = 30
SPLITS = 50


def survival(name: str, label: pl.Expr) -> pl.DataFrame:
    frame = SurvLoader().load_dataset(name)["df"]
    table = pl.read_csv(frame.to_csv(index=False).encode(), infer_schema_length=None)
    outcome = pl.when(label).then(pl.lit("died")).otherwise(pl.lit("lived"))
    return table.with_columns(label=outcome).drop("pid", "event", "time")


def bundled(load: Callable, label: Callable[[np.ndarray], np.ndarray]) -> pl.DataFrame:
    bunch = load()
    frame = pl.DataFrame(bunch.data, [str(name) for name in bunch.feature_names], orient="row")
    return frame.with_columns(label=pl.Series(label(bunch.target)))


def split(
    table: pl.DataFrame, by: str, shape: tuple[int, ...], rng: np.random.Generator
) -> list[pl.DataFrame]:
    """Sites that differ in `by`: bands of a number with some overlap, or mixes of categories."""
    sizes = np.array(shape)
    if shape != CONSORTIUM or len(table) < sum(shape):
        sizes = sizes * (len(table) - LEAST_ROWS * len(shape)) / sum(shape)
    sizes = np.maximum(np.array(sizes, int), LEAST_ROWS)
    table = table.sample(fraction=1, shuffle=True, seed=int(rng.integers(2**31)))
    if table[by].dtype.is_numeric():
        rank = table[by].fill_null(strategy="mean").rank("ordinal").to_numpy() / len(table)
        order = np.argsort(rank + rng.choice([0, 0.1, 0.3]) * rng.standard_normal(len(table)))
        sizes = rng.permutation(sizes)
        ends = np.cumsum(sizes) * len(table) // sizes.sum()
        bands = np.split(order, ends[:-1])
        return [table[rng.permutation(band)[:n]] for band, n in zip(bands, sizes, strict=True)]
    groups = table[by].rank("dense").to_numpy() - 1
    free, sites = np.arange(len(table)), []
    for size in sorted(sizes):
        taste = rng.dirichlet(np.full(groups.max() + 1, 0.3))[groups[free]] + 1e-9
        chosen = rng.choice(free, min(size, len(free)), replace=False, p=taste / taste.sum())
        free = np.setdiff1d(free, chosen)
        sites.append(table[chosen])
    return sites


def findings(sites: list[pl.DataFrame]) -> list[Finding]:
    """The master's real questions, put to each site's file."""
    job = make_job(problem="logistic", target="label", workers=len(sites), seed=0)
    gates = {}
    with tempfile.TemporaryDirectory() as folder:
        for index, site in enumerate(sites):
            site.write_csv(path := Path(folder, f"{index}.csv"))
            gate = gates[f"site-{index}"] = Gate(Site(Audit()), Workload(Source(data=path)))
            gate.take_job(wire.encode_setup(job.brief(None)))

    def put(poll: Poll) -> dict[str, str]:
        return {name: gate.answer(poll.query)[0].facts for name, gate in gates.items()}

    conduct((agreement := Agreement(job)).study(), put)
    return [finding for finding in agreement.findings if finding.site]


def coded(column: str, code: int) -> pl.Expr:
    return pl.when(pl.int_range(pl.len()) % 10 == 0).then(code).otherwise(column)


FAULTS = {
    "glucose in mmol/L": ("num_glucose", pl.col("num_glucose") / 18),
    "creatinine in µmol/L": ("num_crea", pl.col("num_crea") * 88.4),
    "albumin in g/L": ("num_alb", pl.col("num_alb") * 10),
    "bilirubin in µmol/L": ("num_bili", pl.col("num_bili") * 17.1),
    "temperature in °F": ("num_temp", pl.col("num_temp") * 1.8 + 32),
    "age in months": ("num_age", pl.col("num_age") * 12),
    "urine in litres": ("num_urine", pl.col("num_urine") / 1000),
    "urea for urea nitrogen, × 2.14": ("num_bun", pl.col("num_bun") * 2.14),
    "9999 for missing": ("num_pafi", coded("num_pafi", 9999)),
    "−999 for missing": ("num_wblc", coded("num_wblc", -999)),
    "99 for missing": ("num_edu", coded("num_edu", 99)),
    "a constant column": ("num_hrt", pl.lit(80)),
    "an empty column": ("num_sod", pl.lit(None)),
    "M and F": ("fac_sex", pl.col("fac_sex").str.head(1).str.to_uppercase()),
    "labels as 0 and 1": ("label", (pl.col("label") == "died").cast(int)),
    "1 and 2 for 0 and 1": ("fac_diabetes", pl.col("fac_diabetes") + 1),
    "one class": ("label", pl.lit("lived")),
    "a number that is an id": ("num_meanbp", pl.int_range(pl.len()).shuffle(0) + 70_000),
}


def clean_splits(name: str, table: pl.DataFrame, bys: list[str], seed: int, shapes=SHAPES) -> None:
    rng, warned, constant = np.random.default_rng(seed), 0, 0
    for number in range(SPLITS):
        shape = shapes[number % len(shapes)]
        sites = split(table, bys[number // len(shapes) % len(bys)], shape, rng)
        found = findings(sites)
        # A split can leave a site with one class or one age, which is then rightly named.
        wrong = [one for one in found if sites[int(one.site[5:])][one.column].n_unique() > 1]
        warned, constant = warned + bool(wrong), constant + (len(found) > len(wrong))
        for one in wrong[:2]:
            print(f"  split {number} of {[len(site) for site in sites]}: {one.text}")
    print(f"{name}: {warned} of {SPLITS} warned; in {constant} a truly constant column was named")


def planted(table: pl.DataFrame, seed: int) -> None:
    """Each fault at each site of the consortium, and at one of 2, 3, 4 and 8 sites."""
    rng, named, blamed = np.random.default_rng(seed), Counter(), 0
    trials = [(CONSORTIUM, index) for index in range(5)] + [(shape, 1) for shape in SHAPES[1:]]
    for number, (shape, index) in enumerate(trials):
        clean = split(table, ("fac_dzgroup", "num_age")[number % 2], shape, rng)
        for fault, (column, change) in FAULTS.items():
            sites = [site.select(pl.col({column, "label", "num_ph"})) for site in clean]
            sites[index] = sites[index].with_columns(change.alias(column))
            found = {one.site for one in findings(sites) if one.column == column}
            named[fault] += f"site-{index}" in found
            blamed += len(sites) > 2 and bool(found - {f"site-{index}"})
    for fault in FAULTS:
        print(f"{fault}: named in {named[fault]} of {len(trials)}")
    print(f"another of three or more sites was named in {blamed} of {len(trials) * len(FAULTS)}")


def main(seed: int) -> None:
    logging.disable()
    died = pl.col("event") == 1
    support = survival("support2", died & (pl.col("time") <= 10))
    planted(support, seed)
    mixes = ["fac_dzgroup", "num_age"]
    clean_splits("SUPPORT2, the consortium", support, mixes, seed, [CONSORTIUM])
    clean_splits("SUPPORT2, 2 to 8 sites", support, mixes, seed, SHAPES[1:])
    # In this table a weight of 0 does stand for a missing one.
    rhc = survival("rhc", died).with_columns(pl.col("num_wtkilo1").replace(0, None))
    clean_splits("rhc", rhc, ["fac_cat1", "num_age"], seed)
    clean_splits("Framingham", survival("Framingham", died), ["num_age", "num_sbp"], seed)
    cancer = bundled(datasets.load_breast_cancer, lambda target: target)
    clean_splits("breast cancer", cancer, ["mean radius", "mean texture"], seed)
    diabetes = bundled(lambda: datasets.load_diabetes(scaled=False), lambda target: target > 140)
    clean_splits("diabetes", diabetes, ["age", "bmi"], seed)
    wine = bundled(datasets.load_wine, lambda target: target)
    clean_splits("wine", wine, ["alcohol", "proline"], seed, SHAPES[1:4])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
