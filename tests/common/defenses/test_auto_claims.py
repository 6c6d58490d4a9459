"""Noise for privacy: a claim of it spares the honest, and buys a liar no pull."""

from dataclasses import replace

import numpy as np
from support.by_hand import make_round

from byzmd.common.defenses import make_defense
from byzmd.common.defenses.base import Setting

DIM = 30


def play(matrices, claims):
    defense = make_defense("auto", Setting(DIM))
    rounds = (make_round(matrix, 3, number) for number, matrix in enumerate(matrices, 1))
    return [defense.aggregate(replace(round, added_noise=claims)) for round in rounds]


def test_a_stricter_site_is_spared_only_because_it_says_so():
    deviations = np.array([1.0] * 6 + [12.0])
    matrices = 0.3 + deviations[:, None] * np.random.default_rng(0).standard_normal((80, 7, DIM))
    assert not any(verdict.excluded.any() for verdict in play(matrices, DIM * deviations**2))
    assert play(matrices, np.full(7, float(DIM)))[-1].excluded.tolist() == [False] * 6 + [True]


def test_the_more_noise_a_liar_claims_the_less_it_pulls():
    matrices = np.random.default_rng(1).standard_normal((5, 7, DIM))
    pushed = matrices.copy()
    pushed[:, 6, 0] += 2
    pulls = []
    for factor in 1, 1e2, 1e6:
        claims = DIM * np.array([1.0] * 6 + [factor])
        pulls.append(
            abs(play(pushed, claims)[-1].gradient - play(matrices, claims)[-1].gradient)[0]
        )
    assert pulls[0] > 2 * pulls[1] > 2 * pulls[2]
