"""What a site with no policy and no ε still keeps from its master."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.errors import SiteDeclines
from byzmd.common.job import make_job
from byzmd.common.problems import Source
from byzmd.common.queries.gradient import Gradient
from byzmd.common.queries.measurement import Measurement
from byzmd.common.queries.summaries import Summaries
from byzmd.common.queries.sums import RowSums
from byzmd.common.scores.classes import ClassScorer
from byzmd.common.tables.schema import Column, Schema
from byzmd.worker.compute.workload import Workload
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.gate import Gate
from byzmd.worker.site.policy import Policy
from byzmd.worker.site.site import Site

COLUMNS, TARGET = (Column("x"), Column("z")), Column("y", ("0", "1"))
WEIGHTS = np.array([0.5, -0.3, 0.1])
NO_FLOORS = Policy(least_rows=1, least_batch=1)


def patients(rows):
    x, z, noise = np.random.default_rng(0).standard_normal((3, rows))
    return pl.DataFrame({"x": x, "z": z, "y": (x + noise > 0).astype(int)})


@pytest.fixture
def start(tmp_path):
    def gate(frame, policy=None, columns=COLUMNS, **settings):
        frame.write_csv(tmp_path / "t.csv")
        made = Gate(Site(Audit("a"), policy or Policy()), Workload(Source(data=tmp_path / "t.csv")))
        brief = make_job(problem="logistic", target="y", **settings).brief(None)
        if columns is None:
            made.take_job(pb.Setup(job=brief.to_json()))
        else:
            brief = replace(brief, schema=Schema("logistic", columns, TARGET).to_json())
            made.set_up(pb.Setup(job=brief.to_json(), seed=5))
        return made

    return gate


def test_a_reply_follows_from_the_rows_and_the_query_and_not_from_the_seed_alone(start):
    frame, query = patients(100), Gradient(3, WEIGHTS)
    first, again = (start(frame).answer(query)[1] for _ in range(2))
    assert (first == again).all()
    nudged = frame.with_columns(x=pl.col("x") + 1e-9)
    for policy, is_secret in (None, True), (NO_FLOORS, False):
        one, other = (start(rows, policy).answer(query)[1] for rows in (frame, nudged))
        assert (np.abs(one - other).max() > 1e-3) == is_secret


def test_blurred_gradients_have_the_mean_of_all_rows(start):
    frame = patients(200)
    gate = start(frame, holdout=0)
    mean = np.mean([gate.answer(Gradient(n, WEIGHTS))[1] for n in range(1, 601)], axis=0)
    x = np.c_[frame["x"], frame["z"], np.ones(200)]
    true = (1 / (1 + np.exp(-x @ WEIGHTS)) - frame["y"].to_numpy()) @ x / 200
    np.testing.assert_allclose(mean, true, atol=0.015)


@pytest.mark.parametrize(
    ("rows", "settings", "why"),
    [
        (100, {"batch_size": 1}, "would have 1; raise --batch-size"),
        (100, {"batch_size": 5, "local_steps": 3}, "would have 15"),
        (100, {"holdout": 0.9}, "too few to train on"),
        (3, {}, "too few to train on"),
    ],
)
def test_no_report_is_made_from_fewer_than_16_rows_unless_the_owner_allows(
    start, rows, settings, why
):
    with pytest.raises(SiteDeclines, match=why) as refusal:
        start(patients(rows), **settings)
    assert "16 rows (least_batch)" in refusal.value.shareable
    assert start(patients(rows), NO_FLOORS, **settings).answer(Gradient(1, WEIGHTS))[1].any()


def test_no_figure_is_made_from_fewer_than_five_rows(start):
    report, tally = start(patients(20)).answer(Measurement(1, WEIGHTS))
    assert not report.facts and not tally.any()
    tally = start(patients(300)).answer(Measurement(1, WEIGHTS))[1]
    _, calibration, histograms = ClassScorer(TARGET.categories)._parts(tally)
    assert tally[0] == 60 and min(*histograms[histograms > 0], *filter(None, calibration[0])) >= 5
    few = np.where(np.arange(100) < 4, 9.0, np.nan)
    frame = patients(100).with_columns(x=few, z=np.nan_to_num(few), w=pl.Series(few).cast(str))
    query = Summaries(numbers=("x", "z"), texts=("w",))
    facts = json.loads(start(frame, columns=None).answer(query)[0].facts)
    assert facts["numbers"] == [None, [0, 0]] and facts["texts"] == [[]]


def test_a_rare_category_has_no_column_in_a_gradient(start):
    frame = patients(100).with_columns(w=np.repeat(["rare", "a", "b"], [4, 48, 48]))
    gate = start(frame, columns=(Column("w", ("rare", "a", "b")),), holdout=0)
    assert (gate.answer(Gradient(1, np.zeros(4)))[1] == 0).tolist() == [True, False, False, False]


def test_a_small_sites_hessians_are_blurred_and_its_gradients_exact(start):
    for rows, blur in (50, 0.021), (100, 0):
        own, plain = (
            start(patients(rows), policy).answer(RowSums(2, WEIGHTS))[1]
            for policy in (None, NO_FLOORS)
        )
        np.testing.assert_allclose(own[:4], plain[:4])
        ratios = np.linalg.solve(plain[4:13].reshape(3, 3), own[4:13].reshape(3, 3))
        assert np.abs(np.linalg.eigvals(ratios) - 1).max() == pytest.approx(blur, abs=1e-6)


def test_a_schema_cannot_mark_a_row_by_calling_its_value_missing(start):
    frame = patients(400)
    marking = (Column("x", None, 25.0, 1.0, (frame["x"][0],)), Column("z"))
    for columns, summed in (COLUMNS, 400), (marking, 395):
        report = start(frame, columns=columns).answer(RowSums(1, np.zeros(3)))[0]
        assert sum(json.loads(report.facts)["counts"]) == summed


def test_the_schema_stays_as_it_was_when_the_site_first_trained(start):
    gate = start(patients(100))
    gate.answer(RowSums(1, np.zeros(3)))
    other = Schema("logistic", (Column("x", None, 1.0, 1.0), Column("z")), TARGET).to_json()
    with pytest.raises(SiteDeclines, match="columns differ"):
        job = make_job(problem="logistic", target="y").brief(other).to_json()
        gate.set_up(pb.Setup(job=job, seed=5))


@pytest.mark.parametrize("label", [None, 7])
def test_the_means_less_the_sums_are_no_row_that_the_fit_leaves_out(start, label):
    frame = patients(200)
    frame[0, "y"] = label
    facts = start(frame, columns=None).answer(Summaries(numbers=("x", "z")))[0].facts
    means = np.array(json.loads(facts)["numbers"])[:, 0]
    report, tensor = start(frame).answer(RowSums(1, np.zeros(3)))
    sums = 4 * tensor[4:13].reshape(3, 3)[2, :2]
    for rows in 199, 200:
        assert np.abs(rows * means - sums - frame.row(0)[:2]).max() > 0.01
    assert sum(json.loads(report.facts)["counts"]) == (195 if label else 199)


def test_a_schema_that_blanks_the_rows_does_not_make_the_secret_guessable(start):
    blank = (Column("x", None, -99.0, 0.0), Column("z", None, -99.0, 0.0))
    frame = patients(100).sort("y")
    real, guess = (start(x, columns=blank) for x in (frame, frame.with_columns(x=1.5, z=1.5)))
    assert real._ready.rows_checksum != guess._ready.rows_checksum
    assert real.answer(Gradient(1, WEIGHTS))[1][2] != guess.answer(Gradient(1, WEIGHTS))[1][2]


def test_a_holdout_that_is_one_row_larger_has_other_rows(start):
    gates = (start(patients(200), holdout=rows / 200) for rows in (20, 21))
    fewer, more = ({*gate._workload.problem.own.held.records["numbers"][:, 0]} for gate in gates)
    assert len(more - fewer) >= 5
