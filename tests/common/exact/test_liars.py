"""What a lying site can do to an exact fit."""

import numpy as np
import pandas as pd
import pytest
from support.exact import distance, fit, pooled, schema_of, trial

from byzmd.common.exact.sums import Sums

DRUG = 4
"""The treatment's place among the weights."""


def honest(problem, count=4, seed=0):
    rng = np.random.default_rng(seed)
    return {f"s{k}": trial(rng, 400, problem) for k in range(count)}


def forging(change, first=1):
    """Every site named liar… sends `change(sums, weights)` for both of its sums."""

    def lie(number, weights, reports):
        for name, report in reports.items():
            if name.startswith("liar") and number >= first:
                moved = weights + np.append(np.zeros(weights.size - 1), report.shift)
                sums, shifted = change(report.sums, weights), change(report.shifted, moved)
                reports[name] = report._replace(sums=sums, shifted=shifted)

    return lie


def pulling(aim, information):
    """Sums that hold together: those of more information, which puts the drug's weight at `aim`."""

    def change(sums, weights):
        gap, line = weights[DRUG] - aim, np.eye(weights.size)[DRUG]
        more = (
            information * gap**2 / 2,
            information * gap * line,
            information * np.outer(line, line),
        )
        return sums.plus(Sums(*more))

    return forging(change)


def harm(fitted, sites, problem):
    """The drug's move from the honest sites' fit, in standard errors of five such sites."""
    reference, row = pooled(pd.concat(sites.values()), problem), fitted.table["drug"]
    if row["p"] < 0.05 <= reference.pvalues["drug"]:
        assert any(name.startswith("liar") for name in row["rests_on"])
    assert fitted.estimate.converged and fitted.rounds <= 25
    return abs(row["estimate"] - reference.params["drug"]) / (reference.bse["drug"] * 0.8**0.5)


FORGERIES = {
    "flipped": lambda s, w: s._replace(gradient=-s.gradient),
    "zero": lambda s, w: s._replace(gradient=0 * s.gradient),
    "huge": lambda s, w: s._replace(gradient=np.full(w.size, 1e38)),
    "tilted": lambda s, w: s._replace(gradient=s.gradient + 30 * np.eye(w.size)[DRUG]),
    "stiff": lambda s, w: s._replace(hessian=50 * s.hessian),
    "concave": lambda s, w: s._replace(hessian=s.hessian - 1e4 * np.diag(np.eye(w.size)[DRUG])),
    "lossless": lambda s, w: s._replace(loss=0 * s.loss),
    "larger": lambda s, w: Sums(*(5 * part for part in s)),
}


@pytest.mark.parametrize("first", [1, 2])
@pytest.mark.parametrize("problem", ["linear", "logistic"])
@pytest.mark.parametrize("forgery", FORGERIES)
def test_sums_that_no_table_gives_exclude_their_site(forgery, problem, first):
    sites, liar = honest(problem), trial(np.random.default_rng(7), 400, problem)
    fitted = fit(sites | {"liar": liar}, problem, lie=forging(FORGERIES[forgery], first))
    assert list(fitted.newton.jury.excluded) == ["liar"]
    assert max(distance(fitted.table, pooled(pd.concat(sites.values()), problem))) < 0.005


@pytest.mark.parametrize("problem", ["linear", "logistic"])
def test_false_rows_move_a_treatment_by_at_most_two_and_a_half_standard_errors(problem):
    sites, rng = honest(problem), np.random.default_rng(3)
    liars = [trial(rng, 400, problem, effect) for effect in np.geomspace(0.2, 8, 14)]
    liars += [one.assign(drug=10 * one.drug - 4.5) for one in liars]
    schema = schema_of(pd.concat(sites.values()), problem)  # A liar cannot set the agreed scales.
    fits = (fit(sites | {"liar": one}, problem, schema=schema) for one in liars)
    harms = [harm(fitted, sites, problem) for fitted in fits]
    assert 1.5 < max(harms) <= 2.5 and harms[13] < 0.01


@pytest.mark.parametrize("information", [1e3, 1e6, 1e20])
def test_a_false_hessian_gains_a_liar_no_room(information):
    sites, liar = honest("linear"), trial(np.random.default_rng(7), 400, "linear")
    for aim in (0.005, 0.01, 0.02, 0.03, 0.04, 0.06, 0.1, 3):
        fitted = fit(sites | {"liar": liar}, "linear", lie=pulling(aim, information))
        assert harm(fitted, sites, "linear") <= 2.5


def test_two_certain_liars_of_five_do_not_bear_each_other_out():
    sites = honest("linear", 3)
    liars = {f"liar{k}": frame for k, frame in enumerate(honest("linear", 2, 5).values())}
    fitted = fit(sites | liars, "linear", lie=pulling(0.5, 1e7))
    assert fitted.shares == dict.fromkeys(sites, 1) | dict.fromkeys(liars, 0)


def test_a_site_whose_patients_were_all_treated_and_all_recovered_gets_its_own_intercept():
    sites = honest("logistic")
    liar = trial(np.random.default_rng(7), 400).assign(drug=1, y=1)
    fitted = fit(sites | {"liar": liar})
    assert fitted.estimate.at.apart.tolist() == [True, False, False, False, False]
    assert harm(fitted, sites, "logistic") < 0.2


@pytest.mark.parametrize("problem", ["linear", "logistic"])
def test_a_lie_through_the_intercept_moves_a_randomized_treatment_no_farther(problem):
    sites, rng = honest(problem), np.random.default_rng(3)
    liars = (trial(rng, 400, problem, size, treated=0.97) for size in np.geomspace(0.1, 2, 8))
    assert max(harm(fit(sites | {"liar": one}, problem), sites, problem) for one in liars) <= 2.5


def test_a_liar_that_refuses_every_step_cannot_stop_the_fit():
    def refuse(number, weights, reports):
        reports["liar"] = None if number > 2 else reports["liar"]

    sites = honest("logistic")
    fitted = fit(sites | {"liar": sites["s0"]}, lie=refuse)
    assert harm(fitted, sites, "logistic") < 0.01


def test_a_liar_gets_no_share_back_when_too_few_sites_are_left_to_judge_it():
    def leave(number, weights, reports):
        if number > 3:
            del reports["s1"]

    sites = honest("logistic", 3)
    sites["s2"]["y"] = 1 - sites["s2"].y
    assert fit(sites, lie=leave).shares == {"s0": 1, "s2": 0}


def test_a_liar_keeps_its_own_intercept_when_too_few_sites_are_left_to_judge_it():
    sites = honest("logistic", 3)
    sites["s2"] = sites["s2"].assign(drug=1, y=1)
    fitted = fit(sites, lie=lambda number, _, reports: number > 3 and reports.pop("s1"))
    assert abs(fitted.table["drug"]["estimate"]) < 0.6


def test_one_wild_cell_of_a_liar_does_not_make_a_treatment_look_separated():
    sites, liar = honest("logistic"), trial(np.random.default_rng(7), 400)
    schema = schema_of(pd.concat(sites.values()), "logistic")
    liar.loc[0, ["drug", "y"]] = 3000, 1
    assert harm(fit(sites | {"liar": liar}, schema=schema), sites, "logistic") <= 2.5


@pytest.mark.parametrize("codes", [(0, 1), (-1, 1)])
def test_confident_scores_give_a_liar_no_more_room_on_a_treatment(codes):
    def rows(effect, treated):
        frame = trial(rng, 1000, treated=treated)
        score = 6 * frame.x0 + effect * frame.drug + rng.logistic(size=1000)
        return frame.assign(y=1 * (score > 0), drug=np.take(codes, frame.drug))

    rng = np.random.default_rng(0)
    sites = {f"s{k}": rows(0, rate) for k, rate in enumerate((0.2, 0.25, 0.75, 0.8))}
    for effect in np.geomspace(0.5, 8, 8):
        assert harm(fit(sites | {"liar": rows(effect, 0.5)}), sites, "logistic") <= 2.5


def test_a_site_that_the_operator_vouches_for_keeps_its_share():
    sites = honest("logistic")
    sites["s0"]["y"] = 1 - sites["s0"].y
    assert fit(sites).shares["s0"] == 0 and fit(sites, vouched=["s0"]).shares["s0"] == 1


def test_forty_reversed_sites_of_a_hundred_lose_their_shares():
    sites = honest("linear", 100)
    sites = {k: s.assign(y=-s.y) if int(k[1:]) < 40 else s for k, s in sites.items()}
    assert fit(sites, "linear").shares == {k: int(k[1:]) >= 40 for k in sites}
