"""A round of stochastic training: the gradient of f + Σ λⱼgⱼ on a fresh batch, and the gⱼ.

The master's defense combines the replies.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import field, replace
from typing import TYPE_CHECKING, NamedTuple

from byzmd.common import LARGEST, Array, typed
from byzmd.common.privacy.settings import Release
from byzmd.common.queries.base import Answer, Data, Purse, Query
from byzmd.common.queries.measurement import within_limits

if TYPE_CHECKING:
    from byzmd.common.exact.sums import Report


class Reply(NamedTuple):
    gradient: Array
    values: Array
    """The sampled constraint values; NaN where the batch gave none."""
    sums: "Report | None" = None
    """In an exact fit: those of which the `gradient` is the mean."""


class Beside(NamedTuple):
    """What comes beside a gradient."""

    values: tuple[float, ...] = ()
    noise: float = 0.0
    """The expected squared length of the noise for privacy, by the site's own word."""
    metrics: Mapping[str, float] = {}
    """What a site's own loop has measured."""


class Gradient(Query[Beside]):
    discloses = "each round's gradient or update, and any constraints' values or loop's metrics"
    is_round = True

    step: float = 0.0
    """For local steps; 0 in a job without them."""
    multipliers: tuple[float, ...] = ()
    release: Release | None = field(default=None, kw_only=True)
    """Under privacy: what the site has entered in its ledger."""

    def answer(self, data: Data) -> Answer:
        gradient, values, _ = data.train(self)
        if data.brief.is_loop:
            return Answer(gradient, {"metrics": within_limits(data.loop.metrics)})
        if not self.multipliers:
            return Answer(gradient)
        return Answer(gradient, {"values": [None if math.isnan(x) else x for x in values.tolist()]})

    def answer_privately(self, data: Data, purse: Purse) -> Answer:
        brief, rows, release = data.brief, data.problem.rows, purse.charge_round(self.number)
        assert brief.privacy is not None
        if release is None:
            return Answer(0 * self.weights)
        gradient = data.train(replace(self, multipliers=(), release=release)).gradient
        deviation = release.noise * brief.privacy.clip_norm / (release.rate * rows)
        # AdamW leaves no noise that stands out.
        noise = 0.0 if brief.local.adamw else brief.steps(rows) * gradient.size * deviation**2
        return Answer(gradient, {"noise": noise})

    def check(self, text: str) -> Beside:
        if not (text or self.multipliers):
            return Beside()
        facts = dict(json.loads(text))
        values = [math.nan if x is None else typed(x, float) for x in facts.get("values", ())]
        noise = typed(facts.get("noise", 0.0), float)
        is_huge = any(abs(value) > LARGEST for value in values)
        if is_huge or len(values) != len(self.multipliers) or not 0 <= noise <= LARGEST:
            raise ValueError(text)
        metrics = typed(facts.get("metrics", {}), dict[str, float])
        return Beside(tuple(values), noise, within_limits(metrics))
