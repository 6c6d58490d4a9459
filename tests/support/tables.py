"""A small table with every kind of column, and short ways to use it."""

from types import SimpleNamespace

import numpy as np
import polars as pl

from byzmd.common.job import make_job
from byzmd.common.problems.table import make_table_problem
from byzmd.common.tables.schema import Schema
from byzmd.deploy import deal as dealing


def patients(count=300, seed=0):
    """`label` and `cost` follow from `age` and `site`; `dose` has gaps; `name` is unique."""
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 90, count)
    site = rng.choice(["north", "south", "west"], count)
    risk = (age - 55) / 10 + 2 * (site == "north") + rng.standard_normal(count) / 2
    dose = np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(7, 0.5, count).round(1))
    return pl.DataFrame(
        {
            "name": [f"Patient {seed}-{index}" for index in range(count)],
            "age": age,
            "site": site,
            "dose": pl.Series(dose).fill_nan(None),
            "cost": (1000 + 200 * risk).round(2),
            "label": np.where(risk > 0.5, "sick", "well"),
        }
    )


def save(content, path):
    """Write text, bytes or a frame, and return the path."""
    if isinstance(content, pl.DataFrame):
        content = content.write_csv()
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def job(data=None, **settings):
    """Logistic regression on `label`, unless `settings` say otherwise."""
    target = None if settings.get("problem") == "portfolio" else "label"
    defaults = {"problem": "logistic", "target": target, "workers": 5, "seed": 1}
    return make_job(**defaults | {"data": data} | settings)


def deal(job, inherited=None):
    """The parts of a deal: `train` and `held` are by worker."""
    dealt = dealing.deal(job, inherited and inherited.to_json())
    return SimpleNamespace(
        schema=Schema.from_json(dealt.brief.schema),
        train=[shard.train for shard in dealt.workers],
        held=[shard.held for shard in dealt.workers],
        test=dealt.metrics.held,
        findings=tuple(dealt.findings),
    )


def pooled(data, **settings):
    """The problem of a worker that trains and is measured on all rows, and those rows' deal."""
    whole = job(data, partition="shared", holdout=0, **settings)
    dealt = deal(whole)
    rows = dealt.train[0]
    return make_table_problem(whole.problem_settings(), dealt.schema, rows, rows), dealt
