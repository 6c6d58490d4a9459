"""`auto` in a small training loop: sites that differ, in their data, their size or their noise."""

from dataclasses import replace

import numpy as np
import pytest
from support import datasets
from support.by_hand import make_round
from support.problems import HERE

import byzmd
from byzmd.common.defenses import make_defense
from byzmd.common.defenses.base import Setting

DIM = 20


def train(optima, spec="auto", lie=None, noise=0.3, rounds=120, seed=0, steps=1, **keys):
    """Site i has the loss ½‖w − optima[i]‖². Returns the model and the verdicts."""
    rng, start = np.random.default_rng(seed), np.zeros(optima.shape[1])
    defense = make_defense(spec, Setting(start.size, local_steps=steps))
    weights, iterates, verdicts = start.copy(), [], []
    for number in range(1, rounds + 1):
        rows = weights - optima + np.reshape(noise, (-1, 1)) * rng.standard_normal(optima.shape)
        if lie:
            lie(rows, number)
        round = make_round(rows, (len(rows) - 1) // 2, number)
        verdicts.append(defense.aggregate(replace(round, weights=weights, start=start, **keys)))
        weights = weights - (1 - 0.9**steps) * verdicts[-1].gradient
        iterates.append(weights)
    return np.mean(iterates[rounds // 2 :], axis=0), verdicts


def sites(count, unlike=0.1, seed=0, dim=DIM):
    return 1 + unlike * np.random.default_rng(seed).standard_normal((count, dim))


def ever_excluded(verdicts):
    return np.flatnonzero(np.any([verdict.excluded for verdict in verdicts], axis=0)).tolist()


def flip_last(count, k):
    def lie(rows, number):
        rows[-count:] *= -k

    return lie


def test_false_alarms_are_rare_from_three_workers_to_twenty():
    alarms = 0
    for seed in range(60):
        optima = sites((3, 3, 4, 5, 20)[seed % 5], (0, 0.3)[seed % 2], seed, (2, 5, 20)[seed % 3])
        alarms += bool(ever_excluded(train(optima, noise=1.0, rounds=40, seed=seed)[1]))
    assert alarms <= 1


@pytest.mark.parametrize("problem", ["synthetic", f"{HERE}:Quadratic"])
def test_whole_runs_of_three_or_four_honest_workers_exclude_nobody(problem):
    """The tests of processes run these jobs with random seeds, and expect no exclusion."""
    for seed in range(12):
        result = byzmd.simulate(problem=problem, workers=3 + seed % 2, rounds=40, seed=seed)
        assert not result["exclusions"] | result["lifted"]


def test_a_site_that_only_differs_is_unusual_and_keeps_a_bounded_pull():
    optima = sites(10)
    optima[0, :10] += 4
    optima[0, 10:] -= 0.5
    model, verdicts = train(optima)
    assert ever_excluded(verdicts) == []
    assert all(list(verdict.unusual) == [0] for verdict in verdicts[40:])
    assert 0.01 < (model - optima[1:].mean(axis=0))[:10].mean() < 0.2


def test_a_site_that_is_vouched_for_keeps_its_full_share_whatever_it_sends():
    optima = sites(10)
    optima[0] = -1
    assert ever_excluded(train(optima)[1]) == [0]
    model, verdicts = train(optima, vouched=np.arange(10) == 0)
    assert ever_excluded(verdicts) == [] and not verdicts[-1].clipped[0]
    np.testing.assert_allclose(model, optima.mean(axis=0), atol=0.06)


@pytest.mark.parametrize("spec", ["auto", "mean"])
def test_very_unequal_sites_give_their_weighted_mean(spec):
    optima, rows = sites(5, 0.5), np.array([4205, 1300, 900, 560, 40.0])
    model, _ = train(optima, spec, site_weights=rows)
    np.testing.assert_allclose(model, np.average(optima, axis=0, weights=rows), atol=0.1)


def test_liars_with_most_of_the_weight_are_named():
    optima, rows = sites(5), np.array([1, 1, 1, 10, 10.0])
    model, verdicts = train(optima, lie=flip_last(2, 3), site_weights=rows)
    assert np.flatnonzero(verdicts[-1].excluded).tolist() == ever_excluded(verdicts) == [3, 4]
    np.testing.assert_allclose(model, optima[:3].mean(axis=0), atol=0.15)


def test_claimed_noise_accuses_nobody_and_a_false_claim_hides_nothing():
    noise = np.array([0.3, 0.3, 0.5, 0.5, 1, 3, 15])
    assert ever_excluded(train(sites(7), noise=noise)[1])[-1] == 6
    assert ever_excluded(train(sites(7), noise=noise, added_noise=DIM * noise**2)[1]) == []
    claims = np.array([0] * 6 + [1e6])
    model, verdicts = train(sites(7), lie=flip_last(1, 3), added_noise=claims)
    assert ever_excluded(verdicts) == [6]
    np.testing.assert_allclose(model, 1, atol=0.2)


def test_few_rounds_of_many_local_steps_need_no_setting():
    optima = sites(10)
    model, verdicts = train(optima, lie=flip_last(3, 2), rounds=6, steps=20)
    assert set(ever_excluded(verdicts)) <= {7, 8, 9}
    np.testing.assert_allclose(model, optima[:7].mean(axis=0), atol=0.25)


def test_with_local_steps_a_liar_loses_its_share_among_very_unlike_sites():
    for seed in range(5):
        optima = sites(10, 1.5, seed, dim=400)
        verdicts = train(optima, lie=flip_last(1, 1), rounds=5, steps=20, seed=seed)[1]
        assert np.flatnonzero(verdicts[-1].clipped).tolist() == [9]


@pytest.mark.slow
def test_a_loud_liar_stays_named_after_the_honest_gradients_have_died_down():
    job = {"workers": 10, "byzantine": 3, "attack": "sign-flip:4", "rounds": 250}
    results = [byzmd.simulate(**job, seed=seed) for seed in range(6)]
    assert sum(sorted(one["excluded"]) == one["byzantine"] for one in results) >= 5


def test_a_sign_flip_is_a_reversal_and_reversed_labels_are_a_contradiction():
    optima = sites(7)
    optima[5] = -1
    evidence = train(optima, lie=flip_last(1, 1))[1][-1].evidence
    assert np.flatnonzero(evidence["reversal"] > 1).tolist() == [6]
    assert np.flatnonzero(evidence["contradiction"] > 1).tolist() == [5]


def test_pure_noise_is_named_as_noise():
    loud = ("noise", "oversize", "amplification")

    def wild(rows, number):
        rows[-1] = 100 * rng.standard_normal(DIM)

    for seed in range(20):
        rng = np.random.default_rng(seed)
        verdicts = train(sites(3), lie=wild, rounds=10, seed=seed)[1]
        ratios = next(verdict for verdict in verdicts if verdict.excluded[2]).evidence
        assert max(ratios, key=lambda test: ratios[test][2]) in loud


def test_a_noisy_site_that_follows_the_model_stays_and_one_that_does_not_is_named():
    def deaf(rows, number):
        rows[-1] = 1.5 * np.random.default_rng(number).standard_normal(DIM)

    _, verdicts = train(sites(7), lie=deaf, noise=[1] + [0.3] * 6)
    assert ever_excluded(verdicts) == [6] and verdicts[-1].evidence["amplification"][6] > 1


@pytest.mark.parametrize(("attack", "skew"), [("split", 1), ("dodge", 0.3), ("zero", 0.1)])
def test_attacks_written_from_its_source_cost_little_and_frame_nobody(attack, skew, tmp_path):
    job = {"problem": "logistic", "data": datasets.digits(tmp_path / "digits.parquet")}
    job |= {"target": "label", "partition": f"dirichlet:{skew}", "workers": 10, "byzantine": 4}
    job |= {"attack": attack, "rounds": 200, "seed": 1}
    result, oracle = byzmd.simulate(**job), byzmd.simulate(**job, defense="oracle")
    assert set(result["exclusions"] | result["lifted"]) <= set(result["byzantine"])
    assert result["metrics"]["accuracy"] > oracle["metrics"]["accuracy"] - 0.05


def test_quiet_workers_cannot_vote_a_noisy_site_out():
    slopes = []

    def against_the_first(rows, number):
        slopes.append(rows[0].sum())
        rows[-3:] = -1e-4 * np.sign(slopes[-1] - np.mean(slopes[-50:]))

    noise = [0.5] + [0.1] * 6
    assert 0 not in ever_excluded(
        train(sites(7), lie=against_the_first, noise=noise, rounds=300)[1]
    )
