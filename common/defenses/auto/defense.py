"""One round of `auto`: measure, accuse, share, guard, and take the weighted mean of the momenta."""

import math

import numpy as np

from byzmd.common.arrays import Array, Mask, State
from byzmd.common.defenses.auto import evidence, guard, outnumbered, passes, thresholds
from byzmd.common.defenses.auto.claims import discounted
from byzmd.common.defenses.auto.majority import Crowd, Majority, ratio
from byzmd.common.defenses.auto.memory import Memory, mean_rates
from byzmd.common.defenses.auto.shares import find_shares
from byzmd.common.defenses.auto.slopes import follow_slopes
from byzmd.common.defenses.auto.unusual import follow_oddness, unusual
from byzmd.common.defenses.base import Round, Setting, Traits, Verdict
from byzmd.common.defenses.rowwise import blend
from byzmd.common.errors import InputError
from byzmd.common.seeds import round_rng


class Auto:
    """`momentum` is β. By default a report fades by 0.9 with each local step that follows it.

    The long means are judged once in `review` local steps.
    """

    traits = Traits(weighs_sites=True, sliceable=True, matrices=2)

    def __init__(
        self,
        setting: Setting,
        momentum: float | None = None,
        review: int = thresholds.REVIEW_PERIOD,
    ) -> None:
        steps = setting.local_steps
        if momentum is None:
            momentum = thresholds.MOMENTUM**steps
        if type(momentum) not in (int, float) or not 0 <= momentum < 1:
            raise InputError(f"momentum should be a number, at least 0 and below 1, not {momentum}")
        if type(review) is not int or review < 1:
            raise InputError(f"review should be a whole number, at least 1, not {review}")
        self._setting, self._momentum, self._memory = setting, momentum, Memory()
        self._long_rate = 1 - (1 - thresholds.LONG_RATE) ** steps
        self._review_period = math.ceil(review / steps)

    @property
    def state(self) -> State:
        return self._memory.stored()

    @state.setter
    def state(self, state: State) -> None:
        self._memory = Memory.restored(state, self._setting.columns)

    def aggregate(self, round: Round) -> Verdict:
        memory, present = self._memory, round.present
        memory.begin(round.gradients, present, round.joined)
        majority = Majority(present, round.tolerance)
        everyone = Majority(memory.reports > 0, round.tolerance)
        claimed = np.zeros(len(present)) if round.added_noise is None else round.added_noise
        period = self._period(len(present))
        due = memory.rounds % period == 0
        review = due or bool((present & ~memory.reviewed).any())  # To be away is no way round it.

        squares, limit = self._survey(round, majority, everyone)
        products = self._advance(round, np.minimum(squares, limit))
        crowd = Crowd(products.momenta, majority)
        if products.surprises is not None:
            evidence.follow_surprises(memory, products.surprises, crowd.rounding, majority)
            outnumbered.look(memory, products.surprises, crowd, majority, bool(claimed.any()))
        noise = np.minimum(products.noise, squares)  # One wild report upsets many surprises.
        evidence.follow_loudness(memory, noise, claimed, majority)
        if review:
            self._review(round, claimed, majority, everyone)
        leeway = min(max(memory.windfall, 1), thresholds.MOST_WINDFALL)
        tests = {
            "invalid": evidence.invalid(memory, round.invalid, present),
            "oversize": evidence.oversize(memory, squares - limit, claimed, present),
            "noise": evidence.noise(memory, noise, round.overlap, claimed, majority),
            "opposition": memory.opposition / leeway,
            "contradiction": memory.contradiction / leeway,
            "reversal": memory.reversal / leeway,
            "amplification": memory.amplification.copy(),
            "echo": memory.echo.copy(),
            **round.evidence,
        }
        full = self._exclude(round, np.maximum.reduce(list(tests.values())))

        seats, rate = majority.seats, max(self._long_rate, 1 / memory.rounds)
        shares = find_shares(memory, crowd, majority, rate, review, self._setting)
        if due:
            follow_oddness(memory, shares, seats, min(1, period * self._long_rate))
        gradient, clipped = self._blend(round, shares.kept, crowd, majority)
        if round.weights is round.start:
            memory.path = (memory.path if memory.path.size else np.zeros(1)) - gradient
        return Verdict(
            gradient,
            memory.excluded.copy(),
            clipped | (squares > limit),
            tests,
            evidence.REASONS,
            warning=outnumbered.WARNINGS[int(memory.sign) or outnumbered.FULL * full],
            unusual=unusual(memory),
        )

    def _period(self, seats: int) -> int:
        """The rounds from one review of the long means to the next."""
        if self._memory.rounds <= thresholds.EARLY_ROUNDS:
            return 1
        return self._review_period * math.ceil(seats / thresholds.CHEAP_SEATS)

    def _survey(self, round: Round, majority: Majority, everyone: Majority) -> tuple[Array, float]:
        """Shorten the oversize reports. Returns the squared lengths as sent, and their limit."""
        memory, columns = self._memory, self._setting.columns
        unknown = round.weights is round.start and memory.path.size
        ends = (
            (memory.path, np.zeros_like(memory.path)) if unknown else (round.weights, round.start)
        )
        survey = passes.survey(round.gradients, *ends, columns)
        squares, along = survey.squares, survey.along
        # Where most gradients have been zero so far, nothing says what is too long.
        limit = thresholds.OVERSIZE * max(majority.typical(squares), memory.peak) or np.inf
        if squares.max() > limit:
            factors = np.sqrt(np.minimum(ratio(np.array(limit), squares), 1))
            passes.shrink(round.gradients, factors)
            along = along * factors
        booked = np.minimum(squares, thresholds.PEAK_GROWTH * memory.peak or limit)
        rates = round.present * mean_rates(thresholds.SHORT_RATE, memory.reports)
        memory.size += rates * (booked - memory.size)
        memory.own_peak = np.maximum(memory.own_peak, memory.size)
        memory.peak = max(memory.peak, everyone.typical(memory.size))
        if distance := math.sqrt(survey.way):
            if not memory.distance:  # Only now is it known which way the first gradients are taken.
                memory.slope = passes.survey(memory.momenta, *ends, columns).along / distance
            lone = (squares > limit) & (memory.oversize == 0)  # A glitch says nothing of a loss.
            slopes = np.where(lone, memory.slope, along / distance)
            follow_slopes(memory, slopes, distance, majority, everyone)
        return squares, limit

    def _advance(self, round: Round, squares: Array) -> passes.Products:
        """Take the reports, whose squared lengths these are, into the momenta."""
        memory, seats = self._memory, len(squares)
        wide = passes.needs_float64(np.maximum(squares, memory.momentum_squares))
        if not wide and memory.rounds % passes.REMNANT_PERIOD == 0:
            passes.drop_remnants(memory.momenta)
        pairs = seats <= thresholds.CHEAP_SEATS or (
            seats * round_rng(self._setting.seed, round.number).random() < thresholds.CHEAP_SEATS
        )
        memory.mass = self._momentum * memory.mass + round.present
        rates = round.present / np.maximum(memory.mass, 1)
        columns = self._setting.columns
        products = passes.advance(memory.momenta, round.gradients, rates, wide, pairs, columns)
        memory.momentum_squares = products.momenta.diagonal().copy()
        return products

    def _review(self, round: Round, claimed: Array, majority: Majority, everyone: Majority) -> None:
        memory = self._memory
        memory.reviewed = round.present.copy()
        memory.echo = evidence.echo(memory, majority)
        memory.amplification = evidence.amplification(memory, round.overlap, everyone)
        # From a model that is trained already, honest sites gain at each other's cost.
        if memory.progress > 0 and not (self._setting.warm_start or memory.joined_late):
            evidence.follow_windfall(memory)
            memory.opposition = evidence.opposition(memory, round.overlap, claimed, everyone)
            memory.contradiction = evidence.contradiction(memory, round.overlap, everyone)
            if not self._setting.constrained:  # A rising multiplier steepens an honest loss.
                memory.reversal = evidence.reversal(memory, claimed, everyone)

    def _exclude(self, round: Round, worst: Array) -> bool:
        """Exclude the accused, worst first, up to the tolerance. Returns whether they fill it.

        A worker that is away keeps its standing, and takes no place from one that is here.
        """
        excluded, here = self._memory.excluded, round.present | round.invalid
        liable = here & (self._memory.rounds > thresholds.GRACE)
        if round.vouched is not None:
            liable &= ~round.vouched
            excluded &= ~round.vouched
        accused = (liable & (worst > np.where(excluded, thresholds.READMISSION, 1))).nonzero()[0]
        excluded[here] = False
        excluded[accused[np.argsort(-worst[accused], kind="stable")[: round.tolerance]]] = True
        return len(accused) >= max(round.tolerance, 1)

    def _blend(
        self, round: Round, shares: Array, crowd: Crowd, majority: Majority
    ) -> tuple[Array, Mask]:
        """The step's direction, and who has lost much of their share in it."""
        seats, excluded = majority.seats, self._memory.excluded[majority.seats]
        if majority.honest == len(seats):  # With none to withstand, a difference is no danger.
            shares = np.ones(len(seats))
        if not excluded.all():
            shares = shares * ~excluded
        weights = np.ones(len(round.present)) if round.site_weights is None else round.site_weights
        if round.added_noise is not None:
            weights = discounted(weights, round.added_noise, majority)
        vouched = None if round.vouched is None else round.vouched[seats]
        parts, clipped = np.zeros(len(round.present)), np.zeros(len(round.present), bool)
        parts[seats] = guard.coefficients(shares, weights[seats], vouched, crowd)
        clipped[seats] = shares < thresholds.CLIPPED
        if round.vouched is not None:
            clipped &= ~round.vouched
        return blend(self._setting.columns.agreed(parts), self._memory.momenta), clipped
