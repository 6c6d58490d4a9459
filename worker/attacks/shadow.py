"""The attackers' own copy of the master's defense."""

import numpy as np

from byzmd.common.arrays import Array, valid_rows
from byzmd.common.defenses import ORACLE, check_defense, make_defense, tolerance
from byzmd.common.defenses.base import Round, Verdict
from byzmd.worker.attacks.base import View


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
        round = Round(
            number=self._rounds,
            gradients=gradients,
            present=valid,
            invalid=~valid,
            joined=np.full(seats, self._rounds == 1),
            tolerance=tolerance(self._defense, seats, view.target.tolerate),
            weights=view.weights,
            start=self._start,
            overlap=view.target.overlap,
        )
        return self._defense.aggregate(round)
