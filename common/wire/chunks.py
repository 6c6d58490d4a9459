"""Tensors on the wire: raw bytes in pieces, so that no message grows with the model.

The protobuf library would copy each piece three times more on its way out, and twice on its way
in. But a field that comes twice is merged by any parser, so a piece can travel as a field of its
own in front of the rest of its message, and be cut out again without a copy.
"""

import functools
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
import xxhash
from google.protobuf.message import DecodeError

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import Array, PeerError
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
_PATHS = "report.tensor", "ask.weights", "finish.model", "fixed_state", "chunk"
HOLDERS = {path.partition(".")[0]: path for path in _PATHS}
"""For each kind of message that has a piece, the field whose `data` it is."""
LARGE = 2**14
"""From this size on a piece goes in front, and each length before it is a varint of three bytes."""

Payload = Array | Packed
Message = TypeVar("Message", pb.MasterMessage, pb.WorkerMessage)
Piece = bytes | memoryview
checksum = xxhash.xxh3_64_intdigest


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

    def add(self, offset: int, data: Piece, keep: bool = True) -> None:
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


def encode(head: pb.MasterMessage | pb.WorkerMessage, array: Payload) -> Iterator[bytes]:
    """`head` with `array` as its tensor, then the chunks that follow."""
    message = head
    for offset, piece in split(array, _holder(head)):
        if offset:
            message = type(head)(chunk=pb.Chunk(offset=offset))
        if len(piece) < LARGE:
            _holder(message).data = bytes(piece)
            yield message.SerializeToString()
        else:
            front = _front(head.DESCRIPTOR, message.WhichOneof("kind"), len(piece))
            yield b"".join((front, piece, message.SerializeToString()))


def decode(sort: type[Message], raw: bytes) -> tuple[Message, Piece]:
    """The message, and the piece that it carries, if any. A PeerError if `raw` is no message."""
    field = sort.DESCRIPTOR.fields_by_number.get(raw[0] >> 3) if len(raw) > LARGE else None
    if field and field.name in HOLDERS:
        start = len(_front(sort.DESCRIPTOR, field.name, LARGE))
        size = raw[start - 3] & 127 | (raw[start - 2] & 127) << 7 | (raw[start - 1] & 127) << 14
        if start + size < len(raw) and raw.startswith(_front(sort.DESCRIPTOR, field.name, size)):
            message = _parse(sort, raw[start + size :])
            if message.WhichOneof("kind") == field.name and not _holder(message).data:
                return message, memoryview(raw)[start : start + size]
    message = _parse(sort, raw)
    return message, _holder(message).data if message.WhichOneof("kind") in HOLDERS else b""


def _parse(sort: type[Message], raw: bytes) -> Message:
    try:
        return sort.FromString(raw)
    except DecodeError:
        raise PeerError("bytes that are no message") from None


def _holder(message: Any) -> Any:
    return attrgetter(HOLDERS[message.WhichOneof("kind")])(message)


@functools.lru_cache(64)
def _front(descriptor: Any, kind: str, size: int) -> bytes:
    """The tag and the length of each field around a piece of `size` bytes."""
    names, front = [*HOLDERS[kind].split("."), "data"], bytearray()
    for depth, name in enumerate(names, 1):
        field, length = descriptor.fields_by_name[name], size + 4 * (len(names) - depth)
        front += bytes([field.number << 3 | 2, length & 127 | 128, length >> 7 & 127 | 128])
        front.append(length >> 14 & 127)
        descriptor = field.message_type
    return bytes(front)
