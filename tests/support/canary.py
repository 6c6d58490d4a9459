"""An empirical audit: a master that plants a row, picks the weights, and asks as long as it can."""

import contextlib
import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

from byzmd.common import wire
from byzmd.common.brief import Brief, ProblemSettings
from byzmd.common.errors import SiteDeclines
from byzmd.common.privacy.settings import Privacy
from byzmd.common.problems import Source
from byzmd.common.queries.columns import ColumnKinds
from byzmd.common.queries.gradient import Gradient
from byzmd.common.queries.summaries import Summaries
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
    site = Site(Audit("site"), Policy(epsilon=epsilon, delta=DELTA, least_batch=1))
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
    return audit(lambda canary: observe(canary, epsilon, rate, SCHEDULES[schedule]), trials)


def audit(observed, trials):
    """A lower bound on ε, from the master's errors in telling the two tables apart.

    The errors' Clopper-Pearson bounds give a Gaussian trade-off curve, and that an ε at DELTA
    (Nasr and others, 2023). The threshold is chosen on other trials than those that are counted.
    """
    without, within = (
        np.array([observed(canary) for _ in range(trials)]) for canary in (False, True)
    )
    spare = trials // 10
    sign = 1 if within[:spare].mean() >= without[:spare].mean() else -1
    without, within = sign * without, sign * within
    threshold = (without[:spare].mean() + within[:spare].mean()) / 2
    errors = np.array([np.sum(without[spare:] > threshold), np.sum(within[spare:] <= threshold)])
    rates = stats.beta.ppf(CONFIDENCE, errors + 1, trials - spare - errors)
    mu = -stats.norm.ppf(rates).sum()

    def excess(e):
        return (
            stats.norm.cdf(mu / 2 - e / mu) - np.exp(e) * stats.norm.cdf(-mu / 2 - e / mu) - DELTA
        )

    return optimize.brentq(excess, 0, 200) if mu > 0 and excess(0) > 0 else 0.0


def _joined(epsilon, source, name="logistic", schema=SCHEMA, rounds=1, run=1, data=None):
    settings = ProblemSettings(name, 10**6, target="y" if name else "")
    brief = Brief(settings, schema, 1, rounds, "euclidean", 1, run=f"{run:016}")
    gate = Gate(Site(Audit(), Policy(epsilon=epsilon, delta=DELTA), data=data), Workload(source))
    setup = wire.encode_setup(brief, 0, seed=7)
    (gate.take_job if name and not schema else gate.set_up)(setup)
    return gate


def _table(folder, text):
    (path := Path(folder, "t.csv")).write_text(text)
    return Source(data=path)


def decimal_mark(has_canary, epsilon, folder):
    """One `3,25` must not make thousands of the other rows' `3.250`."""
    source = _table(folder, "x\ty\n" + "0.250\t0\n" * 99 + "3,25\t0" * has_canary + "\n1\t1\n")
    return _joined(epsilon, source).answer(Gradient(1, np.zeros(2)))[1][0]


def only_value(has_canary, epsilon, folder):
    """A column's kind must not show that one row has a value."""
    source = _table(folder, "x,y\n" + ",0\n,1\n" * 500 + "7" * has_canary + ",1\n")
    return float("number" in _joined(epsilon, source, schema=None).answer(ColumnKinds())[0].facts)


def blank_row(has_canary, epsilon, folder):
    """A row and a blank line count alike."""
    source = _table(folder, "x,y\n" + "1,0\n" * 50 + "1,1" * has_canary + "\n1,1\n")
    report = _joined(epsilon, source, schema=None).answer(Summaries(texts=("y",)))[0]
    return json.loads(report.facts)["rows"]


class Raising:
    """Its canary raises at the weights that the master picks, as with PyTorch's BCELoss."""

    rows = ROWS

    def __init__(self, shard):
        self.has_canary = shard.data.name == "True"

    def initial_weights(self):
        return np.zeros(1)

    def gradient(self, weights, rng):
        raise NotImplementedError

    def row_gradients(self, weights, rows):
        if self.has_canary and weights[0] and 3 in rows:
            raise RuntimeError("all elements of input should be between 0 and 1")
        return np.zeros((len(rows), 1))


def raising_row(has_canary, epsilon, folder):
    gate = _joined(epsilon, Source("support.canary:Raising", Path(str(has_canary))), "", None)
    try:
        with warnings.catch_warnings(action="ignore"):
            return gate.answer(Gradient(1, np.ones(1)))[1][0]
    except RuntimeError:
        return 1e6


def copied_table(has_canary, epsilon, folder):
    """The master trains on copy after copy of one table, each in a folder of its own."""
    text, total = "x,y\n" + "0,0\n" * ROWS + "1000,0" * has_canary + "\n", 0.0
    with tempfile.TemporaryDirectory(dir=folder) as home, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", home)
        with contextlib.suppress(SiteDeclines):
            for run in range(9):
                source = _table(tempfile.mkdtemp(dir=home), text)
                gate = _joined(epsilon, source, run=run, data=source.data)
                total += gate.answer(Gradient(1, np.array([1.0, -50.0])))[1][0]
    return total


SIDE_DOORS = decimal_mark, only_value, blank_row, raising_row, copied_table
"""Ways in which one row might show that are no gradient's own."""


def halve_the_noise(patch):
    from byzmd.common.privacy import randomness

    whole = randomness.gaussian
    patch.setattr(randomness, "gaussian", lambda uniform, count: whole(uniform, count) / 2)


def seed_the_noise(patch):
    from byzmd.worker.compute import trainer, workload

    patch.setattr(workload, "Trainer", lambda *given: trainer.Trainer(*given[:3], True))
