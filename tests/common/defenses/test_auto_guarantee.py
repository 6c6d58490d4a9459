"""A search for a counterexample to the bound in docs/reference/auto.md, over reports and histories.

CI tries other examples in each run.
"""

import math
import os
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.by_hand import make_round

from byzmd.common.arrays import LARGEST
from byzmd.common.defenses import make_defense
from byzmd.common.defenses.auto import guard
from byzmd.common.defenses.auto.guard import Crowd
from byzmd.common.defenses.auto.part import Majority
from byzmd.common.defenses.base import Setting

pytestmark = pytest.mark.filterwarnings("error")
SCALES = st.sampled_from([0.0, 1e-20, 0.1, 1.0, 3.0, 10.0, 1e3, 1e6, 1e30])


def unevenness(weights):
    return math.sqrt(max(len(weights) * np.sum((weights / weights.sum()) ** 2) - 1, 0))


def assert_within_the_bound(step, rows, honest, tolerance, weights, vouched):
    """`rows` and the arrays after it are those of the workers present."""
    n, rows = len(rows), rows.astype(float)
    f = min(tolerance, (n - 1) // 2)
    spread = math.sqrt(rows[honest].var(axis=0).sum())
    multiple = (1 + 4 * math.sqrt(2)) * math.sqrt(f / (n - 2 * f))
    if not vouched.all():
        multiple += 3 * math.sqrt(2) * unevenness(weights * ~vouched)
    if vouched.any():
        multiple = max(multiple, math.sqrt(honest.sum() - 1))
    multiple += unevenness(weights[honest])
    mean = np.average(rows[honest], axis=0, weights=weights[honest])
    rounding = 1e-6 * np.linalg.norm(rows[honest], axis=1).max() + 1e-36
    assert np.linalg.norm(step - mean) <= multiple * spread + rounding


def draw_rows(data, rng, honest, dim):
    """Honest workers, some of them perhaps alike; attackers around one of them, or far away."""
    rows = data.draw(SCALES) * rng.standard_normal((len(honest), dim))
    rows[rng.random(len(honest)) < data.draw(st.sampled_from([0, 0.6]))] = 0
    rows += data.draw(st.sampled_from([0, 0, 1, 100, 1e4])) * rng.standard_normal(dim)
    lies = rows[honest][0] + data.draw(SCALES) * rng.standard_normal(dim)
    rows[~honest] = lies + data.draw(SCALES) * rng.standard_normal(rows[~honest].shape)
    return rows.clip(-LARGEST, LARGEST)


def draw_sites(data, rng, honest):
    """Weights, of which the attackers may hold nearly all, and honest workers to vouch for."""
    weights = np.exp(data.draw(st.sampled_from([0, 0, 1, 5])) * rng.standard_normal(len(honest)))
    weights[~honest] *= data.draw(st.sampled_from([1, 1, 1000]))
    return weights, honest & (rng.random(len(honest)) < data.draw(st.sampled_from([0, 0, 0.3])))


@settings(max_examples=100, deadline=None, derandomize="CI" not in os.environ)
@given(st.data(), st.integers(1, 15), st.integers(1, 4), st.integers(0, 2**32))
def test_no_reports_exclusions_or_absences_move_the_step_beyond_the_bound(data, seats, dim, seed):
    rng, tolerance = np.random.default_rng(seed), data.draw(st.integers(0, (seats - 1) // 2))
    honest = rng.permutation(seats) >= tolerance
    weights, vouched = draw_sites(data, rng, honest)
    dtype = data.draw(st.sampled_from([np.float32, np.float64]))
    defense = make_defense(data.draw(st.sampled_from(["auto", "auto:momentum=0"])), Setting(dim))
    for number in range(1, 9):
        present = rng.random(seats) >= data.draw(st.sampled_from([0, 0.3]))
        present[honest.argmax()] = True
        rows = draw_rows(data, rng, honest, dim).astype(dtype)
        round = replace(
            make_round(rows, tolerance, number, absent=np.flatnonzero(~present)),
            evidence={"planted": 2.0 * (honest & (rng.random(seats) < 0.7))},
            site_weights=weights,
            vouched=vouched,
        )
        step = defense.aggregate(round).gradient
        if 2 * honest[present].sum() > present.sum():
            here = defense.state["momenta"][present], honest[present]
            assert_within_the_bound(step, *here, tolerance, weights[present], vouched[present])
        shares = np.exp(-20 * rng.random(seats) * honest)
        defense.state = defense.state | {"excluded": rng.random(seats) < 0.5, "shares": shares}


@settings(max_examples=300, deadline=None, derandomize="CI" not in os.environ)
@given(st.data(), st.integers(3, 21), st.integers(0, 2**32))
def test_the_guard_holds_when_the_attackers_have_all_the_shares(data, seats, seed):
    rng, tolerance = np.random.default_rng(seed), data.draw(st.integers(1, (seats - 1) // 2))
    honest = rng.permutation(seats) >= tolerance
    rows, (weights, vouched) = draw_rows(data, rng, honest, 2), draw_sites(data, rng, honest)
    majority, offsets = Majority(np.ones(seats, bool), tolerance), rows - rows[honest][0]
    crowd = Crowd(offsets @ offsets.T, majority)
    parts = guard.guard(weights / weights.sum(), 1.0 * ~honest, vouched, crowd, majority)
    assert parts.min() >= 0 and parts.sum() == pytest.approx(1)
    assert_within_the_bound(parts @ rows, rows, honest, tolerance, weights, vouched)


def test_a_momentum_is_made_of_its_workers_own_reports_alone():
    reports = np.random.default_rng(0).standard_normal((12, 5, 3))
    defense, away = make_defense("auto", Setting(3)), np.arange(12) % 3 == 1
    for age, rows in enumerate(reports):
        defense.aggregate(make_round(rows, 2, age + 1, absent=[0] * away[age].item()))
    expected = np.average(reports[:, 0], axis=0, weights=0.9 ** np.arange(12)[::-1] * ~away)
    np.testing.assert_allclose(defense.state["momenta"][0], expected)
