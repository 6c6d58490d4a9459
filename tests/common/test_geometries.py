"""One contract for every geometry, and each mirror step against a numerical argmin."""

import math

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import rel_entr

from byzmd import InputError
from byzmd.common.geometries import GEOMETRIES, make_geometry

DIM = 4
FEASIBLE = {
    "euclidean": lambda w: True,
    "ball:0.7": lambda w: np.linalg.norm(w) <= 0.7 + 1e-6,
    "box:-0.2:0.3": lambda w: (w >= -0.2 - 1e-7).all() and (w <= 0.3 + 1e-7).all(),
    "l1-ball:2": lambda w: np.abs(w).sum() <= 2 + 1e-6,
    "simplex": lambda w: (w > 0).all() and abs(w.sum() - 1) < 1e-6,
    "simplex-euclidean": lambda w: (w >= 0).all() and abs(w.sum() - 1) < 1e-6,
    "adagrad": lambda w: True,
    "adam": lambda w: True,
}
BOUNDED = [spec for spec in FEASIBLE if make_geometry(spec, DIM).diameter]
SUMS_TO_ONE = {"type": "eq", "fun": lambda w: w.sum() - 1}


def argmin(objective, start, **limits):
    found = minimize(
        objective, start, method="SLSQP", tol=1e-14, options={"maxiter": 500}, **limits
    )
    return found.x


def wander(spec, seed):
    """A geometry, a state some steps from the start, and a fresh gradient."""
    rng, geometry = np.random.default_rng(seed), make_geometry(spec, DIM)
    state = geometry.start(np.zeros(DIM))
    for _ in range(3):
        geometry.step(state, rng.normal(size=DIM), 0.3)
    return geometry, state, rng.normal(size=DIM)


def test_the_contract_covers_every_geometry():
    assert {spec.split(":")[0] for spec in FEASIBLE} == set(GEOMETRIES) - {"auto"}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("spec", "limits"),
    [
        ("euclidean", {}),
        ("ball:0.7", {"constraints": {"type": "ineq", "fun": lambda w: 0.49 - w @ w}}),
        ("box:-0.2:0.3", {"bounds": [(-0.2, 0.3)] * DIM}),
        ("simplex-euclidean", {"bounds": [(0, 1)] * DIM, "constraints": SUMS_TO_ONE}),
    ],
)
def test_a_euclidean_step_is_the_argmin(spec, limits, seed):
    geometry, state, g = wander(spec, seed)
    old = state["weights"].copy()
    best = argmin(lambda w: 0.4 * (g + 0.1 * old) @ w + (w - old) @ (w - old) / 2, old, **limits)
    geometry.step(state, g, 0.4, decay=0.1)
    np.testing.assert_allclose(state["weights"], best, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_simplex_step_is_the_argmin(seed):
    geometry, state, g = wander("simplex", seed)
    old, limits = state["weights"].copy(), {"bounds": [(1e-9, 1)] * DIM, "constraints": SUMS_TO_ONE}
    best = argmin(lambda w: 0.4 * g @ w + rel_entr(w, old).sum(), old, **limits)
    geometry.step(state, g, 0.4)
    np.testing.assert_allclose(state["weights"], best, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_an_l1_ball_step_is_the_argmin(seed):
    geometry, state, g = wander("l1-ball:2", seed)
    old = np.exp(state["logs"]).ravel()

    def point(p):
        return 2 * (p[:DIM] - p[DIM:])

    limits = {"bounds": [(1e-9, 1)] * 2 * DIM, "constraints": SUMS_TO_ONE}
    best = argmin(lambda p: 0.4 * g @ point(p) + 2**2 * rel_entr(p, old).sum(), old, **limits)
    geometry.step(state, g, 0.4)
    np.testing.assert_allclose(state["weights"], point(best), atol=1e-5)


def test_an_adagrad_step_is_the_argmin():
    geometry, state, g = wander("adagrad", 0)
    old, scales = state["weights"].copy(), np.sqrt(state["squares"] + g**2)
    best = argmin(lambda w: 0.4 * g @ w + scales @ (w - old) ** 2 / 2, old)
    geometry.step(state, g, 0.4)
    np.testing.assert_allclose(state["weights"], best, atol=1e-5)


def test_adam_first_moves_every_weight_by_the_step_and_decays_apart_from_it():
    geometry = make_geometry("adam", 2)
    state = geometry.start(np.array([1.0, 1.0]))
    geometry.step(state, np.array([1e-3, -50.0]), 0.1, decay=0.5)
    np.testing.assert_allclose(state["weights"], [0.95 - 0.1, 0.95 + 0.1], atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("spec", FEASIBLE)
def test_every_iterate_is_feasible_and_keeps_its_type(spec, dtype):
    rng, geometry = np.random.default_rng(0), make_geometry(spec, DIM)
    given = (5 * rng.normal(size=DIM)).astype(dtype)
    kept, state = given.copy(), geometry.start(given)
    for scale in 0, 1e-30, 1, 1e6, 1e37, 1:
        assert FEASIBLE[spec](state["weights"])
        geometry.step(state, (scale * rng.uniform(-1, 1, DIM)).astype(dtype), 0.5)
        assert state["weights"].dtype == dtype and np.isfinite(state["weights"]).all()
    np.testing.assert_array_equal(given, kept)


@pytest.mark.parametrize("spec", BOUNDED)
def test_a_feasible_start_stays_where_it_is(spec):
    geometry, state, _ = wander(spec, 0)
    np.testing.assert_allclose(
        geometry.start(state["weights"])["weights"], state["weights"], atol=1e-6
    )


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("simplex", math.log(DIM)),
        ("l1-ball:2", 4 * math.log(2 * DIM)),
        ("ball:3", 4.5),
        ("box:-1:2", DIM * 4 / 2),
        ("simplex-euclidean", (1 - 1 / DIM) / 2),
    ],
)
def test_the_divergence_bound_is_the_published_one(spec, expected):
    geometry = make_geometry(spec, DIM)
    assert geometry.divergence_bound(geometry.start(np.zeros(DIM))) == pytest.approx(expected)


def test_a_simplex_weight_comes_back_from_underflow():
    geometry = make_geometry("simplex", 2)
    state = geometry.start(np.zeros(2, np.float32))
    for push in 5000, -5000:
        geometry.step(state, np.array([push, 0], np.float32), 1.0)
    np.testing.assert_allclose(state["weights"], [0.5, 0.5])


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("simplx", "did you mean 'simplex'"),
        ("ball", "is written ball:RADIUS"),
        ("ball:0", "above 0"),
        ("l1-ball:wide", "not a finite number"),
        ("box:1:-1", "LOW below HIGH"),
    ],
)
def test_a_bad_geometry_says_what_is_wrong(spec, message):
    with pytest.raises(InputError, match=message):
        make_geometry(spec, DIM)
