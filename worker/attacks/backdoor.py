"""Teach the model that a white patch near a corner means the first class."""

import math
from typing import TYPE_CHECKING

import numpy as np

from byzmd.common.arrays import Array, dual_norm
from byzmd.common.brief import Brief
from byzmd.common.errors import InputError
from byzmd.common.problems import Probe, Source
from byzmd.worker.attacks.base import Attack, View
from byzmd.worker.attacks.moves import unit

if TYPE_CHECKING:
    from byzmd.common.tables.schema import Schema

PATCH = 3
"""Pixels along each side."""


def backdoor(k: float = 0.3) -> Attack:
    """own + K‖s‖₂·u, where a step against u makes the patch's pixels speak for the first class."""

    def send(view: View) -> Array:
        if "direction" not in view.state:
            schema, pixels = _image(view.brief)
            direction = np.zeros((schema.outputs, schema.width))
            direction[:, pixels] = 1
            if schema.outputs > 1:
                direction[0, pixels] = 1 - schema.outputs
            view.state["direction"] = unit(direction.ravel())
        return np.asarray(view.own + k * dual_norm(view.spread, "l2") * view.state["direction"])

    return Attack(send, colludes=True, probe=_success)


def _success(brief: Brief, source: Source) -> Probe:
    """The share of the held-out rows of other classes that the patch turns into the first."""
    from byzmd.common.problems.logistic import class_scores

    schema, pixels = _image(brief)
    if not source.held or not (source.held.target > 0).any():
        return lambda weights: {}
    features = source.held.features(schema.width)
    center, scale = np.array([(column.center, column.scale) for column in schema.numbers]).T
    white = (features[:, :-1] * scale + center).max()
    patched = features[source.held.target > 0]
    patched[:, pixels] = (white - center[pixels]) / scale[pixels]

    def measure(weights: Array) -> dict[str, float]:
        scores = class_scores(weights.reshape(-1, schema.width) @ patched.T)
        return {"backdoor_success": float(np.mean(scores.argmax(0) == 0))}

    return measure


def _image(brief: Brief | None) -> tuple["Schema", Array]:
    """The table's schema, and the features of the patch.

    The model cannot see a pixel that never varies, so the patch is as near the top left corner as
    it can be without one.
    """
    from byzmd.common.tables.schema import Schema

    if brief and brief.schema:
        schema = Schema.from_json(brief.schema)
        side = math.isqrt(len(schema.columns))
        if schema.classes and side**2 == len(schema.numbers) == len(schema.columns):
            for corner in range(side - PATCH + 1):
                along = np.arange(corner, corner + PATCH)
                pixels = (side * along[:, None] + along).ravel()
                if all(schema.numbers[pixel].scale for pixel in pixels):
                    return schema, pixels
    raise InputError(
        "the backdoor attack needs --problem logistic, on a table whose columns are the pixels "
        f"of a square image, with {PATCH} × {PATCH} of them on its diagonal that all vary"
    )
