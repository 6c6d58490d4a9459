"""A user's own training loop, of which byzmd knows only the tensors."""

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.problems.layout import MEASURED, TRAINED, Layout


class Loop:
    """The master's copy. A site's can also take a turn of training."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.buffer_count = layout, layout.size(MEASURED)
        self.start: Array = np.zeros(layout.size(TRAINED), layout.dtype)
        self.buffers: Array = np.zeros(self.buffer_count, layout.dtype)
        self.shapes = [entry.shape for entry in layout.part(TRAINED)]
        self.final: Array | None = None

    def initial_weights(self) -> Array:
        return self.start

    def gradient(self, weights: Array, rng: np.random.Generator) -> Array:
        raise NotImplementedError

    def load_buffers(self, buffers: Array) -> None:
        self.buffers = buffers

    def fixed_state(self) -> bytes:
        return self.layout.to_json()

    def load_fixed_state(self, state: bytes) -> None:
        self.layout.check(Layout.from_json(state))
