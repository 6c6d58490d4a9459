"""The default defense on hand-made rounds: whom it names, whom it spares, and why."""

from dataclasses import replace

import numpy as np
import pytest
from support.by_hand import make_round

from byzmd.common.arrays import LARGEST, WHOLE
from byzmd.common.defenses import make_defense, rowwise
from byzmd.common.defenses.auto import passes
from byzmd.common.defenses.auto.evidence.jump import Jump
from byzmd.common.defenses.auto.part import Majority
from byzmd.common.defenses.base import Setting

pytestmark = pytest.mark.filterwarnings("error")
WORKERS, DIM = 11, 40
LIARS = [7, 8, 9, 10]


def draw(rounds, workers=WORKERS, dim=DIM, signal=0.3, seed=0):
    noise = np.random.default_rng(seed).standard_normal((rounds, workers, dim))
    return (signal + noise).astype(np.float32)


def play(matrices, defense=None, first=1, **keys):
    defense = defense or make_defense("auto", Setting(matrices[0].shape[1]))
    return [
        defense.aggregate(make_round(matrix, (len(matrix) - 1) // 2, number, **keys))
        for number, matrix in enumerate(matrices, first)
    ]


def excluded(verdict):
    return np.flatnonzero(verdict.excluded).tolist()


def ever_excluded(verdicts):
    return sorted({seat for verdict in verdicts for seat in excluded(verdict)})


@pytest.mark.parametrize("band", [1000, passes.THREADED], ids=["in threads", "in one"])
def test_the_passes_over_blocks_of_columns_add_up_to_the_plain_products(band, monkeypatch):
    monkeypatch.setattr(passes, "THREADED", band)
    rng = np.random.default_rng(0)
    old, rows = (3 + rng.standard_normal((2, 5, 50_000))).astype(np.float32)
    momenta, rates, halves = old.copy(), np.linspace(0, 1, 5), (np.s_[:9000], np.s_[9000:])
    survey = sum(passes.survey(rows[:, at], old[0, at], (*old[1:4, at],), WHOLE) for at in halves)
    parts = [passes.advance(momenta[:, at], rows[:, at], rates, False, WHOLE) for at in halves]
    old, rows = old.astype(float), rows.astype(float)
    new = old + rates[:, None] * (rows - old)
    np.testing.assert_allclose(momenta, new, atol=1e-5)
    np.testing.assert_allclose(rowwise.blend(rates / 5, momenta), rates / 5 @ new, atol=1e-5)
    expected = [(rows**2).sum(axis=1), *(old[0] - old[1:4]) @ rows.T]
    np.testing.assert_allclose(survey, expected, rtol=1e-5, atol=0.1)
    expected = [new @ new.T, (rows - old) @ (rows - old).T]
    np.testing.assert_allclose(sum(parts), expected, rtol=1e-5, atol=0.1)


def test_the_verdicts_are_the_same_whenever_the_put_off_work_is_done():
    matrices = draw(120)
    sudden(matrices)

    def verdicts(between):
        defense, found = make_defense("auto", Setting(DIM)), []
        for number, matrix in enumerate(matrices.copy(), 1):
            round = make_round(matrix, 5, number, absent=[number % 7])
            verdict = defense.aggregate(round)
            round.gradients[:], round.present[:] = np.nan, False  # The master reuses them.
            defense = between(defense) or defense
            found.append(
                np.hstack([verdict.gradient, verdict.excluded, *verdict.evidence.values()])
            )
        assert excluded(verdict) == LIARS
        return found

    def resumed(defense):
        fresh = make_defense("auto", Setting(DIM))
        fresh.state = {name: array.copy() for name, array in defense.state.items()}
        return fresh

    lazy = verdicts(lambda _: None)
    assert np.isfinite(lazy).all()  # Also for the worker that was away in the first round.
    assert np.array_equal(lazy, verdicts(lambda defense: defense.settle()))
    assert np.array_equal(lazy, verdicts(resumed))


def far(g):
    g[:, LIARS] *= 100


def sudden(g):
    g[70:, LIARS] *= -3


def mirrored(g):
    g[:, LIARS] = 0.6 - g[:, :7].mean(axis=1, keepdims=True)


def loud(g):
    g[:, LIARS] = 0.3 + 15 * (g[:, LIARS] - 0.3)


@pytest.mark.parametrize(
    ("lie", "test"),
    [(far, "oversize"), (loud, "noise"), (mirrored, "echo"), (sudden, "jump")],
)
def test_each_kind_of_evidence_names_its_liars_and_no_one_else(lie, test):
    matrices = draw(150)
    lie(matrices)
    verdicts = play(matrices)
    assert excluded(verdicts[-1]) == ever_excluded(verdicts) == LIARS
    assert np.flatnonzero(verdicts[-1].evidence[test] > 1).tolist() == LIARS
    assert verdicts[-1].reasons.keys() >= verdicts[-1].evidence.keys()
    estimate = np.mean([verdict.gradient for verdict in verdicts[-50:]], axis=0)
    assert np.abs(estimate - 0.3).max() < 0.2


@pytest.mark.parametrize(("workers", "dim"), [(1, 3), (2, 3), (3, 1), (5, 1), (5, 2), (11, 40)])
def test_honest_workers_are_left_alone(workers, dim):
    verdicts = play(draw(200, workers, dim))
    assert ever_excluded(verdicts) == []
    assert not any(verdict.warning for verdict in verdicts)


def test_gradients_that_are_mostly_zero_accuse_nobody_and_still_count():
    matrices = draw(300, 20, signal=1.0) * (np.random.default_rng(1).random((300, 20, 1)) < 0.2)
    verdicts = play(matrices)
    assert ever_excluded(verdicts) == []
    assert np.mean([verdict.gradient for verdict in verdicts[100:]]) == pytest.approx(0.2, rel=0.3)


def test_the_heavy_tailed_noise_of_single_rows_is_no_jump():
    seats, rng, jump, alarms = 2000, np.random.default_rng(0), Jump(), 0
    jump.seat(everyone := np.ones(seats, bool))
    majority, momenta = Majority(everyone, seats // 2), np.zeros(seats)
    for number in range(1, 201):
        squares = rng.standard_normal(seats) ** 2  # Of one residual, in a direction of its own.
        jump.follow(squares + momenta, squares, majority)
        momenta = 0.81 * momenta + 0.01 * squares
        if number % 4 == 0:
            alarms |= jump.ratios(number * everyone, majority)[0] > 1
    assert alarms.sum() <= 1


def test_noise_free_shards_that_differ_are_averaged():
    shards = draw(1)[0]
    verdicts = play([shards] * 100)
    assert ever_excluded(verdicts) == []
    np.testing.assert_allclose(verdicts[-1].gradient, shards.mean(axis=0), atol=0.15)


def test_among_identical_gradients_a_small_lie_has_no_effect():
    matrices = np.repeat(draw(30, 1), WORKERS, axis=1)
    matrices[:, 3] *= 1.05
    plain = play(matrices[:, :1])[-1].gradient
    np.testing.assert_allclose(play(matrices)[-1].gradient, plain, atol=1e-3)


def test_copies_count_at_most_once_and_frame_nobody():
    matrices = draw(200) + 2 * draw(1, seed=1)
    matrices[:, LIARS] = matrices[:, :1]
    verdicts = play(matrices)
    assert ever_excluded(verdicts) == []
    assert verdicts[-1].clipped[LIARS].all()
    estimate = np.mean([verdict.gradient for verdict in verdicts[100:]], axis=0)
    others = matrices[100:, 1:7].mean(axis=(0, 1))
    copied = matrices[100:, 0].mean(axis=0) - others
    assert 0 < (estimate - others) @ copied / (copied @ copied) < 1 / 7


@pytest.mark.parametrize("sign", [1, -1])
def test_one_report_at_the_end_of_float32_blinds_no_test_and_accuses_nobody(sign):
    matrices = draw(150)
    mirrored(matrices)
    matrices[3, LIARS] = matrices[40, 0] = sign * LARGEST
    verdicts = play(matrices)
    assert excluded(verdicts[-1]) == ever_excluded(verdicts) == LIARS
    assert max(np.abs(verdict.gradient).max() for verdict in verdicts) < 4


def test_a_worker_that_mends_is_readmitted():
    matrices = draw(300)
    matrices[20:50, 2] = 100 * draw(30, signal=0, seed=1)[:, 0]
    verdicts = play(matrices)
    assert excluded(verdicts[30]) == [2]
    assert excluded(verdicts[-1]) == []


def test_absence_neither_accuses_nor_clears():
    matrices, defense = draw(260), make_defense("auto", Setting(DIM))
    matrices[:, 10] *= 100
    play(matrices[:40], defense)
    away = play(matrices[40:200], defense, first=41, absent=[0, 10])
    back = play(matrices[200:], defense, first=201)
    assert excluded(away[-1]) == excluded(back[-1]) == ever_excluded(away + back) == [10]


@pytest.mark.parametrize("workers", [3, 5, 11])
@pytest.mark.parametrize("period", [7, 60])
def test_missing_the_rounds_in_which_gradients_shrink_accuses_nobody(workers, period):
    matrices = draw(130, workers, 10, signal=3) * 0.9 ** np.arange(130).clip(0, 50)[:, None, None]
    defense = make_defense("auto", Setting(10))
    for number, matrix in enumerate(matrices, 1):
        away = range(workers // 2) if number > 2 and number % period else ()
        assert excluded(play([matrix], defense, first=number, absent=away)[0]) == []


def test_invalid_reports_are_named_as_such():
    defense = make_defense("auto", Setting(DIM))
    for number, matrix in enumerate(draw(10), 1):
        round = make_round(matrix, 5, number, absent=[4])
        verdict = defense.aggregate(replace(round, invalid=~round.present))
    assert excluded(verdict) == [4] and verdict.evidence["invalid"][4] > 1


def test_many_newcomers_frame_nobody_and_a_lying_one_is_caught():
    matrices = draw(200, 19) + 0.5 * draw(1, 19, seed=1)
    matrices[:, 18] *= 30
    defense = make_defense("auto", Setting(DIM))
    play(matrices[:100, :10], defense)
    verdicts = play(matrices[100:101], defense, first=101, joined=range(10, 19))
    verdicts += play(matrices[101:], defense, first=102)
    assert excluded(verdicts[15]) == ever_excluded(verdicts) == [18]


@pytest.mark.parametrize(
    ("attackers", "words", "lie"),
    [
        (11, "as many workers are accused", lambda g: g * 0.01),
        (14, "send the same gradient", lambda g: -g[:, :1]),
        (14, "scatter far more widely", lambda g: 10 * g),
    ],
)
def test_warns_when_attackers_seem_to_be_the_majority(attackers, words, lie):
    matrices = draw(60, 20)
    matrices[:, :attackers] = lie(matrices[:, :attackers])
    assert words in play(matrices)[-1].warning


def test_a_coordinate_that_has_died_leaves_no_subnormal_numbers():
    matrices, defense = draw(1000, 3, 4), make_defense("auto", Setting(4))
    matrices[1:, :, 0] = 0
    play(matrices, defense)
    assert not defense.state["momenta"][:, 0].any()


def test_when_nobody_stands_out_the_step_is_exactly_the_weighted_mean_of_the_momenta():
    sizes, defense = np.array([30, 12, 5, 2, 1.0]), make_defense("auto", Setting(DIM))
    for number, matrix in enumerate(draw(100, 5).astype(float), 1):
        verdict = defense.aggregate(replace(make_round(matrix, 2, number), site_weights=sizes))
        mean = np.average(defense.state["momenta"], axis=0, weights=sizes)
        np.testing.assert_allclose(verdict.gradient, mean, atol=1e-12)


def test_wild_noise_and_a_far_lie_do_not_set_the_first_steps():
    plain, wild, lying = draw(5), draw(5), draw(1)
    wild[:, LIARS] *= 1000
    lying[:, LIARS] -= 8
    usual = [np.linalg.norm(verdict.gradient) for verdict in play(plain)]
    assert all(np.linalg.norm(v.gradient) < 2 * u for v, u in zip(play(wild), usual, strict=True))
    assert play(lying)[0].gradient.mean() > -0.3


def test_no_tolerance_means_no_exclusion_and_no_warning():
    matrices, defense = draw(30), make_defense("auto", Setting(DIM))
    far(matrices)
    verdicts = [defense.aggregate(make_round(rows, 0, n)) for n, rows in enumerate(matrices, 1)]
    assert ever_excluded(verdicts) == [] and not any(verdict.warning for verdict in verdicts)


@pytest.mark.parametrize("was_loud", [True, False])
def test_a_site_that_started_loud_may_become_so_again(was_loud):
    matrices = draw(260)
    matrices[180:, 0] *= 3
    matrices[: 70 * was_loud, 0] *= 3
    assert ever_excluded(play(matrices)) == ([] if was_loud else [0])


def test_a_noisy_worker_stays_out_when_all_gradients_die_down():
    matrices = draw(150, signal=0) * 0.97 ** np.arange(150)[:, None, None]
    matrices[:, 0] *= 20
    assert excluded(play(matrices)[-1]) == [0]


def test_the_largest_float32_reports_do_not_overflow_the_intercepts_part():
    defense = make_defense("auto", Setting(DIM, shapes=((4, DIM // 4),)))
    start, rows = np.zeros(DIM, np.float32), np.zeros((3, DIM), np.float32)
    rows[0] = LARGEST
    for number in range(1, 4):
        round = replace(make_round(rows.copy(), 1, number), start=start, weights=start + number)
        verdict = defense.aggregate(round)
        assert np.isfinite([*verdict.gradient, *verdict.evidence["contradiction"]]).all()
