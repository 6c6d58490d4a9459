"""The exact fit of a table, round by round. `byzmd.common.exact` has the method."""

import math
from collections.abc import Mapping
from itertools import compress

import numpy as np

from byzmd.common import Array, DivergedError, InputError, Record, RunError, is_valid, listed
from byzmd.common.defenses.base import Verdict
from byzmd.common.exact import MOST_WEIGHTS
from byzmd.common.exact.coefficients import SEPARATED, coefficients
from byzmd.common.exact.floors import ROWS_PER_WEIGHT
from byzmd.common.exact.jury import REASONS, Jury, Pool
from byzmd.common.exact.newton import Estimate, Newton
from byzmd.common.exact.sums import Report
from byzmd.common.job import Job
from byzmd.common.job.conflicts import against_exact
from byzmd.common.privacy.settings import Floors
from byzmd.common.problems.supervised import Supervised
from byzmd.common.queries.held_out import LEFT_OUT, HeldOut, without
from byzmd.common.queries.sums import RowSums, Told, withheld_for
from byzmd.common.queries.survival import SHAPE, Survival
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Schema
from byzmd.common.weighting import capped
from byzmd.master.core import Core, Reports, Seating, Standing
from byzmd.master.record.events import EventLog
from byzmd.master.studies.base import Poll, Study

ROWS_FOR_A_WEIGHT = 5
"""With fewer, the loss's minimum predicts worse than stochastic training, which stops short."""
MOST_TOO_SMALL = 0.1
"""The part of all rows that the default does without, at sites too small to send sums."""
MOST_NUMBERS = 2 * 10**7
"""In the Hessians of one round. The master holds about ten times as many."""
RATIOS = {"logistic": "odds", "cox": "hazard"}
MOST_ROUNDS = 100
ABSENT_PAUSE = 3.0
"""Seconds before a finished fit asks again for a site that is away."""


def choose_fit(
    job: Job, schema: Schema, seating: Seating, is_sliced: bool, private: list[str]
) -> tuple[bool, str]:
    """Whether the fit is exact, and why."""
    dim, rows = schema.outputs * schema.width, seating.rows[seating.taken] / (1 - job.holdout)
    size = f"{dim:,} weights are too many (the limit is {MOST_WEIGHTS})" * (dim > MOST_WEIGHTS)
    if (bar := size or "--slices is given" * is_sliced) and job.fit == "exact":
        raise InputError(f"--fit exact is not possible: {bar}")
    if job.fit == "exact":
        return True, "cox has no other" if job.time else "--fit says so"
    if why := bar or against_exact(job, by_default=True):
        return False, why
    if private and job.data is None:
        return False, f"the sums have no privacy, which {listed(private)} requires"
    if job.fit == "stochastic":
        return False, "--fit or --batch-size says so"
    counted = capped(rows, (rows.size - 1) // 2)
    needed = max(ROWS_PER_WEIGHT * schema.width, Floors.least_batch)
    free = max(len(schema.classes) - 1, 1) * (schema.width - len(schema.texts))
    if counted.sum() < ROWS_FOR_A_WEIGHT * free or rows.size * dim**2 > MOST_NUMBERS:
        return False, f"{free:,} weights are too many for {rows.sum():,.0f} rows at these sites"
    # Rows that this process has dealt out have no floors.
    if job.data is None and counted[rows < needed].sum() > MOST_TOO_SMALL * counted.sum():
        small = np.count_nonzero(rows < needed)
        return False, f"{small} sites have fewer than the {needed} rows that their sums need"
    return True, f"{rows.sum():,.0f} rows suit {free:,} weights; it gives the pooled coefficients"


class ExactFit:
    """Takes the place of the core's own filter and step. A resumed fit starts from zero again."""

    def __init__(self, core: Core, schema: Schema, journal: EventLog) -> None:
        job, defends = core.job, core.job.defense_name == "auto"
        self._core, self._schema, self._journal = core, schema, journal
        self.reports = Reports(job.roster_size, RowSums.size(schema), np.float64)
        tolerance = core.tolerance if defends else lambda _: 0
        jury = Jury(schema, job.weighting, tolerance, job.trust, defends)
        self.newton = Newton(jury, job.ridge, min(job.rounds, MOST_ROUNDS))
        Survival(by=job.by or "").groups(schema)  # A wrong --by shows before the rounds.
        self._asking = self.newton.fit()
        self._weights = next(self._asking)
        core.begin_exact_fit()
        self._told: dict[str, Told] = {}
        self.estimate: Estimate | None = None
        self.pause = 0.0
        """Seconds to let pass before the next round."""

    def query(self) -> RowSums:
        return RowSums(self._core.done + 1, self._weights)

    def advance(self, seating: Seating) -> Verdict:
        """Judge the round's reports and move the core on."""
        reports, newton = self.reports, self.newton
        replies: dict[str, Report | None] = {}
        for seat, told in reports.facts.items():
            self._told[name := seating.names[seat]] = told
            if not told.needed:
                replies[name] = RowSums.report(self._schema, told, reports.rows[seat])
        too_small = {name for name, told in self._told.items() if told.needed}
        newton.expected = set(compress(seating.names, seating.taken)) - too_small
        try:
            with np.errstate(all="ignore"):
                self._weights = self._asking.send(replies)
        except StopIteration as end:
            self.estimate, self._weights = end.value, end.value.weights
            if self._schema.problem == "cox":
                self._weights = end.value.at.relative(self._weights)
        except np.linalg.LinAlgError:
            self._weights = np.full(self._weights.size, np.nan)
        except RunError as error:
            raise RunError("; ".join([str(error), *self._absences(seating)])) from None
        if not is_valid(self._weights):
            raise DivergedError("the sites' sums give no finite step; choose --defense auto")
        away = seating.taken & ~(reports.present | reports.invalid)[: seating.taken.size]
        self.pause = ABSENT_PAUSE * (newton.is_waiting and away.any())
        return self._verdict(seating)

    def training_loss(self) -> dict[str, float]:
        """At the round's weights, in the units of the `loss`."""
        if (pool := self.newton.pool) is None or self._schema.target is None:
            return {}
        loss = pool.factors @ pool.sums.loss / (pool.factors @ pool.rows)
        return {"training_loss": float(loss * self._schema.target.scale**2)}

    def _verdict(self, seating: Seating) -> Verdict:
        """Shares change while the weights do, so only the last round's are held against a site."""
        jury, pool, names = self.newton.jury, self.newton.pool, seating.names
        shares = pool.shares_by_name if pool else {}
        share = np.array([shares.get(name, np.nan) for name in names])
        evidence = {
            test: np.array([jury.evidence.get(name, {}).get(test, 0.0) for name in names])
            for test in REASONS
        }
        excluded, unusual = np.array([name in jury.excluded for name in names]), {}
        if self.estimate and pool:
            evidence["invalid"] = 1.0 * self.reports.invalid[: len(names)]
            excluded |= (share == 0) | ((evidence["invalid"] > 0) & jury.defends)
            for name in compress(pool.names, pool.apart & ~pool.apart.all()):
                unusual[names.index(name)] = REASONS["confounding"] + "; its intercept is its own"
            for seat in np.flatnonzero((share > 0) & (share < 1)).tolist():
                unusual[seat] = f"its slopes differ from the others', so its share is {share[seat]}"
        self._core.move_to(self._weights, excluded, is_last=self.estimate is not None)
        return Verdict(np.zeros(0), excluded, share < 1, evidence, REASONS, unusual=unusual)

    def result(self, seating: Seating, measured: Reports, standing: Standing) -> Study[Record]:
        """What an exact fit adds to the result. Its warnings go to the journal."""
        estimate, pool, schema = self.estimate, self.newton.pool, self._schema
        assert estimate and pool and schema.target
        table = coefficients(schema, estimate)
        for warning in (*self._absences(seating), *self._doubts(estimate, pool, table)):
            self._journal.warn("fit", warning)
        shares = {name: share for name, share in pool.shares_by_name.items() if share}
        return {
            "fit": "exact",
            "converged": estimate.converged,
            "coefficients": table,
            "ratio": RATIOS.get(schema.problem),
            "survival": (yield from self._curves(pool, standing)) if self._core.job.time else [],
            "reference_class": schema.target.reference or next(iter(schema.classes), None),
            "rows_fitted": int(pool.rows[pool.shares > 0].sum()),
            "shares": shares,
            "left_out": self._left_out(pool, measured, seating),
            "withheld": {
                name: told.rows - sum(told.counts)
                for name, told in self._told.items()
                if told.rows > sum(told.counts) and (name in shares or not told.counts)
            },
            "filled": {column.name: column.center for column in schema.numbers if column.scale},
        }

    def _curves(self, pool: Pool, standing: Standing) -> Study[list[Record]]:
        reports = Reports(self._core.job.roster_size, math.prod(SHAPE), np.float64)
        query = Survival(0, self._weights, self._core.job.by or "")
        names, seats = (yield Poll(query, reports, standing)).names, [*reports.facts]
        rows = dict(zip(pool.names, pool.shares * pool.caps * pool.rows, strict=True))
        most = np.array([rows.get(names[seat], 0) for seat in seats])
        curves = query.curves(self._schema, reports.rows[seats], most)
        if (lack := round(sum(rows.values()) - sum(x["at_risk"][0] for x in curves))) > len(curves):
            why = "a site withholds a group with a few events, and a few censored rows (least_rows)"
            self._journal.warn("fit", f"the survival curves lack {lack:,} rows: {why}")
        return curves

    def _absences(self, seating: Seating) -> list[str]:
        """Whose rows are not in the fit, apart from the excluded."""
        pool, lines = self.newton.pool, []
        known = {column.name for column in (*self._schema.columns, self._schema.target) if column}
        for name in dict.fromkeys([*compress(seating.names, seating.taken), *self._told]):
            told, out = self._told.get(name, Told(0)), f"{name} is not in the fit"
            if name in self.newton.jury.excluded:
                continue
            if told.needed:
                lines.append(f"{out}: its floors ask for {told.needed:,} rows that it can sum")
            elif name in self.newton.steep:
                lines.append(f"{out}: the weights single out fewer of its rows than its least_rows")
            elif pool is None or name not in pool.names:
                lines.append(f"{out}: it sent no usable sums in the last rounds")
            elif withheld := told.rows - sum(told.counts):
                why = withheld_for([one for one in told.columns if one in known or not one])
                lines.append(
                    f"{name} withheld {withheld:,} of its {told.rows:,} rows from the fit, so as "
                    f"not to show {why or 'a few of them'} (its least_rows)"
                )
        return lines

    def _doubts(self, estimate: Estimate, last: Pool, table: list[Record]) -> list[str]:
        job, lines = self._core.job, []
        if not estimate.converged:
            lines.append(
                f"the exact fit has not converged in {self._core.done} rounds, so its coefficients "
                "are not final" + "; --resume with more --rounds" * (job.rounds < MOST_ROUNDS)
            )
        for note in dict.fromkeys(row["note"] for row in table if row["note"]):
            names = dict.fromkeys(row["name"] for row in table if row["note"] == note)
            more = "; the model predicts with a penalty" * (note == SEPARATED)
            lines.append(f"not estimable: {listed(list(names), 20)} ({note}){more}")
        in_the_model = last.shares_by_name  # Under separation the last round is not the table's.
        for name, share in estimate.at.shares_by_name.items():
            if share < in_the_model.get(name, 0):
                lines.append(f"in the coefficients' table {name} has a share of {share:g}")
        if job.ridge:
            lines.append("--ridge shrinks the coefficients: their intervals take it for a prior")
        return lines

    def held_out(self, own: Supervised, dealt: Mapping[str, Rows]) -> tuple[HeldOut, Array]:
        """The query for the sites' held-out rows, and the model without the `dealt` ones."""
        pool, estimate = self.newton.pool, self.estimate
        assert pool and estimate
        weights, penalty = estimate.weights, estimate.penalty + estimate.prior
        hessian = pool.sums.total(pool.shares > 0).penalized(weights, penalty).hessian
        parts = [dealt[name] for name in compress(pool.names, pool.shares) if name in dealt]
        query = HeldOut(self._core.done, np.append(weights, hessian))
        return query, without(own, parts, weights, hessian)

    def _left_out(self, pool: Pool, measured: Reports, seating: Seating) -> Record:
        """Take each site's score under the fit without it from among its metrics. A site takes out
        its rows as they are, which is right only if they have counted so."""
        scores = {
            seating.names[seat]: {x: own.pop(key) for key, x in LEFT_OUT.items() if key in own}
            for seat, own in measured.facts.items()
        }
        in_full = compress(pool.names, np.isclose(pool.factors, 1, rtol=0.05))
        return {name: scores[name] for name in in_full if scores.get(name) and len(pool.names) > 1}
