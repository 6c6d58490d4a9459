"""An empirical audit: a master that plants a row, picks the weights, and asks as long as it can."""

import numpy as np
from scipy import optimize, stats

from byzmd.common import wire
from byzmd.common.brief import Brief, ProblemSettings
from byzmd.common.errors import SiteDeclines
from byzmd.common.privacy.settings import Privacy
from byzmd.common.problems import Source
from byzmd.common.queries.gradient import Gradient
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Column, Schema
from byzmd.worker.compute.workload import Workload
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.gate import Gate
from byzmd.worker.site.policy import Policy
from byzmd.worker.site.site import Site

ROWS, ROUNDS, DELTA = 20, 4, 1e-5
SCHEMA = Schema("logistic", (Column("x"),), Column("y", ("0", "1"))).to_json()
CONFIDENCE = 0.999


def observe(has_canary, epsilon, rate, schedule):
    """The sum of all that a real worker's gate says about the canary's column.

    The master asks for an ε of 1,000 and keeps its seed. Only the site's ceiling is `epsilon`.
    """
    rows = Rows.blank(ROWS, 2, 0, 0)
    rows.records["numbers"][:, 1] = 1
    rows.records["numbers"][0] = [1e3 * has_canary, has_canary]
    settings = ProblemSettings("logistic", round(rate * ROWS), target="y")
    brief = Brief(settings, SCHEMA, 1, ROUNDS, "euclidean", 1, privacy=Privacy(1000))
    site = Site(Audit("site"), Policy(epsilon=epsilon, delta=DELTA))
    gate, total = Gate(site, Workload(Source(train=rows, held=rows[:0]))), 0.0
    gate.set_up(wire.encode_setup(brief, 0, seed=7))
    try:
        for turn in range(20 * ROUNDS):
            # These weights get the canary wrong, and every other row right.
            order = Gradient(schedule(turn), np.array([1.0, -50.0 - turn]))
            total += gate.answer(order)[1][0]
    except SiteDeclines:
        pass
    return total


SCHEDULES = {
    "each round, then again": lambda turn: turn % ROUNDS + 1,
    "the last round, for ever": lambda turn: ROUNDS,
    "each round twice": lambda turn: turn // 2 % ROUNDS + 1,
}


def audited_epsilon(epsilon, trials, rate=1.0, schedule="each round, then again"):
    """A lower bound on ε, from the master's errors in telling the two tables apart.

    The errors' Clopper-Pearson bounds give a Gaussian trade-off curve, and that an ε at DELTA
    (Nasr and others, 2023). The threshold is chosen on other trials than those that are counted.
    """
    without, within = (
        np.array([observe(canary, epsilon, rate, SCHEDULES[schedule]) for _ in range(trials)])
        for canary in (False, True)
    )
    spare = trials // 10
    threshold = (without[:spare].mean() + within[:spare].mean()) / 2
    errors = np.array([np.sum(without[spare:] > threshold), np.sum(within[spare:] <= threshold)])
    rates = stats.beta.ppf(CONFIDENCE, errors + 1, trials - spare - errors)
    mu = -stats.norm.ppf(rates).sum()

    def excess(e):
        return (
            stats.norm.cdf(mu / 2 - e / mu) - np.exp(e) * stats.norm.cdf(-mu / 2 - e / mu) - DELTA
        )

    return optimize.brentq(excess, 0, 200) if mu > 0 and excess(0) > 0 else 0.0


def halve_the_noise(patch):
    from byzmd.common.privacy import gradient

    whole = gradient.gaussian
    patch.setattr(gradient, "gaussian", lambda uniform, count: whole(uniform, count) / 2)


def seed_the_noise(patch):
    from byzmd.worker.compute import trainer, workload

    patch.setattr(workload, "Trainer", lambda *given: trainer.Trainer(*given[:3], True))
