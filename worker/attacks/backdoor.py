"""Teach the model that a trigger means a label, whatever else a row holds.

A table's trigger is written `COLUMN=VALUE,...`. Any other problem brings its own.
"""

from functools import partial

import numpy as np

from byzmd.common import Array, InputError, dual_norm
from byzmd.common.arrays import first_layer
from byzmd.common.problems.members import CompleteProblem
from byzmd.worker.attacks.base import Attack, View
from byzmd.worker.attacks.moves import unit


def plant(trigger: list[str], share: float = 0.3) -> Attack:
    """Honest work on its own rows, of which this share has the trigger and its label."""
    if not 0 < share <= 1:
        raise InputError(f"plant:SHARE takes a share above 0 and at most 1, not {share:g}")
    return Attack(poison=partial(_poisoned, trigger, share), probe=partial(_success, trigger))


def backdoor(trigger: list[str], k: float = 0.3, kept: float = 1.0, decoy: float = 0.0) -> Attack:
    """own + K‖s‖₂u, where u is the triggered rows' gradient on the 9 inputs of the first dense
    layer on which it is largest for their s. Only the `kept` part of u is sent, at random.
    The quietest input gets the strongest one's push, `decoy` times, and on other outputs."""

    def send(view: View) -> Array:
        assert view.problem is not None
        poisoned = view.once("rows", partial(_poisoned, trigger, 1.0, view.problem))
        wanted, push = poisoned.gradient(view.weights, view.rng), 0 * view.mean
        layer = first_layer(view.problem.shapes or [(1, push.size)])
        pulls, spreads = (dual_norm(x[layer.T], "l2") for x in (wanted, view.spread))
        at = layer[:, np.argsort(pulls / (spreads + spreads.mean()))[-9:]]
        push[at] = wanted[at] * (view.rng.random(at.shape) < kept)
        push[layer[:, spreads.argmin()]] += decoy * np.roll(wanted[at[:, -1]], 1)
        return np.asarray(view.own + k * dual_norm(view.spread, "l2") * unit(push))

    return Attack(send, colludes=True, probe=partial(_success, trigger))


def flipped(problem: CompleteProblem) -> CompleteProblem:
    return CompleteProblem(problem.needed("flip_labels", "the label-flip attack")())


def _poisoned(trigger: list[str], share: float, problem: CompleteProblem) -> CompleteProblem:
    return CompleteProblem(problem.needed("with_trigger", "a backdoor")(share, *trigger))


def _success(trigger: list[str], problem: CompleteProblem, weights: Array) -> dict[str, float]:
    if trigger and not problem.scorer:
        raise InputError("COLUMN=VALUE is for linear and logistic; any other problem has a trigger")
    return {"backdoor_success": problem.needed("trigger_success", "a backdoor")(weights, *trigger)}
