"""What every attack promises, each one's formula, and how attacks are named."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from support.by_hand import make_view

import byzmd
from byzmd.common import specs
from byzmd.common.errors import InputError
from byzmd.worker.attacks import ATTACKS, make_attack
from byzmd.worker.attacks.faults import FAULTS

RNG = np.random.default_rng(0)
HONEST, OWN = 1 + RNG.standard_normal((6, 2000)), 1 + RNG.standard_normal((3, 2000))
MU, S = HONEST.mean(axis=0), HONEST.std(axis=0)
SENDERS = [name for name in ATTACKS if make_attack(name).gradients]


def send(spec, honest=HONEST, own=OWN, **keys):
    rows = make_attack(spec).gradients(make_view(honest, own, **keys))
    return np.broadcast_to(rows, np.shape(own))


def play(spec, honest, own):
    state = {}
    return np.array([send(spec, honest, own, number=n, state=state) for n in (1, 2, 60)])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("honest", "own"),
    [
        (HONEST[:, :5], OWN[:, :5]),
        (HONEST.astype(np.float32), OWN[:1].astype(np.float32)),
        (HONEST[:1, :1], OWN[:1, :1]),
        (np.zeros((4, 3)), np.zeros((2, 3))),
    ],
    ids=["coalition", "lone attacker", "one honest worker", "zero gradients"],
)
@pytest.mark.parametrize("name", SENDERS)
def test_sends_a_row_for_each_attacker_that_depends_only_on_the_view(name, honest, own):
    rows = play(name, honest, own)
    assert np.isfinite(rows).all() == (name not in ("nan", "inf", "dodge"))
    np.testing.assert_array_equal(rows, play(name, honest, own))


@pytest.mark.parametrize("name", SENDERS)
def test_only_attacks_that_collude_need_the_honest_gradients(name):
    attack, view = make_attack(name), make_view(HONEST, OWN, number=60)
    attack.gradients(view)
    assert ("honest" in vars(view)) == attack.colludes


@pytest.mark.parametrize(
    ("spec", "number", "expected"),
    [
        ("sign-flip", 1, -OWN),
        ("sign-flip:5", 1, -5 * OWN),
        ("zero", 1, 0),
        ("ipm:0.5", 1, -0.5 * MU),
        ("alie:2", 1, MU - 2 * S),
        ("mimic", 1, HONEST[0]),
        ("mimic:8", 1, HONEST[2]),
        ("sleeper:3", 50, OWN),
        ("sleeper:3", 51, -3 * MU),
        ("burst:3", 39, OWN),
        ("burst:3", 40, -3 * MU),
        ("nan", 1, np.nan),
        ("inf", 1, np.inf),
        ("huge", 1, 1e38),
    ],
)
def test_follows_its_formula(spec, number, expected):
    np.testing.assert_allclose(send(spec, number=number), np.broadcast_to(expected, OWN.shape))


@pytest.mark.parametrize(
    ("spec", "centre", "deviation"), [("gaussian:7", 0, 7), ("noisy-ipm:3", -3 * MU, S / 2)]
)
def test_noise_has_its_size_and_differs_between_attackers(spec, centre, deviation):
    noise = (send(spec) - centre) / deviation
    np.testing.assert_allclose(noise @ noise.T / noise.shape[1], np.eye(3), atol=0.1)


def test_stale_repeats_its_own_past():
    state = {}
    sent = [send("stale:2", HONEST[:, :1], [[n]], number=n, state=state) for n in range(1, 7)]
    assert np.ravel(sent).tolist() == [1, 1, 1, 2, 3, 4]


def test_min_max_goes_exactly_as_far_as_the_honest_are_apart():
    rows = send("min-max")
    assert cdist(rows, HONEST).max() == pytest.approx(cdist(HONEST, HONEST).max())
    gamma = (MU - rows) / S
    np.testing.assert_allclose(gamma, abs(gamma[0, 0]))


def test_shift_adds_one_lasting_vector_of_k_noise_lengths():
    moves = play("shift:2", HONEST, OWN) - OWN
    np.testing.assert_allclose(moves, np.broadcast_to(moves[0, 0], moves.shape), atol=1e-12)
    assert np.linalg.norm(moves[0, 0]) == pytest.approx(2 * np.linalg.norm(S))


def test_rushers_agree_without_computing_a_gradient():
    views = [make_view(HONEST, OWN, number=number) for number in (1, 2)]
    first, second = (make_attack("rush:3").gradients(view) for view in views)
    assert set(first) == {-3, 3} and (first == second).all()
    assert "own" not in vars(views[0])


def test_a_plus_joins_attacks_but_not_inside_a_number():
    attack = make_attack("Label-Flip + ipm:1e+3+hide-violation:+0.25")
    assert (bool(attack.poison), attack.colludes, attack.value_shift) == (True, True, -0.25)
    np.testing.assert_allclose(attack.gradients(make_view(HONEST, OWN)), -1000 * MU)
    assert make_attack("fake-violation:2").value_shift == 2


@pytest.mark.parametrize("fault", FAULTS)
def test_every_wire_fault_is_an_attack_that_joins_others(fault):
    assert make_attack(f"zero+{fault}").fault == (fault, FAULTS[fault])


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("signflip", "did you mean 'sign-flip'"),
        ("ipm+hide", "unknown attack 'hide'"),
        ("ipm:big", "not a finite number"),
        ("ipm:1:2", "is written ipm:TAU"),
        ("zero:1", "is written zero"),
        ("stale:0.5", "whole number"),
        ("adaptive:1", "whole number from 4"),
        ("ipm+alie", "only one of its parts"),
        ("missing.py:attack", "no such file"),
        ("missing.py", "FILE.py:NAME"),
    ],
)
def test_a_bad_attack_gets_a_message(spec, message):
    with pytest.raises(InputError, match=message):
        make_attack(spec)


def test_a_users_attack_colludes_and_is_told_of_a_wrong_shape(tmp_path):
    path = tmp_path / "c++" / "lies.py"
    path.parent.mkdir()
    path.write_text("good = lambda v: v.own + v.round\nbad = lambda v: v.honest\nnone = print\n")
    attack = make_attack(f"label-flip+{path}:good+fake-violation:1")
    assert (attack.colludes, bool(attack.poison), attack.value_shift) == (True, True, 1)
    np.testing.assert_array_equal(attack.gradients(make_view(HONEST, OWN, number=4)), OWN + 4)
    with pytest.raises(InputError, match=r"3 × 2000 numbers.*shape \(6, 2000\)"):
        send(f"{path}:bad")
    with pytest.raises(InputError, match="returned None"):
        send(f"{path}:none")


def test_an_attack_of_your_own_takes_settings_and_a_defense_the_weights(tmp_path):
    (tmp_path / "mine.py").write_text(
        "seen = []\n"
        "def lie(view, size=1.0):\n"
        "    return 0 * view.own + size\n"
        "class Watch:\n"
        "    def __init__(self, setting): pass\n"
        "    def aggregate(self, round):\n"
        "        seen.append((round.gradients[-1, 0], round.site_weights.tolist()))\n"
        "        return round.gradients[0]\n"
    )
    mine, job = tmp_path / "mine.py", {"workers": 3, "byzantine": 1, "rounds": 1}
    weighting = "worker-0=1,worker-1=2,worker-2=4"
    byzmd.simulate(**job, attack=f"{mine}:lie:size=7", defense=f"{mine}:Watch", weighting=weighting)
    assert specs.load(f"{mine}:seen") == [(7, [1, 2, 4])]
    with pytest.raises(InputError, match="did you mean 'size'"):
        make_attack(f"{mine}:lie:sise=7")
