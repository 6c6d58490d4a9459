"""A model's named tensors in the run's flat weights and buffers: all that is known of a loop."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import zip_longest
from typing import Any, Self

import numpy as np

from byzmd.common import Array, InputError, Rng, typed
from byzmd.common.files import check_format

FORMAT = 1
TRAINED, MEASURED, FIXED = "trained", "measured", "fixed"
"""A tensor is part of the weights, of the buffers, or of neither."""


@dataclass(frozen=True)
class Entry:
    names: tuple[str, ...]
    """Tied tensors have several."""
    shape: tuple[int, ...]
    dtype: str
    part: str

    def __str__(self) -> str:
        return f"{' = '.join(self.names)} ({self.part}, {self.dtype} {list(self.shape)})"


@dataclass(frozen=True)
class Layout:
    tensors: tuple[Entry, ...]
    frozen: str = ""
    """A digest of the fixed tensors, where their values stay at the sites."""

    def to_json(self) -> bytes:
        given = {name: value for name, value in asdict(self).items() if value}
        return json.dumps({"format": FORMAT} | given).encode()

    @classmethod
    def from_json(cls, text: bytes | str) -> Self:
        fields = dict(json.loads(text))
        check_format("the model's layout", fields.pop("format"), FORMAT)
        layout: Self = typed(fields, cls)
        return layout

    @property
    def dtype(self) -> type[np.floating[Any]]:
        is_double = any(entry.dtype == "float64" for entry in self.part(TRAINED))
        return np.float64 if is_double else np.float32

    def part(self, part: str) -> list[Entry]:
        return [entry for entry in self.tensors if entry.part == part]

    def size(self, part: str) -> int:
        return sum(math.prod(entry.shape) for entry in self.part(part))

    def flat(self, part: str, arrays: Mapping[str, Any]) -> Array:
        pieces = (np.ravel(arrays[entry.names[0]]) for entry in self.part(part))
        return np.concatenate([np.zeros(0), *pieces], dtype=self.dtype)

    def named(self, weights: Array, buffers: Array | None) -> dict[str, Array]:
        """Views of both, by each of the tensors' names."""
        named: dict[str, Array] = {}
        for part, flat in (TRAINED, weights), (MEASURED, buffers):
            for entry in self.part(part):
                if flat is not None:
                    piece, flat = np.split(flat, [math.prod(entry.shape)])
                    named |= dict.fromkeys(entry.names, piece.reshape(entry.shape))
        return named

    def check(self, runs: "Layout") -> None:
        """An InputError that says where this model differs from the run's."""
        for ours, theirs in zip_longest(self.tensors, runs.tensors, fillvalue="nothing"):
            if ours != theirs:
                raise InputError(
                    f"this module is not the run's: it has {ours} where the run's has {theirs}"
                )
        if self.frozen != runs.frozen:
            raise InputError(
                "this module's frozen parameters differ from the run's: load the same ones at "
                "every site, or set the same seed before you build it"
            )


class Loop:
    """A user's own loop as the master's problem. A site's copy can also take a turn."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.buffer_count = layout, layout.size(MEASURED)
        self.start: Array = np.zeros(layout.size(TRAINED), layout.dtype)
        self.buffers: Array = np.zeros(self.buffer_count, layout.dtype)
        self.final: Array | None = None
        self.metrics: dict[str, float] = {}
        self.shapes = [entry.shape for entry in layout.part(TRAINED)]

    def initial_weights(self) -> Array:
        return self.start

    def gradient(self, weights: Array, rng: Rng) -> Array:
        raise NotImplementedError

    def load_buffers(self, buffers: Array) -> None:
        self.buffers = buffers

    def fixed_state(self) -> bytes:
        return self.layout.to_json()

    def load_fixed_state(self, state: bytes) -> None:
        self.layout.check(Layout.from_json(state))
