"""One round of `auto`: measure, accuse, share, guard, and take the weighted mean of the momenta."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from byzmd.common import Array, InputError, Mask, State, dual_norm
from byzmd.common.defenses.auto import part, passes
from byzmd.common.defenses.auto.agreement import FREE, WRONG, Agreement
from byzmd.common.defenses.auto.evidence import contradiction, echo, jump, reversal, strikes
from byzmd.common.defenses.auto.evidence.turnabout import Turnabout
from byzmd.common.defenses.auto.guard import Crowd, guard
from byzmd.common.defenses.auto.losses import Losses
from byzmd.common.defenses.auto.momenta import Cosines, Momenta
from byzmd.common.defenses.auto.part import GRACE, Majority, Part, per_seat, ratio
from byzmd.common.defenses.auto.shares.claims import claims
from byzmd.common.defenses.auto.shares.copies import copies
from byzmd.common.defenses.auto.shares.gap import gap
from byzmd.common.defenses.auto.shares.narrow import Narrow
from byzmd.common.defenses.auto.standing import Standing, outnumbered
from byzmd.common.defenses.base import Round, Setting, Traits, Verdict
from byzmd.common.defenses.rowwise import blend

VERSION = 3
"""Of the stored state. The first release's has none."""
REVIEWED = {
    "reversal": reversal.REASON,
    "jump": jump.REASON,
    "contradiction": contradiction.REASON,
    "echo": echo.REASON,
}
REASONS = strikes.REASONS | REVIEWED


@dataclass
class Course(Part):
    rounds: float = 0.0
    seen: Mask = per_seat(start=False)
    """Who has reported since the last review, so that to be away is no way round it."""
    ratios: Array = per_seat(len(REVIEWED))
    last: Array = field(default_factory=lambda: np.zeros(0))
    centre: Array = field(default_factory=lambda: np.zeros(0))
    """The weights of the round before, and their momentum."""
    path: Array = field(default_factory=lambda: np.zeros(0))
    """Where steps of size 1 would have led, if the weights are not known."""


class Survey(NamedTuple):
    """Of each report, and the most that a squared length may be."""

    sent: Array
    """Its squared length, before it was shortened."""
    scales: Array
    """A site with more steps is scaled down by this, to its mean step."""
    slopes: Array
    """Its climb, rise and turn."""
    limit: float
    stride: float
    """The length of the last step, where the test of a late reversal needs it."""


class Auto:
    """`momentum` is β. By default a report fades by 0.9 with each local step that follows it.

    Every round is measured, and the measures are judged once in `review` local steps. Unless that
    is in every round, the step does not wait for it: `settle` does it before the next round.
    """

    traits = Traits(weighs_sites=True, sliceable=True, matrices=2)

    def __init__(self, setting: Setting, momentum: float | None = None, review: int = 4) -> None:
        momentum = part.MOMENTUM**setting.local_steps if momentum is None else momentum
        if type(momentum) not in (int, float) or not 0 <= momentum < 1:
            raise InputError(f"momentum should be a number, at least 0 and below 1, not {momentum}")
        if review < 1:
            raise InputError(f"review should be a whole number, at least 1, not {review}")
        self._setting, self._beta = setting, momentum
        self._period = math.ceil(review / setting.local_steps)
        self._is_steady = setting.local_steps >= review > 1 and not setting.constrained
        self._course, self._momenta, self._losses = Course(), Momenta(), Losses()
        self._cosines, self._standing = Cosines(), Standing()
        self._strikes, self._jump = strikes.Strikes(), jump.Jump()
        self._reversal, self._turnabout = reversal.Reversal(), Turnabout()
        self._narrow, self._agreement = Narrow(), Agreement()
        self._parts = [one for one in vars(self).values() if isinstance(one, Part)]
        self._warning: str | None = None
        self._owed: list[Callable[[], None]] = []

    def settle(self) -> None:
        """Do what the last round has put off. The outcome is the same whenever this is called."""
        while self._owed:
            self._owed.pop(0)()

    @property
    def state(self) -> State:
        self.settle()
        values = (item for one in self._parts for item in vars(one).items())
        return {name: np.atleast_1d(x) for name, x in (*values, ("version", VERSION))}

    @state.setter
    def state(self, state: State) -> None:
        if state.get("version") != VERSION:
            state = _upgraded(state, self._setting)
        self._owed.clear()
        for one in self._parts:
            one.restore(state)

    def aggregate(self, round: Round) -> Verdict:
        self.settle()
        course, momenta, columns = self._course, self._momenta, self._setting.columns
        present, standing = round.present.copy(), self._standing
        majority = Majority(present, round.tolerance)
        if round.joined.any() or len(present) > len(course.seen):
            momenta.make_room(round)
            for one in self._parts:
                one.seat(round.joined)
        course.rounds += 1
        course.seen |= present
        sizes = np.ones(len(present)) if round.site_weights is None else round.site_weights

        sent, scales, _, limit, _ = survey = self._survey(round, sizes, majority)
        squares, before = np.minimum(sent, limit), momenta.momentum_squares
        crowd, surprises = momenta.advance(round, squares, self._beta, majority, columns)
        self._owed.append(partial(self._follow, survey, squares, before, surprises, majority))
        period = 1 if course.rounds <= 4 * GRACE else self._period
        if course.rounds % period == 0:
            self._begin_review(round, sizes, crowd, period)
        if period == 1:
            self.settle()
        struck = self._strikes.ratios(round, sent, limit, surprises.diagonal(), majority)
        ratios, rows = np.concatenate([struck, course.ratios]), self._agreement
        tests = dict(zip(REASONS, ratios, strict=True))
        worst = reduce(np.fmax, round.evidence.values(), np.fmax.reduce(ratios))
        rows_judge = round.trusted and rows.follow(round, momenta, self._setting, self._beta)
        if rows_judge:
            worst *= rows.doubt > FREE
        full = standing.exclude(round, worst, course.rounds)

        weights = present * sizes * scales
        weights /= weights.sum()
        shares = standing.now(crowd, course.rounds * self._setting.local_steps)
        if round.tolerance:  # The exclusion for noise comes too late for the first steps.
            shares *= tests["noise"] == 0
        if round.added_noise is not None:
            shares *= claims(round.added_noise / scales**2, weights, majority)
        shares = shares if weights @ shares else 1.0 * present
        parts = guard(weights, shares, round.vouched, crowd, majority)
        gradient = blend(columns.agreed(parts / (parts @ (1 / scales))), momenta.momenta)
        if round.weights is round.start:
            course.path = (course.path if course.path.size else np.zeros(1)) - gradient
        clipped, excluded = (parts < weights / 2) | (sent > limit), standing.excluded.copy()
        warning = WRONG if round.trusted and course.rounds > GRACE else self._warning or full
        unusual = standing.unusual()
        verdict = Verdict(gradient, excluded, clipped, tests, REASONS, None, warning, unusual)
        return rows.judged(verdict, weights * (shares > 0), momenta) if rows_judge else verdict

    def _survey(self, round: Round, sizes: Array, majority: Majority) -> Survey:
        """Measure the reports, and shorten them in place."""
        course, columns, rows = self._course, self._setting.columns, round.gradients
        point, start, losses = round.weights, round.start, self._losses
        if point is start and course.path.size:
            point, start = course.path, np.zeros_like(course.path)
        last, centre = (x if x.size else point for x in (course.last, course.centre))
        sums = passes.survey(rows, point, (start, last, centre), columns)
        course.centre = centre + max(1 - self._beta, 1 / course.rounds) * (point - centre)
        stride = columns.length(point - last) if self._is_steady else 1
        course.last, squares, slopes, scales = point.copy(), sums[0], sums[1:], np.ones(len(rows))
        if uneven := self._setting.uneven_steps:
            longer = np.sqrt(ratio(squares, majority.median(squares)))
            scales = np.minimum(longer, sizes / majority.median(sizes)).clip(1)
            squares = squares / scales**2
        limit = self._momenta.limit(squares, majority)
        if (is_long := squares.max() > limit) or uneven:
            kept = np.sqrt(limit / np.maximum(squares, limit)) if is_long else 1
            for seat in (kept < scales).nonzero()[0]:
                rows[seat] = (kept / scales)[seat] * rows[seat].astype(np.float64)
            slopes *= kept
        if np.isnan(losses.risen).all() and (self._setting.warm_start or course.rounds > 1):
            # This stands for the progress of a trained model, or of an earlier release's run.
            earlier = math.sqrt(self._momenta.peak) * columns.length(point)
            losses.fall = losses.past_progress = earlier
        size, (_, rises, turns) = self._momenta.size, slopes  # A pass for turns only on suspicion.
        loud = size[~self._standing.excluded].max(initial=0) > 4 * majority.median(size)
        if loud or course.rounds == 2 or (course.rounds < reversal.EARLY and losses.bend.min() < 0):
            turns -= scales * passes.survey(self._momenta.momenta, point, (centre,) * 3, columns)[1]
            rises -= turns / 2 * (course.rounds == 2)  # The first step is long, so both ends count.
        else:
            turns[:] = 0
        return Survey(squares, scales, slopes, limit, stride)

    def _follow(
        self, survey: Survey, squares: Array, before: Array, surprises: Array, majority: Majority
    ) -> None:
        """Keep the tests' running measures. `before` are the last momenta's squared lengths."""
        (climbs, rises, turns), noise = survey.slopes, surprises.diagonal()
        self._losses.follow(climbs, rises, self._course.rounds, majority)
        self._cosines.follow(surprises, majority.present)
        self._jump.follow(noise, squares, majority)
        self._reversal.follow(turns, noise, squares, majority)
        if self._is_steady:
            slopes, chance = rises / (survey.stride or 1), self._cosines.chance(majority)
            measures = np.array([squares, before, noise, survey.scales, slopes])
            self._turnabout.follow(measures, self._momenta.reports, chance, majority)

    def _begin_review(self, round: Round, sizes: Array, crowd: Crowd, period: int) -> None:
        """Its part that reads the vectors, which the next round overwrites. The rest is owed."""
        course, setting, momenta = self._course, self._setting, self._momenta.momenta
        seen, course.seen = course.seen, np.zeros_like(course.seen)
        majority, at = Majority(seen, round.tolerance), setting.intercepts(round.weights.size)
        prior = momenta[:, at] @ (round.weights[at].astype(float) - round.start[at])
        rates = seen * (1 - (1 - part.LONG_RATE) ** (period * setting.local_steps))
        if setting.norm == "max" and not setting.shapes:  # A predictor's classes may be one site's.
            narrow = self._narrow.drift(momenta, setting, rates, sizes, majority)
        else:
            narrow = self._narrow.patch(momenta, setting, round.gradients, majority)
        measures = np.array([sizes, rates, setting.columns.sum(prior), narrow])
        self._owed.append(partial(self._review, round, measures, crowd, majority))

    def _review(self, round: Round, measures: Array, crowd: Crowd, majority: Majority) -> None:
        course, setting, losses, momenta = self._course, self._setting, self._losses, self._momenta
        (sizes, rates, prior, narrow), seen = measures, majority.present
        units = np.ones((1, len(seen)))
        if uneven := setting.uneven_steps:  # Then a loss may fall in proportion to the site's size.
            units = np.array([units[0], sizes / majority.median(sizes)])
        gaps = losses.gaps(units, prior, majority)
        jumps, loud = self._jump.ratios(momenta.reports, majority)
        signs, doubts = self._reversal.ratios(losses, momenta.reports, loud, uneven, majority)
        flipped, pushing = self._turnabout.ratios()  # One that has flipped has no share meanwhile.
        signs, doubts = np.maximum(signs, flipped), doubts + 100 * flipped
        if uneven and setting.dim >= reversal.NETWORK:
            squares = momenta.momentum_squares
            doubts += self._reversal.opening(crowd, squares, course.rounds, majority)
        echoes = echo.echo(self._cosines, majority)
        ratios = np.array([signs, jumps, contradiction.ratios(gaps, losses, majority), echoes])
        ratios[:3] *= not setting.constrained  # A rising multiplier steepens an honest loss.
        course.ratios = np.where(seen, ratios, course.ratios)

        weights = sizes * seen * ~self._standing.excluded / (sizes @ seen)
        behind, ahead = gap(gaps, weights, losses, crowd, majority)
        ahead = np.fmax(ahead, pushing)
        cuts = np.array([np.fmax(behind, doubts), ahead, copies(self._cosines, majority), narrow])
        # With none to withstand, to differ is no danger.
        cuts *= majority.honest < len(majority.seats) and (round.vouched is None or ~round.vouched)
        self._standing.follow(cuts, crowd, rates)
        if course.rounds >= 4 * GRACE:
            self._warning = outnumbered(self._cosines.mean_cosines, momenta, round, majority)


def _upgraded(state: State, setting: Setting) -> State:
    """The momenta go on. An excluded worker stays out until the new tests have had time."""
    reports = np.full(len(state["excluded"]), float(state["rounds"][0]))
    return {name: state[name] for name in ("momenta", "rounds", "excluded", "peak")} | {
        "mass": state.get("mass", reports.clip(0, 1 / (1 - part.MOMENTUM))),
        "reports": reports,
        "momentum_squares": setting.columns.sum(dual_norm(state["momenta"], "l2") ** 2),
        "strikes": np.outer([0, 0, 4.0 * strikes.STRIKES], state["excluded"]),
    }
