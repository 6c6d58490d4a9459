"""The mechanisms do what the accountant assumes, and the accountant agrees with another."""

import numpy as np
import pytest
from scipy import stats
from support import canary

from byzmd.common.brief import Brief, ProblemSettings
from byzmd.common.privacy import accounting
from byzmd.common.privacy.randomness import (
    gaussian,
    poisson_sample,
    private_gradient,
    secret_uniform,
)
from byzmd.common.privacy.settings import Privacy, Release
from byzmd.common.problems.members import CompleteProblem
from byzmd.common.problems.table import make_table_problem
from byzmd.common.tables import private
from byzmd.common.tables.schema import Column, Schema
from byzmd.worker.attacks.impostor import made_up_rows


def test_the_secret_noise_is_gaussian_and_never_repeats():
    noise = gaussian(secret_uniform, 100_001)
    assert stats.kstest(noise, "norm").pvalue > 1e-6 and np.unique(noise).size == noise.size
    assert abs(np.corrcoef(noise[:50_000], noise[50_001:])[0, 1]) < 0.03


@pytest.mark.parametrize("rate", [0.02, 0.5, 0.97])
def test_each_row_is_sampled_by_itself_at_the_rate(rate):
    rng, taken = np.random.default_rng(0), np.zeros((4000, 50), bool)
    for row in taken:
        row[poisson_sample(rng.random, 50, rate)] = True
    spread = rate * (1 - rate)
    assert np.abs(taken.mean(0) - rate).max() < 4 * (spread / 4000) ** 0.5
    assert taken.sum(1).var() == pytest.approx(50 * spread, rel=0.1)


SCHEMAS = {
    "binary": Schema("logistic", (Column("x"), Column("c", ("a", "b"))), Column("y", ("0", "1"))),
    "classes": Schema("logistic", (Column("x"),), Column("y", ("0", "1", "2"))),
    "linear": Schema("linear", (Column("x"), Column("z")), Column("y")),
}


@pytest.mark.parametrize("schema", SCHEMAS.values(), ids=SCHEMAS)
def test_row_gradients_are_those_of_each_row_alone(schema):
    rng = np.random.default_rng(0)
    rows, settings = made_up_rows(schema, 0, rng), ProblemSettings(schema.problem, 1, ridge=0.1)
    problem = make_table_problem(settings, schema, rows, None)
    weights = rng.random(problem.initial_weights().size)
    alone = [make_table_problem(settings, schema, rows[k : k + 1], None) for k in (3, 9)]
    expected = [one.gradient(weights, rng) for one in alone]
    np.testing.assert_allclose(problem.row_gradients(weights, np.array([3, 9])), expected)


class Listed:
    def __init__(self, gradients):
        self.gradients, self.rows = np.array(gradients, float), len(gradients)

    def row_gradients(self, weights, rows):
        return self.gradients[rows]


@pytest.mark.parametrize(
    ("row", "added"),
    [([0.3, 0], [0.3, 0]), ([30, 40], [1.2, 1.6]), ([1e300, 0], [0, 0]), ([np.nan, 1], [0, 0])],
)
def test_one_row_adds_at_most_the_clip_norm(row, added):
    def total(last):
        problem, uniform = CompleteProblem(Listed([[1, 1], last])), np.random.default_rng(0).random
        with np.errstate(over="ignore"):
            return 2 * private_gradient(problem, np.zeros(2), Release(1.0, 1.0), 2.0, uniform)

    np.testing.assert_allclose(total(row) - total([0, 0]), added, atol=1e-12)


@pytest.mark.parametrize(
    ("rate", "count", "epsilon"),
    [(0.016, 1000, 3), (0.32, 1000, 1), (0.08, 300, 8), (1e-4, 1000, 3), (1, 20, 0.5)],
)
def test_the_planned_noise_spends_epsilon_by_opacuss_accountant_too(rate, count, epsilon):
    rdp = pytest.importorskip("opacus.accountants.analysis.rdp")
    noise, orders = accounting.plan(rate, count, epsilon, 1e-5)[0], np.arange(11, 640) / 10
    orders = orders[(orders < 11) | (orders % 1 == 0)]
    assert 0.99 * epsilon < accounting.epsilon_of({Release(rate, noise): count}, 1e-5) <= epsilon
    theirs = rdp.compute_rdp(q=rate, noise_multiplier=noise, steps=count, orders=orders)
    second = rdp.get_privacy_spent(orders=orders, rdp=theirs, delta=1e-5)[0]
    assert second == pytest.approx(epsilon, rel=0.02)


@pytest.mark.parametrize(("centre", "spread"), [(7.4, 0.08), (160, 90), (-3e-7, 1e-7), (0, 1e6)])
def test_a_column_is_placed_and_scaled_without_any_bounds(centre, spread):
    rng = np.random.default_rng(0)
    found = [
        private.centre_and_spread(rng.normal(centre, spread, 2000), 40, rng.random)
        for _ in range(40)
    ]
    centres, spreads = np.transpose(found)
    assert np.mean(np.abs(centres - centre) < 0.5 * spread) > 0.9
    assert np.mean(np.abs(np.log2(spreads / spread)) < 1) > 0.9


def test_what_few_rows_hold_stays_hidden():
    rng = np.random.default_rng(0)
    names = [f"name {k}" for k in range(5000)]
    assert private.common_values([*names, "flu"], [1] * 5000 + [200], 10, rng.random) == ["flu"]
    assert (
        sum(private.centre_and_spread(rng.random(30), 40, rng.random) is None for _ in range(50))
        > 47
    )


@pytest.mark.slow
def test_an_audit_finds_no_more_than_the_sites_ceiling():
    assert canary.audited_epsilon(8, trials=400, schedule="the last round, for ever") < 8


@pytest.mark.slow
@pytest.mark.parametrize("fault", [canary.halve_the_noise, canary.seed_the_noise])
def test_the_same_audit_catches_a_faulty_build(monkeypatch, fault):
    fault(monkeypatch)
    assert canary.audited_epsilon(8, trials=400) > 8


@pytest.mark.slow
@pytest.mark.parametrize("door", canary.SIDE_DOORS[:-1])
def test_one_row_shows_neither_in_how_the_table_is_read_nor_in_an_error(door, tmp_path):
    """A master that always tells the two tables apart gets a bound of 9 from so few trials."""
    assert canary.audit(lambda has_canary: door(has_canary, 3, tmp_path), 40) < 3


def test_a_master_that_is_never_wrong_fails_that_audit():
    assert canary.audit(float, 40) > 8


@pytest.mark.slow
def test_a_large_table_gets_little_more_noise_than_a_tight_accountant_asks():
    brief = Brief(
        ProblemSettings("logistic", 32), None, 1, 1000, "euclidean", 1, privacy=Privacy(1)
    )
    release, dp = brief.planned_release(80_000), accounting.library()

    def tight(noise):
        event = dp.PoissonSampledDpEvent(release.rate, dp.GaussianDpEvent(noise))
        accountant = dp.pld.PLDAccountant(value_discretization_interval=1e-3)
        return accountant.compose(event, 1000).get_epsilon(1e-5)

    assert tight(release.noise) < 1 < tight(release.noise / 1.2)
