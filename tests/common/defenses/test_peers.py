"""The baselines and attacks against the byzfl and flwr packages; docs/reference/defenses.md lists
where their conventions differ. Each test is skipped where its package is missing."""

import importlib
import importlib.util
import sys

import numpy as np
import pytest
from support.by_hand import aggregate_once, make_round, make_view

from byzmd.common.defenses import make_defense
from byzmd.common.defenses.base import Setting
from byzmd.worker.attacks import make_attack

pytestmark = [pytest.mark.peers, pytest.mark.slow]

WORKERS, FAULTY = 15, 3


@pytest.fixture(params=range(3))
def rows(request):
    return np.random.default_rng(request.param).standard_t(3, (WORKERS, 20))


@pytest.fixture(scope="module")
def byzfl():
    """Its rules and attacks, without the top-level module, which imports torchvision."""
    pytest.importorskip("torch")
    spec = importlib.util.find_spec("byzfl") or pytest.skip("byzfl is not installed")
    package = sys.modules.setdefault("byzfl", importlib.util.module_from_spec(spec))
    for part in ("aggregators", "attacks"):
        importlib.import_module(f"byzfl.{part}")
    return package


@pytest.fixture(scope="module")
def flwr():
    return pytest.importorskip("flwr.server.strategy.aggregate")


@pytest.mark.parametrize(
    ("spec", "theirs"),
    [
        ("mean", lambda b, x: b.Average()(x)),
        ("median", lambda b, x: b.Median()(x)),
        ("trimmed-mean", lambda b, x: b.TrMean(FAULTY)(x)),
        ("geometric-median", lambda b, x: b.GeometricMedian(nu=1e-9, T=200)(x)),
        ("trimmed-mean:pre=nnm", lambda b, x: b.TrMean(FAULTY)(b.NNM(FAULTY)(x))),
        # byzfl scores a row by one neighbour more than the paper does.
        ("krum", lambda b, x: b.Krum(FAULTY + 1)(x)),
        (f"multi-krum:keep={WORKERS - FAULTY - 1}", lambda b, x: b.MultiKrum(FAULTY + 1)(x)),
    ],
)
def test_rules_agree_with_byzfl(byzfl, rows, spec, theirs):
    expected = theirs(byzfl.aggregators, rows)
    np.testing.assert_allclose(aggregate_once(spec, rows, FAULTY), expected, atol=1e-5)


def test_centered_clipping_agrees_with_byzfl_round_after_round(byzfl, rows):
    ours = make_defense("centered-clipping:radius=4:iterations=2", Setting(20))
    theirs = byzfl.aggregators.CenteredClipping(L=2, tau=4.0)
    for number in range(1, 5):
        estimate = ours.aggregate(make_round(rows + number, FAULTY, number)).gradient
        np.testing.assert_allclose(estimate, theirs(rows + number), atol=1e-12)


@pytest.mark.parametrize(
    ("spec", "theirs"),
    [
        ("ipm:2", lambda b: b.InnerProductManipulation(2.0)),
        ("ipm:1", lambda b: b.SignFlipping()),
        ("mimic:4", lambda b: b.Mimic(4)),
        # byzfl adds the deviation, and takes it over n − 1.
        ("alie:1.5", lambda b: b.ALittleIsEnough(-1.5 * (1 - 1 / WORKERS) ** 0.5)),
    ],
)
def test_attacks_agree_with_byzfl(byzfl, rows, spec, theirs):
    ours = make_attack(spec).gradients(make_view(rows, rows[:1]))
    np.testing.assert_allclose(ours, theirs(byzfl.attacks)(rows), atol=1e-12)


@pytest.mark.parametrize(
    ("spec", "theirs"),
    [
        ("mean", lambda f, x: f.aggregate(x)),
        ("median", lambda f, x: f.aggregate_median(x)),
        ("trimmed-mean", lambda f, x: f.aggregate_trimmed_avg(x, FAULTY / WORKERS)),
        ("krum", lambda f, x: f.aggregate_krum(x, FAULTY, to_keep=0)),
        ("multi-krum", lambda f, x: f.aggregate_krum(x, FAULTY, to_keep=WORKERS - FAULTY)),
        ("bulyan", lambda f, x: f.aggregate_bulyan(x, FAULTY, f.aggregate_krum, to_keep=0)),
    ],
)
def test_rules_agree_with_flower(flwr, rows, spec, theirs):
    [expected] = theirs(flwr, [([row], 1) for row in rows])
    np.testing.assert_allclose(aggregate_once(spec, rows, FAULTY), expected, atol=1e-12)
