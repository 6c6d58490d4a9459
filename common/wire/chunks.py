"""Tensors on the wire: raw bytes in pieces, so that no message grows with the model."""

from typing import Any

import numpy as np
import xxhash

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.arrays import Array
from byzmd.common.wire.packing import BF16, INT8, Packed, packed_bytes, unpack

CHUNK_BYTES = 2**20
SMALLEST_CHUNK = 2**16
"""But for the last piece: a peer cannot keep the reader busy with a byte at a time."""
DTYPES: dict["pb.DType.ValueType", np.dtype[Any]] = {
    pb.DTYPE_FLOAT32: np.dtype("<f4"),
    pb.DTYPE_FLOAT64: np.dtype("<f8"),
    pb.DTYPE_BYTES: np.dtype("u1"),
}
PACKINGS = {pb.DTYPE_BF16: BF16, pb.DTYPE_INT8: INT8}
_CODES: dict[object, "pb.DType.ValueType"] = {
    kind: code for kinds in (DTYPES, PACKINGS) for code, kind in kinds.items()
}

Payload = Array | Packed


class PeerError(Exception):
    """The other side broke the protocol. The text completes the sentence "it sent ..."."""


def checksum(data: bytes | memoryview) -> int:
    return xxhash.xxh3_64_intdigest(data)


def dtype_code(array: Array) -> "pb.DType.ValueType":
    return _CODES[array.dtype]


def split(array: Payload, head: pb.Tensor) -> list[tuple[int, memoryview]]:
    """Describe `array` in `head`, and return each piece with its offset. The first is `head`'s."""
    if isinstance(array, Packed):
        data, head.dtype = array.data.data, _CODES[array.codec]
    else:
        data, head.dtype = np.ascontiguousarray(array).view(np.uint8).data, dtype_code(array)
    head.size = array.size
    head.checksum = checksum(data)
    offsets = range(0, max(len(data), 1), CHUNK_BYTES)
    return [(offset, data[offset : offset + CHUNK_BYTES]) for offset in offsets]


class Assembler:
    """Checks a tensor's pieces, and copies each straight into `target`.

    Only for a packed tensor does it allocate, and then no more than the target's own size allows.
    """

    def __init__(self, head: pb.Tensor, target: Array, may_be_packed: bool = False) -> None:
        codec = PACKINGS.get(head.dtype) if may_be_packed else None
        if not codec and head.dtype != dtype_code(target):
            raise PeerError(f"numbers of another type than {target.dtype}")
        if head.size != target.size:
            raise PeerError(f"{head.size:,} numbers in place of {target.size:,}")
        self._numbers, self._packed = target, None
        if codec:
            target = np.empty(packed_bytes(codec, target.size), np.uint8)
            self._packed = Packed(codec, head.size, target)
        self._target = target.view(np.uint8).data
        self._checksum, self._digest = head.checksum, xxhash.xxh3_64()
        self._filled = 0

    @property
    def done(self) -> bool:
        return self._filled == len(self._target)

    def heartbeat(self) -> pb.Heartbeat:
        return pb.Heartbeat(done=self._filled, total=len(self._target))

    def add(self, offset: int, data: bytes | memoryview, keep: bool = True) -> None:
        """Take the next piece. Unless `keep`, it is checked and the target left alone."""
        end, size = offset + len(data), len(self._target)
        if offset != self._filled:
            raise PeerError("a chunk out of order")
        if end > size or len(data) > CHUNK_BYTES or (end < size and len(data) < SMALLEST_CHUNK):
            raise PeerError(f"a chunk of the wrong length, {len(data):,} bytes")
        self._digest.update(data)
        if end == size and self._digest.intdigest() != self._checksum:
            raise PeerError("numbers that do not match their checksum")
        if keep:
            self._target[offset:end] = data
        self._filled = end
        if keep and self._packed and end == size:
            self._numbers[:] = unpack(self._packed)
