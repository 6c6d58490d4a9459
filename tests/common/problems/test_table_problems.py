import numpy as np
import polars as pl
import pytest
from scipy.optimize import approx_fprime, minimize
from sklearn import metrics
from support import datasets
from support.tables import deal, job, patients, pooled, save

from byzmd.common.geometries import make_geometry
from byzmd.common.problems.members import CompleteProblem
from byzmd.common.problems.table import make_table_problem

CASES = {
    "binary": {"constraint": ["loss[site=west]<=0.1", "loss<=2"]},
    "multi-class": {"target": "site", "constraint": "loss[label=sick]<=0.5"},
    "linear": {"problem": "linear", "target": "cost", "constraint": "loss[label=well]<=900"},
    "portfolio": {"problem": "portfolio", "constraint": ["return>=0.001", "variance<=1e-4"]},
}


class EveryRow:
    """In place of a generator: a batch as large as the table then holds each row once."""

    def random(self, count):
        return (np.arange(count) + 0.5) / count


@pytest.fixture(params=CASES)
def make(request, tmp_path):
    settings, path = CASES[request.param], tmp_path / "t.csv"
    if request.param == "portfolio":
        datasets.prices(path, days=61)
    else:
        save(patients(60), path)
    return lambda **more: pooled(path, **settings | {"batch_size": 60} | more)


def somewhere(problem, seed=0):
    return np.random.default_rng(seed).dirichlet(np.ones(problem.initial_weights().size))


def test_the_gradient_is_the_objectives(make):
    problem, dealt = make(ridge=0.01)
    weights, target = somewhere(problem), dealt.schema.target
    unit = target.scale**2 if target else 1
    numeric = approx_fprime(weights, lambda w: problem.evaluate(w)["objective"] / unit, 1e-7)
    np.testing.assert_allclose(problem.gradient(weights, EveryRow()), numeric, atol=1e-6)


def test_sampled_constraints_and_their_jacobian_match_the_exact_values(make):
    problem, _ = make()
    weights = somewhere(problem)
    values, jacobian = problem.constraints(weights, EveryRow())
    np.testing.assert_allclose(values, problem.constraint_values(weights))
    numeric = approx_fprime(weights, problem.constraint_values, 1e-7).reshape(jacobian.shape)
    np.testing.assert_allclose(jacobian, numeric, atol=1e-5 * np.abs(numeric).max())
    assert len(problem.constraint_names) == len(values)


def test_without_constraints_their_members_are_absent(make):
    problem, _ = make(constraint=None)
    assert not hasattr(problem, "constraints") and not hasattr(problem, "constraint_values")
    assert problem.rows == 60


def test_flipped_labels_lead_uphill_and_leave_the_original_alone(make):
    problem, _ = make()
    start = problem.initial_weights()
    honest = problem.gradient(start, EveryRow())
    assert problem.flip_labels().gradient(start, EveryRow()) @ honest < 0
    assert np.array_equal(problem.gradient(start, EveryRow()), honest)


@pytest.mark.parametrize("spec", ["simplex", "simplex-euclidean"])
def test_the_theory_constants_bound_every_rows_deviation_and_the_curvature(make, spec):
    exact, single = (make(constraint=None, batch_size=size)[0] for size in (60, 1))
    geometry = make_geometry(spec, exact.initial_weights().size)
    deviation, smoothness = exact.theory_constants(geometry, 1000, 0.01)
    primal, dual = (2, 2) if geometry.norm == "l2" else (1, np.inf)
    rng = np.random.default_rng(0)
    for corner in np.eye(exact.initial_weights().size):
        mean, other = exact.gradient(corner, EveryRow()), somewhere(exact)
        change = np.linalg.norm(mean - exact.gradient(other, EveryRow()), dual)
        assert change <= smoothness * np.linalg.norm(corner - other, primal)
        samples = np.array([single.gradient(corner, rng) for _ in range(50)])
        assert np.linalg.norm(samples - mean, dual, axis=1).max() <= deviation


def test_the_metrics_are_scikit_learns_in_the_targets_units(tmp_path):
    path = save(patients(), tmp_path / "t.csv")
    problem, dealt = pooled(path, problem="linear", target="cost")
    weights, target, truth = somewhere(problem), dealt.schema.target, patients()["cost"]
    guess = target.center + target.scale * dealt.test.features(len(weights)) @ weights
    error = metrics.mean_squared_error(truth, guess)
    expected = {"loss": error / 2, "rmse": error**0.5, "r2": metrics.r2_score(truth, guess)}
    assert problem.evaluate(weights) == pytest.approx(expected)


@pytest.mark.parametrize("target", ["label", "site"])
def test_huge_scores_do_not_overflow(tmp_path, target):
    problem, _ = pooled(save(patients(), tmp_path / "t.csv"), target=target)
    weights = 1e30 * somewhere(problem)
    with np.errstate(over="raise", invalid="raise"):
        assert np.isfinite(problem.gradient(weights, EveryRow())).all()
        assert np.isfinite(problem.evaluate(weights)["loss"])


def test_a_batch_with_no_row_of_the_group_gives_no_value(tmp_path):
    path = save(patients(), tmp_path / "t.csv")
    problem, _ = pooled(path, ignore="site", constraint="loss[site=west]<=0.1", batch_size=1)
    rng, start = np.random.default_rng(0), problem.initial_weights()
    draws = [problem.constraints(start, rng) for _ in range(300)]
    values = np.array([value[0] for value, _ in draws])
    assert np.isnan(values).mean() == pytest.approx(2 / 3, abs=0.1)
    np.testing.assert_allclose(values[~np.isnan(values)], np.log(2) - 0.1)
    assert not any(jacobian.any() for value, jacobian in draws if np.isnan(value[0]))


def test_a_copy_without_rows_has_weights_and_no_metrics(tmp_path):
    capped = job(save(patients(), tmp_path / "t.csv"), constraint="loss[label=sick]<=0.1")
    problem = make_table_problem(capped.problem_settings(), deal(capped).schema, None, None)
    assert problem.evaluate(problem.initial_weights()) == {}
    assert np.isnan(CompleteProblem(problem).constraint_values(problem.initial_weights())).all()


def test_a_worker_with_only_the_capped_class_pulls_only_by_its_ridge(tmp_path):
    settings = {"constraint": "loss[label=sick]<=0.1", "ridge": 0.5}
    _, dealt = pooled(save(patients(), tmp_path / "t.csv"), **settings)
    sick = dealt.test[np.flatnonzero(patients().select(pl.col("label") == "sick"))]
    problem = make_table_problem(job(**settings).problem_settings(), dealt.schema, sick, None)
    weights = somewhere(problem)
    np.testing.assert_allclose(problem.gradient(weights, EveryRow()), weights / 2)


def test_capping_the_malignant_loss_leaves_the_benign_loss_as_the_objective(tmp_path):
    path = datasets.breast_cancer(tmp_path / "t.csv")
    settings = {"ridge": 0.01, "constraint": "loss[label=malignant]<=0.03", "batch_size": 357}
    problem, _ = pooled(path, **settings)
    best = minimize(
        lambda w: problem.evaluate(w)["objective"],
        problem.initial_weights(),
        jac=lambda w: problem.gradient(w, EveryRow()),
        constraints={"type": "ineq", "fun": lambda w: -problem.constraint_values(w)},
    )
    assert best.fun == pytest.approx(0.2134, abs=1e-4)
