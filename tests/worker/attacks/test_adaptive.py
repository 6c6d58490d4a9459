"""The white-box attack, in whole runs."""

import pytest

import byzmd
from byzmd.common.defenses.baselines import Krum, Median

JOB = {"dim": 30, "rounds": 120, "step": 0.5, "workers": 10, "byzantine": 3, "seed": 0}

THRESHOLD = """
import numpy as np
from byzmd.common.defenses.base import Verdict

class Threshold:
    '''Excludes for good an attacker whose sum strays 30 from the median's. It has no `state`.'''

    def __init__(self, setting):
        self.sums, self.out = 0, False

    def aggregate(self, round):
        self.sums = self.sums + round.gradients
        ratio = np.linalg.norm(self.sums - np.median(self.sums, axis=0), axis=1) / 30
        ratio[:7] = 0
        self.out = self.out | (ratio > 1)
        return Verdict(round.gradients[~self.out].mean(axis=0), self.out, evidence={"sum": ratio})
"""


def risk(**settings):
    return byzmd.simulate(**JOB | settings)["metrics"]["excess_risk"]


@pytest.mark.parametrize("defense", ["median", "multi-krum", "centered-clipping"])
def test_it_does_more_harm_than_the_fixed_attacks(defense):
    fixed = [risk(defense=defense, attack=attack) for attack in ("ipm:0.5", "ipm:2", "alie")]
    assert risk(defense=defense, attack="adaptive") > max(fixed)


def test_it_is_not_excluded_where_a_fixed_attack_is_caught():
    job = JOB | {"defense": "auto", "rounds": 200}
    blunt, sly = (byzmd.simulate(**job, attack=attack) for attack in ("ipm:10", "adaptive"))
    assert (blunt["excluded"], sly["excluded"]) == (blunt["byzantine"], [])


def test_it_learns_a_users_defense_that_keeps_its_memory_to_itself(tmp_path):
    (tmp_path / "threshold.py").write_text(THRESHOLD)
    job = JOB | {"defense": f"{tmp_path}/threshold.py:Threshold"}
    blunt, sly = (byzmd.simulate(**job, attack=attack) for attack in ("ipm:10", "adaptive"))
    assert (blunt["excluded"], sly["excluded"]) == (blunt["byzantine"], [])


@pytest.mark.parametrize(("defense", "rule"), [("median", Median), ("krum", Krum)])
def test_its_budget_is_the_same_against_every_defense(defense, rule, monkeypatch):
    calls, combine = [], rule.combine
    monkeypatch.setattr(rule, "combine", lambda *given: calls.append(1) or combine(*given))
    risk(defense=defense, attack="adaptive:9", rounds=10)
    assert len(calls) == 10 * (9 + 1)
