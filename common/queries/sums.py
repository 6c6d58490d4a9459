"""A round of the exact fit: the loss, its gradient and its Hessian, summed over a site's rows.

The tensor holds them twice: at the weights, and with the site's own intercepts.
`byzmd.common.exact.jury` combines the replies.
"""

import json
from typing import ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from byzmd.common import Array, Refusal, listed, log, printable, typed
from byzmd.common.exact import MOST_WEIGHTS
from byzmd.common.exact.floors import ROWS_PER_WEIGHT, blurred, grain, withhold
from byzmd.common.exact.sums import Hazards, Report, Summand, Sums
from byzmd.common.problems.members import CompleteProblem
from byzmd.common.problems.supervised import Supervised
from byzmd.common.queries.base import Answer, Data, Query
from byzmd.common.queries.gradient import Reply
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Schema

_KEPT: WeakKeyDictionary[Supervised, tuple[Rows, int, list[str]]] = WeakKeyDictionary()


class Told(NamedTuple):
    """What comes beside the sums."""

    rows: int
    counts: tuple[int, ...] = ()
    """The rows in the sums, by class. Empty if the site sends no sums."""
    columns: tuple[str, ...] = ()
    """Those for whose sake it withholds the other rows."""
    needed: int = 0
    """The rows that the site would need to send any sums, where it has fewer."""


class RowSums(Query[Told]):
    discloses = "the loss, gradient and Hessian summed over its rows, and its rows of each class"
    is_round = True
    patience = 60.0
    multipliers: ClassVar[tuple[float, ...]] = ()

    @staticmethod
    def size(schema: Schema) -> int:
        dim = schema.outputs * schema.width
        return 2 * (1 + dim + dim**2) + schema.outputs

    def answer(self, data: Data) -> Answer:
        own, floors = supervised(data.problem), data.floors
        kept, rows, columns = kept_rows(own)
        by_weights = ROWS_PER_WEIGHT * own.schema.width * (floors.least_rows > 1)
        nothing = np.zeros(self.size(own.schema))
        if len(kept) < (needed := max(by_weights, floors.least_batch, 1)):
            log.warning("no sums: this site's floors ask for %d rows, not %d", needed, len(kept))
            return Answer(nothing, Told(rows, needed=needed)._asdict())
        gradient, _, report = data.train(self)
        if report is None:
            log.warning("no sums: the weights single out too few of this site's rows (least_rows)")
            return Answer(nothing, Told(rows)._asdict())
        if by_weights and own.schema.classes and (part := grain(len(kept), own.schema.width)):
            rng = data.rng(self, 0)
            plain = blurred(report.sums, part, rng) if self.weights.any() else report.sums
            report = report._replace(sums=plain, shifted=blurred(report.shifted, part, rng))
        # Zero, but for an attacker. Its loss follows, so that a steady lie holds together.
        lie = (gradient - report.sums.gradient / len(kept)) * len(kept)
        tilt = Sums(lie @ self.weights, lie, np.zeros(()))
        parts = (*report.sums.plus(tilt), *report.shifted.plus(tilt), report.shift)
        told = Told(rows, tuple(report.counts.tolist()), tuple(columns))
        return Answer(np.concatenate([np.ravel(part) for part in parts]), told._asdict())

    def summed(self, problem: CompleteProblem) -> Reply:
        """An honest site's reply. Its mean gradient is what an attack sees, and changes."""
        kept, rows, _ = kept_rows(own := supervised(problem))
        report = summand(own, kept).report(self.weights, rows, own.means.least_rows)
        mean = report.sums.gradient / len(kept) if report else np.zeros(self.weights.size)
        return Reply(mean, np.zeros(0), report)

    def check(self, text: str) -> Told:
        told: Told = typed(json.loads(text), Told)
        if not 0 < sum(told.counts or (1,)) <= told.rows < 2**53:
            raise ValueError(text)
        return told

    @staticmethod
    def report(schema: Schema, told: Told, tensor: Array) -> Report | None:
        """At the master. None if the site has sent no sums for this schema."""
        if len(told.counts) != max(len(schema.classes), 1):
            return None
        dim = schema.outputs * schema.width

        def sums(flat: Array) -> Sums:
            hessian = flat[1 + dim :].reshape(dim, dim)
            return Sums(flat[0], flat[1 : 1 + dim].copy(), (hessian + hessian.T) / 2)

        plain, shifted = map(sums, tensor[: -schema.outputs].reshape(2, -1))
        shift = tensor[-schema.outputs :].copy()
        return Report(told.rows, np.array(told.counts), plain, shift, shifted)


def supervised(problem: CompleteProblem) -> Supervised:
    own = problem.own
    if not isinstance(own, Supervised) or own.initial_weights().size > MOST_WEIGHTS:
        raise Refusal(f"an exact fit is for a regression of up to {MOST_WEIGHTS} weights")
    return own


def summand(problem: Supervised, rows: Rows) -> Summand:
    return (Hazards if problem.schema.problem == "cox" else Summand)(problem, rows)


def kept_rows(problem: Supervised) -> tuple[Rows, int, list[str]]:
    """The rows to sum, how many there are in all, and the columns that keep the others out."""
    if problem not in _KEPT:
        rows = problem.with_loss(problem.all_rows())
        absent = max(0, problem.means.described - len(rows))
        kept, columns = withhold(rows, problem.schema, problem.means.least_rows, absent)
        _KEPT[problem] = rows[np.flatnonzero(kept)], len(rows), columns
        if not kept.all():
            why = withheld_for(columns) or "those of a rare target"
            log.warning("%d rows stay out of the sums, to hide %s (least_rows)", sum(~kept), why)
    return _KEPT[problem]


def withheld_for(columns: list[str]) -> str:
    named = [f"a rare value of {printable(column, 60)}" for column in columns if column]
    return listed(named + ["a row far from all others"] * ("" in columns), 10)
