"""How long a round waits for whom, on a made-up clock."""

import contextlib
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.rig import Rig, play

from byzmd.master.protocol.deadline import CAP, HICCUP, LONGEST, Deadline, Waits
from byzmd.master.protocol.outputs import Ending


def test_a_far_site_is_never_late_and_the_log_says_what_it_costs():
    jitter = np.random.default_rng(0).uniform(0.7, 1.5, (300, 5))
    _, counted, rig = play(lambda t: [0.01, 0.01, 0.01, 0.01, 0.1] * jitter[t], 300)
    assert counted.all()
    assert 1 <= len(rig.said("slower")) <= 2 and "w4 is slow" in rig.said("slower")[0]
    assert "so far. A round waits up to 10 s" in rig.said("slower")[0]


def test_workers_of_like_speed_are_not_called_slower():
    assert not play(lambda t: [1, 1, 2, 2, 3], 20)[2].said("slower")


@pytest.mark.parametrize("times", [[1, 1, 2, 3, 7], [0.01, 0.01, 0.01, 9], [100, 100, 900]])
def test_a_steadily_slower_worker_is_waited_for_up_to_the_cap(times):
    assert play(lambda t: times, 10)[1].all() == (max(times) < min(times) + LONGEST)


def test_one_beyond_the_cap_costs_one_wait_and_is_warned_of():
    lengths, counted, rig = play(lambda t: [0.1] * 4 + [CAP + 2], 400)
    assert lengths[0] == pytest.approx(CAP, rel=0.03) and lengths[1:].max() < 0.11
    assert not counted[:, 4].any() and "more than the 10 s" in rig.said("slow")[0]


def test_the_master_says_when_lateness_and_the_lack_of_margin_have_passed():
    def times(number):
        return [0.1, 0.1, 0.4 if number < 60 else 0.1]

    still, passed = (play(times, rounds, deadline=0.3)[2] for rounds in (70, 100))
    assert still.said("slow") and "eaten the margin" in still.said("margin")[0]
    assert not still.said("punctual") and not still.said("margin_back")
    assert passed.said("punctual") == ["w2 is no longer late"]
    assert len(passed.said("margin_back")) == 1


@pytest.mark.parametrize("quorum", [None, 3])
def test_attackers_who_answer_at_once_do_not_close_the_round(quorum):
    _, counted, _ = play(lambda t: [0.001] * 4 + [20, 20, 24, 24, 28, 30], 10, quorum=quorum)
    assert counted.all()


@pytest.mark.parametrize("deadline", [None, 3])
def test_a_quorum_of_attackers_and_the_first_honest_worker_does_not_close_it(deadline):
    assert play(lambda t: [0.001, 0.001, 5, 5.5, 6], 5, deadline=deadline)[1].all()


def reconnect(rig):
    """The last worker sheds what it owes, as often as the master lets it."""
    name = f"w{rig.job.workers - 1}"
    if (owed := rig.sessions[name].owes) and not owed.open:
        with contextlib.suppress(Ending):
            rig.join(name)


@pytest.mark.parametrize("meddle", [None, reconnect])
@pytest.mark.parametrize("deadline", [None, 3])
def test_a_worker_that_falls_silent_costs_one_wait(deadline, meddle):
    def times(t):
        return [0.01] * 4 + [0.01 if t < 5 else math.inf]

    lengths, _, _ = play(times, 200, deadline=deadline, meddle=meddle)
    assert lengths[5] == pytest.approx(deadline or HICCUP, rel=0.03)
    assert np.delete(lengths, 5).max() < 0.011


@pytest.mark.parametrize("seconds", [0.015, 0.3, 2.9, math.inf])
@pytest.mark.parametrize("deadline", [None, 3])
def test_the_excluded_hold_up_little_and_are_still_heard(deadline, seconds):
    lengths, counted, _ = play(
        lambda t: [0.1 / 9] * 3 + [seconds] * 2, 1500, [3, 4], deadline=deadline
    )
    assert lengths.max() < 0.03 + HICCUP and lengths[100:].mean() < 2.1 * 0.1 / 9
    assert counted[100:, 3:].any(axis=0).all() == (seconds < 1)


def test_a_hiccup_is_waited_for():
    assert play(lambda t: [0.003] * 4 + [0.8 if t % 7 == 6 else 0.003], 30)[1].all()


def test_a_worker_that_was_frozen_counts_again_at_once():
    _, counted, _ = play(lambda t: [0.01] * 4 + [3 if t == 5 else 0.01], 300)
    assert not counted[5:200, 4].any() and counted[210:, 4].all()


def test_a_quorum_below_the_majority_goes_on_without_the_frozen_majority():
    lengths, counted, _ = play(
        lambda t: [0.01] * 2 + [0.01 if t < 3 else math.inf] * 3, 10, quorum=2
    )
    assert lengths.max() < 2 and counted[:, :2].all()


def test_a_fixed_deadline_is_waited_out_but_not_passed():
    lengths, counted, _ = play(lambda t: [0.01] * 3 + [12, 19], 3, deadline=15)
    assert counted[:, 3].all() and not counted[:, 4].any()
    assert lengths[0] == pytest.approx(15, rel=0.03)


def test_one_hiccup_does_not_leave_a_worker_out_of_step_for_ever():
    _, counted, _ = play(lambda t: [2, 2, 2, 2, 5.5 if t == 3 else 2], 20, deadline=3)
    assert counted[7:].all()


def test_attackers_who_speed_up_do_not_push_slow_sites_beyond_the_cap():
    assert play(lambda t: [5, 60, 60, *[50 if t < 3 else 0.01] * 2], 12)[1].all()


def test_a_long_reply_buys_no_more_than_the_cap():
    lengths, _, _ = play(lambda t: [0.01] * 2 + [9 if t < 3 else math.inf], 5)
    assert lengths[3] == pytest.approx(CAP, rel=0.03)


def test_hanging_up_just_in_time_holds_two_rounds_and_no_more():
    def hang_up(rig):
        if (owed := rig.sessions["w2"].owes) and (not owed.open or rig.now > owed.started + 9):
            rig.do("disconnect", rig.sessions["w2"])
            rig.join("w2")

    lengths, _, _ = play(lambda t: [1, 1, math.inf], 10, meddle=hang_up)
    assert lengths[2:].max() < 1.1


def test_seats_that_come_after_the_quorum_cannot_prolong_a_round_in_turns():
    rig = Rig(5).start("abcde")
    rig.do("disconnect", rig.sessions["e"])
    rig.open()
    for name in "abc":
        rig.read(name)
        rig.answer(name, 1)
    rig.wait(CAP - 1)
    rig.join("e")
    rig.wait(1)
    assert rig.closed()


def test_a_late_report_is_not_written_into_the_next_round():
    rig = Rig(3).start("abc")
    for number in 1, 2:
        rig.open()
        for name in "ab":
            rig.read(name)
            rig.answer(name, number)
        rig.wait(CAP)
        assert rig.closed()
    rig.answer("c", 1, value=7)
    assert not rig.reports.rows[2].any()


def test_the_cap_grows_with_the_majoritys_time():
    caps = [Deadline(Waits()).cap(seconds) for seconds in (1e-4, 5, 1000)]
    assert caps == [CAP, 50, 1000 + LONGEST]


SECONDS = st.floats(-3, 1.3).map(lambda power: 10**power)


@settings(max_examples=60)
@given(
    st.lists(st.floats(0.001, CAP / 2), min_size=3, max_size=3),
    st.lists(st.lists(st.floats(0.5, 1.9), min_size=3, max_size=3), min_size=6, max_size=6),
    st.lists(st.lists(SECONDS | st.just(math.inf), min_size=2, max_size=2), min_size=6, max_size=6),
)
def test_no_timing_of_a_minority_makes_a_steady_worker_late(usual, jitter, attackers):
    lengths, counted, _ = play(lambda t: [*np.multiply(usual, jitter[t]), *attackers[t]], 6)
    assert counted[:, :3].all()
    assert lengths.max() < 1.03 * (2 * max(usual) + max(CAP, 20 * max(usual)))
