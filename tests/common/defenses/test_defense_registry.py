"""Naming a defense, its settings and its tolerance, and loading a user's own."""

import numpy as np
import pytest
from support.by_hand import make_round

import byzmd
from byzmd.common.defenses import check_defense, check_tolerance, make_defense, tolerance
from byzmd.common.defenses.base import Setting
from byzmd.common.errors import InputError, ToleranceError

OWN = """
from byzmd.common.defenses.base import Verdict

class Scaled:
    def __init__(self, setting, factor=1.0, label="a", flip=False):
        self.factor = -factor if flip else factor
        self.label = label
    def aggregate(self, round):
        return list(self.factor * round.gradients[len(self.label)])

class Counting:
    def __init__(self, setting):
        self.state = {"calls": 0}
    def most_tolerated(self, workers):
        return 1
    def aggregate(self, round):
        self.state["calls"] += 1
        return Verdict(round.gradients[0] * self.state["calls"], excluded=[0, 0, 1])

class Whole:
    def __init__(self, setting): pass
    def aggregate(self, round): return round.gradients

class Needy:
    def __init__(self, setting, size): pass

def rule(rows): return rows
value = 3
"""


@pytest.fixture
def own(tmp_path):
    path = tmp_path / "Rules.py"
    path.write_text(OWN)
    return path


@pytest.mark.parametrize(
    "spec",
    ["krum:momentum=0.5:pre=nnm", "krum:momentum=.5,pre=nnm", " KRUM: Momentum = 5e-1 :PRE=NNM"],
)
def test_settings_are_read_however_they_are_typed(spec):
    defense = make_defense(spec, Setting(2))
    assert (check_defense(spec), defense.momentum, defense.pre) == ("krum", 0.5, "nnm")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("trimed-mean", "did you mean 'trimmed-mean'"),
        ("krum:moment=0.9", "did you mean 'momentum'"),
        ("krum:0.9", "is written key=value"),
        ("krum:momentum=high", "should be a number"),
        ("krum:momentum=nan", "not a finite number"),
        ("auto:review=0", "at least 1"),
        ("krum:momentum=1", "below 1"),
        ("krum:momentum=0:momentum=0", "set twice"),
        ("krum:pre=buckets", "did you mean 'bucketing'"),
        ("krum:bucket=1.5", "whole number"),
        ("krum:bucket=0", "at least 1"),
        ("geometric-median:iterations=0", "at least 1"),
        ("centered-clipping:radius=-1", "at least 0"),
        ("missing.py:Rule", "no such file"),
        ("{own}", "lacks the name"),
        ("{own}:Scald", "did you mean 'Scaled'"),
        ("{own}:Scaled:flip=2", "true or false"),
        ("{own}:Needy", "'size'"),
        ("{own}:value", "should be a class"),
    ],
)
def test_a_bad_defense_is_caught_before_it_is_made(spec, message, own):
    with pytest.raises(InputError, match=message):
        check_defense(spec.format(own=own))


def test_the_oracle_is_for_the_simulator_alone():
    assert check_defense("oracle") == "oracle"
    with pytest.raises(InputError, match="simulate"):
        byzmd.Aggregator("oracle")


@pytest.mark.parametrize(
    ("spec", "most"),
    [("median", 9), ("trimmed-mean", 9), ("krum", 8), ("bulyan", 4), ("median:pre=bucketing", 4)],
)
def test_a_rule_refuses_more_attackers_than_it_withstands(spec, most):
    defense = make_defense(spec, Setting(2))
    assert [tolerance(defense, 20, wanted) for wanted in (None, 2, 15)] == [most, 2, most]
    check_tolerance(defense, 20, most)
    with pytest.raises(ToleranceError, match=f"at most {most} of 20"):
        check_tolerance(defense, 20, most + 1)


def test_a_users_defense_takes_settings_and_may_return_plain_numbers(own):
    defense = make_defense(f"{own}:Scaled:factor=2:label=12:flip=True", Setting(3))
    defense.state = defense.state
    verdict = defense.aggregate(make_round(np.eye(3, dtype=np.float32), 1))
    assert verdict.gradient.tolist() == [0, 0, -2]
    assert verdict.gradient.dtype == np.float32


def test_a_users_state_verdict_and_tolerance_come_through(own):
    defense = make_defense(f"{own}:Counting", Setting(3))
    defense.state = {"calls": 4}
    verdict = defense.aggregate(make_round(np.eye(3), 1))
    assert (verdict.gradient[0], defense.state) == (5, {"calls": 5})
    assert np.arange(3)[verdict.excluded].tolist() == [2]
    assert tolerance(defense, 20, None) == 1


@pytest.mark.parametrize(
    ("name", "message"), [("Whole", r"3 numbers, not shape \(3, 3\)"), ("rule", "aggregate")]
)
def test_a_users_defense_that_breaks_the_protocol_is_told_how(own, name, message):
    with pytest.raises(InputError, match=message):
        make_defense(f"{own}:{name}", Setting(3)).aggregate(make_round(np.eye(3), 1))
