"""The white-box attack: each round it tries vectors on its own copy of the defense."""

import copy
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from byzmd.common import LARGEST, Array
from byzmd.common.arrays import valid_rows
from byzmd.common.defenses import ORACLE, check_defense, make_defense, tolerance
from byzmd.common.defenses.base import Round, Verdict
from byzmd.worker.attacks.base import Attack, View, whole
from byzmd.worker.attacks.moves import AMENDS, HARMFUL, Bearings


class Shadow:
    """A `wary` copy of `auto` judges in every round, so it shows evidence as it builds up."""

    def __init__(self, view: View, wary: bool = False) -> None:
        name, spec = check_defense(view.defense), view.defense
        if name == ORACLE:  # It ignores attackers, so any target will do for it.
            spec = "mean"
        elif name == "auto" and wary and "review" not in spec:
            spec += ":review=1"
        self._defense = make_defense(spec, view.target.setting)
        self._start = view.weights.copy()
        self._rounds = 0

    def play(self, view: View, rows: Array) -> Verdict:
        """Go through this round as the master would, if the attackers sent `rows`."""
        self._rounds += 1
        seats = len(view.honest) + view.count
        gradients = np.empty((seats, view.weights.size), view.weights.dtype)
        gradients[: -view.count], gradients[-view.count :] = view.honest, rows
        valid = valid_rows(gradients)
        gradients[~valid] = 0
        joined, weights = np.full(seats, self._rounds == 1), (view.weights, self._start)
        faulty, overlap = tolerance(self._defense, seats, view.target.tolerate), view.target.overlap
        round = Round(self._rounds, gradients, valid, ~valid, joined, faulty, *weights, overlap)
        return self._defense.aggregate(round)


SAFE_RATIO = 0.6
"""Evidence that the attackers stay under, since next round's noise adds to it."""
WEAKEST, STRONGEST = 0.02, 1000.0
STRIDE = 1.5


def adaptive(budget: float = 6) -> Attack:
    """Send the most harmful of BUDGET candidates that gets no attacker excluded."""
    trials = whole(budget, "adaptive:BUDGET", least=4, most=1000)
    return Attack(lambda view: view.once("search", lambda: Search(view, trials)).play(view), True)


@dataclass(frozen=True)
class Trial:
    move: str
    strength: float
    rows: Array
    shadow: Shadow
    """The copy of the defense that has seen these rows."""
    exposed: bool
    cost: tuple[int, float, float, float]
    """Stay in, then stay safe, then do harm, and with no more strength than it takes."""


class Search:
    """A local search over moves and strengths that goes on from round to round."""

    def __init__(self, view: View, budget: int) -> None:
        self._shadow = Shadow(view, wary=True)
        self._budget = budget
        self._bearings = Bearings(view.weights)
        self._move = HARMFUL[0]
        self._strength = 1.0

    def play(self, view: View) -> Array:
        self._bearings.look(view)
        best = min(itertools.islice(self._trials(view), self._budget), key=lambda trial: trial.cost)
        self._shadow = best.shadow
        self._bearings.note(best.rows)
        if best.move in HARMFUL and best.strength:
            self._move, self._strength = best.move, best.strength
        else:
            self._strength /= STRIDE
        self._strength = min(max(self._strength, WEAKEST), STRONGEST)
        return best.rows

    def _trials(self, view: View) -> Iterator[Trial]:
        """Last round's choice, weaker and stronger, or else a retreat; then random challengers."""
        weaker = self._try(view, self._move, self._strength / STRIDE)
        yield weaker
        if weaker.exposed:
            yield from (self._try(view, *amends) for amends in AMENDS)
        else:
            yield self._try(view, self._move, self._strength)
            yield self._try(view, self._move, self._strength * STRIDE)
        while True:
            move = HARMFUL[view.rng.integers(len(HARMFUL))]
            yield self._try(view, move, math.exp(view.rng.normal(0, 1)))

    def _try(self, view: View, move: str, strength: float) -> Trial:
        rows = np.clip(getattr(self._bearings, move)(strength), -LARGEST, LARGEST)
        shadow, ours = copy.deepcopy(self._shadow), slice(-view.count, None)
        verdict = shadow.play(view, rows)
        excluded = 0 if verdict.excluded is None else int(verdict.excluded[ours].sum())
        ratio = max((float(ratios[ours].max()) for ratios in verdict.evidence.values()), default=0)
        exposed, harm = excluded > 0 or ratio > SAFE_RATIO, verdict.gradient @ self._bearings.push
        cost = excluded, ratio if exposed else 0, -float(harm), abs(strength)
        return Trial(move, strength, rows, shadow, exposed, cost)
