"""A site's ceiling holds wherever its rows go, and its budget is not wasted."""

import json
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.errors import InputError, SiteDeclines
from byzmd.common.job import make_job
from byzmd.common.problems import Source
from byzmd.common.queries.columns import ColumnKinds
from byzmd.common.queries.gradient import Gradient
from byzmd.common.queries.summaries import Summaries
from byzmd.common.tables.schema import Column, Schema
from byzmd.worker.compute.workload import Workload
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.gate import Gate
from byzmd.worker.site.policy import Policy
from byzmd.worker.site.site import Site

SCHEMA = Schema("logistic", (Column("x"),), Column("y", ("0", "1"))).to_json()
ROUNDS = 4


def patients(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    return pl.DataFrame({"x": rng.normal(size=rows).round(3), "y": rng.integers(2, size=rows)})


@pytest.fixture
def data(tmp_path):
    patients().write_csv(tmp_path / "t.csv")
    return tmp_path / "t.csv"


def join(data, run=1, ceiling=2, schema=SCHEMA, epsilon=None):
    site = Site(Audit("a"), Policy(epsilon=ceiling), data=data)
    site.check()
    job = make_job(problem="logistic", target="y", rounds=ROUNDS, epsilon=epsilon, batch_size=999)
    setup = pb.Setup(job=replace(job.brief(schema), run=f"{run:016}").to_json())
    gate = Gate(site, Workload(Source(data=data)))
    (gate.set_up if schema else gate.take_job)(setup)
    return gate


def train(gate, rounds=range(1, ROUNDS + 1)):
    """The last report, and its gradient."""
    return [gate.answer(Gradient(number, np.zeros(2))) for number in rounds][-1]


def elsewhere(data, frame=None):
    (folder := data.parent / "elsewhere").mkdir()
    if frame is None:
        return shutil.copy(data, folder / "copy.csv")
    frame.write_parquet(folder / "copy.parquet")
    return folder / "copy.parquet"


def emptied(data, paths):
    for path in paths:
        path.write_bytes(b"")
    return data


CHANGES = {
    "renamed": lambda data, _: data.rename(data.with_name("new.csv")),
    "copied": lambda data, _: elsewhere(data),
    "sorted": lambda data, _: elsewhere(data, patients().sort("x").select("y", "x")),
    "grown": lambda data, _: elsewhere(data, pl.concat([patients(), patients(40, 1)])),
    "emptied beside it": lambda data, _: emptied(data, data.parent.glob("*.ledger")),
    "deleted beside it": lambda data, _: data.with_name("t.csv.ledger").unlink() or data,
    "a new home": lambda data, state: shutil.rmtree(state) or data,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_spent_ceiling_stays_spent(data, state_folder, change):
    train(join(data))
    with pytest.raises(SiteDeclines, match="for all runs on its data is spent"):
        join(change(data, state_folder), run=2)


def test_other_rows_have_their_own_ledger_even_in_few_columns(data):
    for seed in range(3):
        coarse = patients(seed=seed).with_columns(pl.col("x").round())
        coarse.write_csv(path := data.with_name(f"{seed}.csv"))
        assert 1.9 < train(join(path))[0].spent.epsilon <= 2


def test_with_every_copy_emptied_nothing_leaves(data, state_folder):
    train(join(data))
    emptied(data, [*data.parent.glob("*.ledger"), *state_folder.glob("ledgers/*.ledger")])
    with pytest.raises(InputError, match="it has been emptied"):
        join(data, run=2)


def test_without_data_a_ceiling_needs_a_name_or_a_file(tmp_path, state_folder):
    with pytest.raises(InputError, match="nowhere lasting"):
        Site(Audit("a"), Policy(epsilon=1)).check()
    Site(Audit("a"), Policy(epsilon=1), tmp_path / "own").check()
    for _ in range(2):
        Site(Audit("a"), Policy(epsilon=1), name="north").check()
    assert len([*state_folder.glob("ledgers/*.ledger")]) == 1


def test_a_second_run_is_admitted_only_to_what_the_first_leaves(data):
    first = join(data)
    with pytest.raises(SiteDeclines, match="beside another run"):
        join(data, run=2)
    assert 1.9 < train(first)[0].spent.epsilon <= 2


def test_a_run_whose_worker_has_died_reserves_nothing(data, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("os.getpid", lambda: 2**30)
        join(data)
    assert 1.9 < train(join(data, run=2))[0].spent.epsilon <= 2


def test_a_last_round_that_is_asked_again_is_answered_with_zeros(data):
    train(join(data))
    report, gradient = train(join(data), [ROUNDS])
    assert not gradient.any() and report.spent.epsilon <= 2


def test_a_raised_ceiling_gives_about_the_noise_of_a_fresh_one(data):
    train(join(data, ceiling=0.5))
    patients(seed=1).write_csv(fresh := data.with_name("fresh.csv"))
    raised, new = (json.loads(train(join(path, 2, 8))[0].facts)["noise"] for path in (data, fresh))
    assert 1 <= (raised / new) ** 0.5 < 1.05


@pytest.mark.parametrize(("rows", "kind"), [(200, "empty"), (5000, "number")])
def test_a_summary_that_could_show_nothing_is_not_charged(data, rows, kind):
    patients(rows).write_csv(data)
    gate = join(data, ceiling=None, schema=None, epsilon=0.5)
    assert json.loads(gate.answer(ColumnKinds())[0].facts)["kinds"] == {"x": kind}
    report = gate.answer(Summaries(numbers=("x",), texts=("y",)))[0]
    assert (report.spent.epsilon > 0) == (kind == "number")
