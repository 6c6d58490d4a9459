"""The defenses in a loop that is not byzmd's."""

import numpy as np
import pytest

from byzmd.aggregator import Aggregator
from byzmd.common.errors import InputError, RunError, ToleranceError
from byzmd.common.theory import Constants

NAMES = "abcdefghi"


def test_a_plain_loop_converges_under_attack_and_names_the_attackers():
    rng, aggregator = np.random.default_rng(0), Aggregator()
    best, weights = np.ones(20), np.zeros(20)
    for _ in range(150):
        gradients = weights - best + 0.3 * rng.standard_normal((10, 20))
        gradients[7:] += 5
        result = aggregator.aggregate(gradients, weights)
        weights -= 0.1 * result.gradient
    assert np.abs(weights - best).max() < 0.2
    assert list(result.excluded) == [7, 8, 9]
    assert all("threshold in round" in reason for reason in result.excluded.values())
    assert max(result.evidence[7].values()) > 1 > max(result.evidence[0].values())


@pytest.mark.parametrize("defense", ["auto", "nnm-trimmed-mean", "krum", "centered-clipping"])
def test_the_callers_arrays_and_the_aggregators_are_kept_apart(defense):
    gradients = np.random.default_rng(1).standard_normal((7, 4)).astype(np.float32)
    gradients[3, 0] = np.nan
    weights = np.ones(4, np.float32)
    gradients.flags.writeable = weights.flags.writeable = False
    touched, untouched = Aggregator(defense), Aggregator(defense)
    touched.aggregate(gradients, weights).gradient[:] = 99
    untouched.aggregate(gradients, weights)
    result = touched.aggregate(gradients, weights)
    assert result.gradient.dtype == np.float32
    np.testing.assert_array_equal(result.gradient, untouched.aggregate(gradients, weights).gradient)


@pytest.mark.parametrize(
    ("report", "reason"),
    [
        ([1.0, 2.0, 3.0], r"shape is (3,)"),
        ([[1.0, 2.0]], r"shape is (1, 2)"),
        ([np.nan, 0], "NaN"),
        ([1e200, 0], "beyond float32"),
        (["a", "b"], "real numbers"),
        ([1j, 0], "real numbers"),
        ([[1], [2, 3]], "real numbers"),
    ],
)
def test_an_unusable_vector_is_left_out_and_explained_even_when_it_comes_first(report, reason):
    result = Aggregator("mean").aggregate({"bad": report, "a": [1, 2], "b": [3, 4], "away": None})
    assert result.gradient.tolist() == [2, 3]
    assert list(result.invalid) == ["bad"] and reason in result.invalid["bad"]


def test_evidence_follows_the_name_through_absences_newcomers_and_any_order():
    rng, aggregator = np.random.default_rng(2), Aggregator()
    for number in range(60):
        names = rng.permutation([*NAMES, "late"] if number > 20 else [*NAMES])[1:]
        result = aggregator.aggregate(
            {str(name): rng.standard_normal(10) + 50 * (name == "c") for name in names}
        )
    assert list(result.excluded) == ["c"]
    assert set(result.evidence) == {*NAMES, "late"}


def test_a_newcomer_does_not_inherit_the_record_of_a_forgotten_worker():
    rng, aggregator = np.random.default_rng(3), Aggregator()
    for _ in range(30):
        result = aggregator.aggregate({n: rng.standard_normal(10) + 50 * (n == "c") for n in NAMES})
    assert list(result.excluded) == ["c"]
    aggregator.forget("c")
    result = aggregator.aggregate({n: rng.standard_normal(10) for n in NAMES.replace("c", "z")})
    assert not result.excluded and "c" not in result.evidence


def test_workers_with_fixed_shards_may_differ_for_good():
    rng, aggregator = np.random.default_rng(4), Aggregator()
    lasting = rng.standard_normal((9, 30))
    for _ in range(100):
        result = aggregator.aggregate(lasting + rng.standard_normal((9, 30)), overlap=1.0)
    assert not result.excluded


def test_the_published_defense_keeps_its_fixed_roster():
    aggregator = Aggregator("paper", constants=Constants(1, 1, 1, 0.01, workers=5, rounds=10))
    result = aggregator.aggregate([[1.0], [1.0], [1.0], [90.0]])
    assert (result.gradient.tolist(), list(result.excluded)) == ([0.6], [3])
    with pytest.raises(InputError, match="seats for 5"):
        aggregator.aggregate(np.ones((6, 1)))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ([np.ones(5)], InputError, "m × d"),
        ([{}], RunError, "no worker"),
        ([{"x": [np.inf, 0]}], RunError, "'x': it holds NaN"),
        ([np.ones((9, 3))], RunError, r"not \(2,\)"),
        ([np.ones((9, 2)), [0, 0, 0]], InputError, "weights"),
        ([np.ones((9, 2)), [0, np.nan]], InputError, "weights"),
        ([np.ones((9, 2)), None, -1], InputError, "overlap"),
    ],
)
def test_a_refused_round_says_why_and_changes_nothing(arguments, error, message):
    aggregator = Aggregator("mean:momentum=0.5")
    aggregator.aggregate([[8, 8]])
    with pytest.raises(error, match=message):
        aggregator.aggregate(*arguments)
    result = aggregator.aggregate([[8, 8]])
    assert (result.gradient.tolist(), list(result.evidence)) == ([6, 6], [0])


def test_settings_that_cannot_work_are_refused():
    for keys in ({"defense": "medain"}, {"norm": "l1"}, {"tolerate": -1}, {"tolerate": 0.2}):
        with pytest.raises(InputError):
            Aggregator(**keys)
    with pytest.raises(ToleranceError):
        Aggregator("krum", tolerate=2).aggregate(np.eye(6))
    with pytest.raises(InputError, match="pass weights"):
        Aggregator().aggregate([[1], [1, 2]])
