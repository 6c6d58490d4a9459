"""Fewer bytes for a tensor: bfloat16, or small integers with a scale for each block."""

from typing import NamedTuple

import numpy as np

from byzmd.common import Array, State
from byzmd.common.brief import CODECS

BF16, INT8, INT4 = CODECS
BITS = {INT8: 8, INT4: 4}
BLOCK = 512
"""Numbers that share a scale. It adds 0.8% to int8, and an outlier coarsens only its block."""


class Packed(NamedTuple):
    codec: str
    size: int
    """How many numbers."""
    data: Array
    """As bytes: each number's upper two; or all the float32 scales, then all the integers."""


def part_of(tensor: Array | Packed, start: int, stop: int) -> Array | Packed:
    """Some of its numbers. For integers, `start` is the first of a block."""
    if not isinstance(tensor, Packed):
        return tensor[start:stop]
    codec, size, data = tensor
    if codec == BF16:
        return Packed(codec, stop - start, data[2 * start : 2 * stop])
    scales = data[_scale_bytes(start) : _scale_bytes(stop)]
    steps = data[_scale_bytes(size) :][_step_bytes(codec, start) : _step_bytes(codec, stop)]
    return Packed(codec, stop - start, np.concatenate([scales, steps]))


def packed_bytes(codec: str, size: int) -> int:
    return 2 * size if codec == BF16 else _scale_bytes(size) + _step_bytes(codec, size)


def _scale_bytes(size: int) -> int:
    return 4 * -(-size // BLOCK)


def _step_bytes(codec: str, size: int) -> int:
    return -(-size * BITS[codec] // 8)


def pack(codec: str, numbers: Array) -> Packed:
    """Round to the nearest. What is not finite in float32 unpacks as not finite."""
    with np.errstate(all="ignore"):
        single = numbers.astype("<f4", copy=False)
        if codec == BF16:
            bits = single.view("<u4")
            halves = ((bits + (0x7FFF + (bits >> 16 & 1))) >> 16).astype("<u2")
            halves[np.isnan(single)] = 0x7FC0  # Rounding could carry a NaN's bits over into a zero.
            return Packed(codec, numbers.size, halves.view(np.uint8))
        blocks = np.pad(single, (0, -single.size % BLOCK)).reshape(-1, BLOCK)
        most = 2 ** (BITS[codec] - 1) - 1
        scales = np.maximum(blocks.max(1), -blocks.min(1)) / np.float32(most)
        blocks /= np.where(scales > 0, scales, 1)[:, None]
        steps = np.rint(blocks, out=blocks).clip(-most, most, out=blocks).astype(np.int8).ravel()
    if codec == INT4:
        steps = steps[::2] & 15 | steps[1::2] << 4
    data = np.concatenate([scales.astype("<f4").view(np.uint8), steps.view(np.uint8)])
    return Packed(codec, numbers.size, data[: packed_bytes(codec, numbers.size)])


def unpack(packed: Packed) -> Array:
    """In float32, to the same bits on any machine. Any bytes of the right length are safe."""
    if packed.codec == BF16:
        return np.asarray((packed.data.view("<u2").astype("<u4") << 16).view("<f4"))
    start = _scale_bytes(packed.size)
    numbers = np.repeat(packed.data[:start].view("<f4"), BLOCK)[: packed.size]
    steps = packed.data[start:].view(np.int8)
    if packed.codec == INT4:
        steps = np.stack([steps << 4 >> 4, steps >> 4], axis=1).ravel()[: packed.size]
    with np.errstate(all="ignore"):
        numbers *= steps
    return numbers


class Feedback:
    """Packs one sender's reports. What rounding loses of one is added to the next."""

    def __init__(self, codec: str) -> None:
        self._codec = codec
        self._lost: Array | float = 0.0

    def pack(self, numbers: Array) -> Packed:
        with np.errstate(all="ignore"):
            owed = numbers + self._lost
            packed = pack(self._codec, owed)
            owed -= unpack(packed)
        self._lost = owed if np.isfinite(owed).all() else 0.0
        return packed


class Reference:
    """The weights as the workers know them, when they are sent as packed differences.

    Each difference is taken from what the workers have, so rounding never adds up. Four bits are
    enough for a step, but not for the whole first weights, or for a model that is measured.
    """

    def __init__(self, codec: str, weights: Array) -> None:
        self._codec, self._finer = codec, INT8 if codec == INT4 else codec
        self.state: State = {"weights": np.zeros_like(weights)}
        self._follow(self._finer, weights)

    @property
    def weights(self) -> Array:
        return self.state["weights"]

    @property
    def difference(self) -> Packed | None:
        """What led to `weights` from the round before; None after a checkpoint was restored."""
        return self._difference if self._followed is self.weights else None

    def follow(self, weights: Array) -> None:
        self._follow(self._codec, weights)

    def _follow(self, codec: str, weights: Array) -> None:
        self._difference, self._followed = pack(codec, weights - self.weights), self.weights
        self._followed += unpack(self._difference)

    def toward(self, weights: Array) -> Packed | None:
        """For a measurement after a step, when the workers still have the weights from before."""
        if self.difference is None:
            return None
        return pack(self._finer, weights - self.weights + unpack(self.difference))
