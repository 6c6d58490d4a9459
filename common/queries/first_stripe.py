"""A site's stripe of its `first_weights`. Sites that start alike thus share the upload."""

import hashlib
import json
from collections.abc import Mapping

import numpy as np

from byzmd.common import Array, typed
from byzmd.common.queries.base import Answer, Data, Query
from byzmd.common.queries.first_weights import FirstWeights


class FirstStripe(Query[tuple[int, str]]):
    discloses = "a part of the weights and buffers with which it joined, and a digest of them all"
    needs_quorum = True

    def answer(self, data: Data) -> Answer:
        whole, count = FirstWeights().answer(data).tensor, data.brief.workers
        stripe = np.pad(whole, (0, -whole.size % count))[data.index :: count]
        return Answer(stripe, {"index": data.index, "sha256": _digest(whole)})

    def check(self, text: str) -> tuple[int, str]:
        facts = json.loads(text)
        return typed(facts["index"], int), typed(facts["sha256"], str)


def stitched(stripes: Array, facts: Mapping[int, tuple[int, str]], size: int) -> Array | None:
    """The start of most of the seats that have `facts`, if their stripes make it up."""
    seats = dict(sorted((index, seat) for seat, (index, _) in facts.items()))
    whole = stripes[[*seats.values()]].T.flatten()[:size]
    votes = [digest for _, digest in facts.values()].count(_digest(whole))
    return whole if whole.size == size and 2 * votes > len(facts) else None


def _digest(start: Array) -> str:
    return hashlib.sha256(start.data).hexdigest()
