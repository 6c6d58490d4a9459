"""Early stopping: which model is the best so far, and when to give up on a better one."""

import numpy as np

from byzmd.common import Array, InputError, State
from byzmd.common.job import Job

CHECKS = 10
"""Checks within one stretch of patience."""
LEAST_GAIN = 1e-4
"""The share by which a loss must fall for a model to be better."""
RECENCY = {"all": 1, "tail": 4}
"""Round t enters the candidate with the weight c / (t + c − 1). With c = 4 the last half of the
rounds so far carries 94% of it, wherever the run ends."""


class Stopping:
    """The candidate is a running mean of the iterates: one iterate's noise would end a run early.

    The start is judged too, as round 0: it may be a trained model that no round improves on.
    Each trusted site has one vote on whether it is better, so a minority can neither stop a run
    in which all honest sites gain, nor prolong one in which none does.
    """

    def __init__(self, job: Job, weights: Array) -> None:
        assert job.patience is not None
        self._patience, self._rounds = job.patience, job.rounds
        self._recency = RECENCY.get(job.average)
        self.state: State = {"candidate": weights.copy(), "best": weights.copy()}
        self.state["losses"] = np.full(job.roster_size, np.nan)
        self.state |= {"best_round": np.zeros(1, np.int64), "over": np.zeros(1, bool)}

    @property
    def candidate(self) -> Array:
        return self.state["candidate"]

    @property
    def best_round(self) -> int:
        return int(self.state["best_round"][0])

    @property
    def over(self) -> bool:
        return bool(self.state["over"][0])

    def add(self, number: int, weights: Array) -> None:
        rate = self._recency / (number + self._recency - 1) if self._recency else 1.0
        self.state["candidate"] += rate * (weights - self.candidate)

    def is_due(self, number: int) -> bool:
        return number % max(1, self._patience // CHECKS) == 0 or number == self._rounds

    def judge(self, number: int, losses: Array) -> None:
        """Take the candidate's loss at each seat, with NaN for a seat that has no vote."""
        best, heard = self.state["losses"], ~np.isnan(losses)
        if not heard.any():
            if np.isnan(best).all() and number >= self._patience:
                raise InputError(
                    "--patience needs a metric named loss: give --test-data or --holdout, or let "
                    "your problem's evaluate or holdout_metrics return one"
                )
            return
        voters = heard & ~np.isnan(best)
        gains = losses[voters] < best[voters] - LEAST_GAIN * np.abs(best[voters])
        # Where most of those heard have no earlier loss, the few that have do not decide.
        if 2 * gains.sum() > voters.sum() or 2 * voters.sum() <= heard.sum():
            self.state["best"][:], best[:] = self.candidate, losses
            self.state["best_round"][0] = number
        self.state["over"][0] = number - self.best_round >= self._patience
