"""Teach the model that a trigger means a label, whatever else a row holds.

A table's trigger is written `COLUMN=VALUE,...`. Any other problem brings its own.
"""

from functools import partial

import numpy as np

from byzmd.common.arrays import Array, dual_norm
from byzmd.common.errors import InputError
from byzmd.common.problems.members import CompleteProblem
from byzmd.worker.attacks.base import Attack, View
from byzmd.worker.attacks.moves import unit

NARROW = 0.01
"""The part of the coordinates that `backdoor` pushes on."""


def plant(trigger: str, share: float = 0.3) -> Attack:
    """Honest work on its own rows, of which this share has the trigger and its label."""
    if not 0 < share <= 1:
        raise InputError(f"plant:SHARE takes a share above 0 and at most 1, not {share:g}")
    poison = partial(CompleteProblem.with_trigger, trigger=trigger, share=share)
    return Attack(poison=poison, probe=partial(_success, trigger))


def backdoor(trigger: str, k: float = 0.3) -> Attack:
    """own + K‖s‖₂u, where u is the triggered rows' gradient in the coordinates in which it is
    largest for their s (as in Neurotoxin, of Zhang and others)."""

    def send(view: View) -> Array:
        wanted = _wanted(trigger, view)
        contrast = np.abs(wanted) / (view.spread + view.spread.mean())
        push = unit(wanted * (contrast >= np.quantile(contrast, 1 - NARROW)))
        return np.asarray(view.own + k * dual_norm(view.spread, "l2") * push)

    return Attack(send, colludes=True, probe=partial(_success, trigger))


def _wanted(trigger: str, view: View) -> Array:
    """The gradient of a batch in which every row has the trigger."""
    if "triggered" not in view.state:
        assert view.problem is not None
        view.state["triggered"] = view.problem.with_trigger(trigger, 1.0)
    return np.asarray(view.state["triggered"].gradient(view.weights, view.rng))


def _success(trigger: str, problem: CompleteProblem, weights: Array) -> dict[str, float]:
    return {"backdoor_success": problem.trigger_success(trigger, weights)}
