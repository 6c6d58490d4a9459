"""The adaptive deadline, on a made-up clock."""

import math

import numpy as np
import pytest

from byzmd._proto import byzmd_pb2 as pb
from byzmd.master.core.reports import Reports
from byzmd.master.protocol import exchange as exchange_module
from byzmd.master.protocol.deadline import CAP, FLOOR, Patience
from byzmd.master.protocol.exchange import Exchange


@pytest.fixture
def play(monkeypatch):
    """Rounds among workers whose reply times are `times(round)`: their length, and who counted."""
    now = [0.0]
    monkeypatch.setattr(exchange_module.Exchange, "elapsed", property(lambda self: now[0]))

    def rounds(times, count, quorum=None, fixed=None):
        n, patience, lengths, counted = len(times(0)), Patience(fixed), [], []
        owed = {}  # For each busy seat: when it will reply, how long it took, and to what.
        for number in range(count):
            reports, nobody = Reports(n, 1, np.float32), np.zeros(n, bool)
            exchange = Exchange(
                pb.Round(), reports.rows[0], reports, patience, nobody, lambda: None
            )
            exchange.need(quorum or n // 2 + 1, n)
            now[0] = 0.0
            while True:
                for seat, time in enumerate(times(number)):
                    if seat not in owed and not reports.present[seat]:
                        owed[seat] = (now[0] + time, time, exchange)
                        exchange.asked(seat)
                if exchange.complete:
                    break
                now[0] = min(now[0] + max(0.005, now[0] / 50), *(due for due, *_ in owed.values()))
                for seat in [seat for seat, (due, *_) in owed.items() if due <= now[0]]:
                    _, took, asked_by = owed.pop(seat)
                    if asked_by is exchange:
                        reports.present[seat] = True
                        exchange.replied(seat)
                    patience.replied(seat, took)
            exchange.close(n)
            owed = {seat: (due - now[0], *rest) for seat, (due, *rest) in owed.items()}
            lengths.append(now[0])
            counted.append(reports.present)
        return np.array(lengths), np.array(counted)

    return rounds


def test_workers_of_unlike_speed_all_count(play):
    _, counted = play(lambda t: [1, 1, 2, 3, 7], 50)
    assert counted.all()


@pytest.mark.parametrize("quorum", [None, 3])
def test_attackers_who_answer_at_once_do_not_close_the_round(play, quorum):
    _, counted = play(lambda t: [0.001] * 4 + [5, 5, 6, 6, 7, 8], 30, quorum)
    assert counted[:, 4:].all()


def test_a_silent_worker_costs_one_wait(play):
    lengths, _ = play(lambda t: [0.01] * 9 + [math.inf], 20)
    assert lengths[0] < 1.1 and lengths[1:].max() < 0.011


def test_a_hiccup_is_waited_for(play):
    _, counted = play(lambda t: [0.003] * 4 + [0.8 if t == 7 else 0.003], 20)
    assert counted.all()


def test_a_worker_that_was_frozen_counts_again_at_once(play):
    _, counted = play(lambda t: [0.01] * 4 + [3 if t == 5 else 0.01], 300)
    assert not counted[5:150, 4].any() and counted[220:, 4].all()


@pytest.mark.parametrize("slow", [1, 4])
def test_slow_workers_get_in_now_and_then_and_at_most_halve_the_rate(play, slow):
    lengths, counted = play(lambda t: [0.01] * (10 - slow) + [0.2, 0.25, 0.3, 0.35][:slow], 1200)
    assert lengths[100:].mean() < 2 * 0.01
    assert counted[100:].sum(axis=0).min() >= 3


def test_a_quorum_below_the_majority_goes_on_without_the_frozen_majority(play):
    lengths, counted = play(lambda t: [0.01] * 2 + [0.01 if t < 3 else math.inf] * 3, 10, quorum=2)
    assert lengths.max() < 2 and counted[:, :2].all()


def test_a_fixed_deadline_is_waited_out_but_not_passed(play):
    lengths, counted = play(lambda t: [0.01] * 3 + [2, 9], 3, fixed=5)
    assert counted[:, 3].all() and not counted[:, 4].any()
    assert lengths[0] == pytest.approx(5, rel=0.03)


def test_the_wait_lies_between_the_floor_and_the_cap():
    assert Patience().soft(1e-4) == FLOOR
    assert Patience().soft(1000) == 1000 + CAP
