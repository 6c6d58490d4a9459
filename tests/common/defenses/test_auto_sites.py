"""`auto` in a small training loop: sites that differ, in their data, their size or their noise."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support import datasets
from support.by_hand import make_round
from support.problems import HERE

import byzmd
from byzmd.common.defenses import make_defense
from byzmd.common.defenses.base import Setting

DIM = 20


def train(optima, spec="auto", lie=None, noise=0.3, rounds=120, seed=0, given=None, **keys):
    """Site i has the loss ½‖w − optima[i]‖². Returns the model and the verdicts."""
    rng, start = np.random.default_rng(seed), np.zeros(optima.shape[1])
    defense = make_defense(spec, Setting(start.size, **given or {}))
    weights, iterates, verdicts = start.copy(), [], []
    for number in range(1, rounds + 1):
        rows = weights - optima + np.reshape(noise, (-1, 1)) * rng.standard_normal(optima.shape)
        if lie:
            lie(rows, number)
        round = make_round(rows, (len(rows) - 1) // 2, number)
        verdicts.append(defense.aggregate(replace(round, weights=weights, start=start, **keys)))
        weights = weights - 0.1 * verdicts[-1].gradient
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


@pytest.mark.slow
def test_a_loud_liar_stays_named_after_the_honest_gradients_have_died_down():
    job = {"workers": 10, "byzantine": 3, "attack": "sign-flip:4", "rounds": 250}
    results = [byzmd.simulate(**job, seed=seed) for seed in range(6)]
    assert sum(sorted(one["excluded"]) == one["byzantine"] for one in results) >= 5


@pytest.mark.slow
@pytest.mark.parametrize("start", [1, 100])
def test_a_reversed_sign_is_named_on_the_default_problem(start):
    named = 0
    for seed, (liars, workers) in enumerate([(1, 4), (2, 5), (3, 10)] * 3):
        lie = {"byzantine": liars, "attack": "sign-flip:4", "attack_from": start}
        result = byzmd.simulate(**lie, workers=workers, rounds=300, seed=seed)
        named += set(result["excluded"]) == set(result["byzantine"]) and not result["lifted"]
    assert named >= 8


@pytest.mark.parametrize("steepness", [1, 4])
def test_a_loud_site_with_the_right_sign_is_not_accused(steepness):
    def steep(rows, number):
        rows[-1] *= steepness

    noise = [1, 1, 1, 1, 4 / steepness]
    for seed in range(3):
        verdicts = train(sites(5, seed=seed), lie=steep, noise=noise, rounds=200, seed=seed)[1]
        assert ever_excluded(verdicts) == []


def test_pure_noise_is_named_as_noise():
    loud = ("noise", "oversize")

    def wild(rows, number):
        rows[-1] = 100 * rng.standard_normal(DIM)

    for seed in range(20):
        rng = np.random.default_rng(seed)
        verdicts = train(sites(3), lie=wild, rounds=10, seed=seed)[1]
        ratios = next(verdict for verdict in verdicts if verdict.excluded[2]).evidence
        assert max(ratios, key=lambda test: ratios[test][2]) in loud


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


def test_a_sign_flip_is_a_reversal_and_false_labels_lose_their_share_unaccused():
    optima = sites(7)
    optima[5] = -1
    model, verdicts = train(optima, lie=flip_last(1, 1), rounds=200)
    assert ever_excluded(verdicts) == [6] and verdicts[-1].evidence["reversal"][6] > 1
    assert "wrong labels" in verdicts[-1].unusual[5]
    assert model.mean() == pytest.approx(1, abs=0.05)


def test_a_site_that_pushes_without_end_loses_its_share():
    def push(rows, number):
        rows[:, 10:] *= 0.02  # The honest hardly resist in these directions.
        rows[-1, 10:] += 0.5

    model, verdicts = train(sites(5), lie=push, rounds=300)
    assert "never satisfied" in verdicts[-1].unusual[4]
    assert train(sites(5), "mean", lie=push, rounds=300)[0][10:].mean() < -1.2
    assert model[10:].mean() > -1 and ever_excluded(verdicts) == []


def test_another_prevalence_keeps_its_weight_only_because_it_lies_in_an_intercept():
    optima = 0.3 * sites(5)
    optima[3:, -1] += 1.5
    known, unknown = (train(optima, noise=0.6, given={"shapes": s})[0] for s in ([(1, DIM)], []))
    assert known[-1] == pytest.approx(optima[:, -1].mean(), abs=0.08)
    assert unknown[-1] < known[-1] - 0.2


def test_a_site_that_is_vouched_for_keeps_its_full_share_whatever_it_sends():
    optima = sites(10)
    optima[0] = -1
    assert train(optima)[1][-1].clipped[0]
    model, verdicts = train(optima, vouched=np.arange(10) == 0)
    assert not verdicts[-1].clipped[0] and "counts for less" not in verdicts[-1].unusual[0]
    np.testing.assert_allclose(model, optima.mean(axis=0), atol=0.06)


def test_the_vouched_go_on_alone_when_all_others_are_excluded():
    model, verdicts = train(sites(5), lie=flip_last(2, 4), vouched=np.arange(5) < 3)
    assert ever_excluded(verdicts) == [3, 4]
    np.testing.assert_allclose(model, sites(5)[:3].mean(axis=0), atol=0.1)


def test_a_site_that_takes_more_steps_because_it_is_larger_is_not_cut():
    rows = np.array([30, 4, 2, 1, 1.0])
    updates = rows[:, None] * sites(5)
    round = replace(make_round(updates, 2), site_weights=rows)
    uneven, even = (
        make_defense("auto", Setting(DIM, local_steps=20, uneven_steps=flag))
        .aggregate(replace(round, gradients=updates.copy()))
        .gradient
        for flag in (True, False)
    )
    np.testing.assert_allclose(uneven, np.average(updates, axis=0, weights=rows))
    assert even.mean() < uneven.mean() / 2


def test_a_large_site_whose_first_update_is_reversed_does_not_lead_a_network():
    optima = sites(5, unlike=2, dim=2000)
    setting, sizes = {"local_steps": 20, "uneven_steps": True}, np.array([1.0, 1, 1, 1, 3])
    for lie, counted in (None, slice(5)), (flip_last(1, 1), slice(4)):
        _, (first,) = train(optima, lie=lie, noise=0, rounds=1, given=setting, site_weights=sizes)
        fair = np.average(-optima[counted], 0, sizes[counted])
        assert np.linalg.norm(first.gradient - fair) < 0.1 * np.linalg.norm(fair)


def loop(seed, factors, dim=200, unlike=1, noise=0.1, sizes=(8, 5, 3.5, 2, 1.5), restart=None):
    """A user's loop, in which the first site's update is multiplied by the round's factor.
    Returns the model's last distance from the other sites' optimum, and the verdicts."""
    rng, sizes, optima = np.random.default_rng(seed), np.array(sizes), sites(5, unlike, seed, dim)
    setting = Setting(dim, local_steps=20, uneven_steps=True)
    defense, start, verdicts = make_defense("auto:momentum=0", setting), np.zeros(dim), []
    weights = start.copy()
    for number, factor in enumerate(factors, 1):
        rows = 0.4 * (weights - optima) + noise * rng.standard_normal(optima.shape)
        rows[0] *= factor
        round = replace(make_round(rows, 2, number), weights=weights, start=start)
        verdicts.append(defense.aggregate(replace(round, site_weights=sizes)))
        weights = weights - verdicts[-1].gradient
        if number == restart:
            state, defense = defense.state, make_defense("auto:momentum=0", setting)
            defense.state = state
    return np.std(weights - np.average(optima[1:], 0, sizes[1:])), verdicts


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("honest", [7, 20])
def test_a_site_that_turns_round_in_a_loop_is_cut_at_once_and_named_in_three_rounds(honest, k):
    for seed in range(3):
        error, verdicts = loop(seed, [1] * honest + [-k] * 10, restart=honest + 1)
        assert verdicts[honest].clipped[0] and not verdicts[honest + 1].excluded[0]
        assert all(one.excluded[0] and one.evidence["reversal"][0] > 1 for one in verdicts[-8:])
        assert ever_excluded(verdicts) == [0] and error < 0.1


def test_one_reversed_update_accuses_nobody_and_a_site_that_turns_back_is_readmitted():
    assert ever_excluded(loop(0, [1] * 10 + [-1] + [1] * 10)[1]) == []
    verdicts = loop(0, [1] * 10 + [-1] * 5 + [1] * 5)[1]
    assert verdicts[14].excluded[0] and not verdicts[-1].excluded.any()


def test_a_large_site_that_reverses_slowly_loses_its_share():
    factors = [1] * 10 + [*np.linspace(1, -1, 12)] + [-1] * 14
    for seed in range(3):
        error, verdicts = loop(seed, factors, sizes=(14, 5, 3.5, 2, 1.5))
        assert "never satisfied" in verdicts[-1].unusual[0] and error < 0.3
        assert ever_excluded(verdicts) == []


def test_honest_updates_that_change_sign_in_few_dimensions_accuse_nobody():
    for seed in range(36):
        shape = {"dim": 1 + seed % 3, "unlike": seed % 2 / 3, "noise": 10 ** -(1 + seed % 4 / 2)}
        assert ever_excluded(loop(seed, [1] * 25, **shape)[1]) == []


def test_a_reversed_sign_is_cut_before_it_is_named():
    def share_before_the_exclusion(seed):
        verdicts = train(sites(5), lie=flip_last(1, 1), rounds=40, seed=seed)[1]
        named = next(at for at, verdict in enumerate(verdicts) if verdict.excluded[4])
        return verdicts[named - 1].clipped[4]

    assert all(map(share_before_the_exclusion, range(3)))


def test_a_steep_site_that_makes_the_model_swing_is_not_accused():
    def steep(rows, number):
        rows[0, :2] *= 55

    for seed in range(4):
        optima = sites(3, seed=seed) * (np.arange(DIM) > 1)
        verdicts = train(optima, "auto:momentum=0", steep, [0.1, 1, 1], 200, seed)[1]
        assert ever_excluded(verdicts) == []


@pytest.mark.slow
@pytest.mark.parametrize("holder", [0, 4], ids=["the largest", "the smallest"])
def test_a_site_that_alone_holds_a_class_gets_what_the_mean_gives_it(holder, tmp_path):
    table = pl.read_parquet(datasets.digits(tmp_path / "all.parquet"))
    site = np.random.default_rng(0).choice(4, len(table), p=[0.55, 0.25, 0.12, 0.08])
    site[table["label"].to_numpy() == 9] = holder
    table.with_columns(site=site).write_parquet(data := tmp_path / "sites.parquet")
    job = {"problem": "logistic", "fit": "stochastic", "data": data, "target": "label", "seed": 0}
    job |= {"partition": "column:site", "workers": int(site.max()) + 1, "rounds": 200}
    auto, mean = (byzmd.simulate(**job, defense=defense) for defense in ("auto", "mean"))
    assert not auto["exclusions"] | auto["lifted"]
    assert auto["metrics"]["accuracy"] > mean["metrics"]["accuracy"] - 0.02
