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
from byzmd.common.wire.packing import BF16, INT4, INT8, Packed, packed_bytes, unpack

CHUNK_BYTES = 2**20
SMALLEST_CHUNK = 2**16
"""But for the last piece: a peer cannot keep the reader busy with a byte at a time."""
DTYPES: dict["pb.DType.ValueType", np.dtype[Any]] = {
    pb.DTYPE_FLOAT32: np.dtype("<f4"),
    pb.DTYPE_FLOAT64: np.dtype("<f8"),
    pb.DTYPE_BYTES: np.dtype("u1"),
}
PACKINGS = {pb.DTYPE_BF16: BF16, pb.DTYPE_INT8: INT8, pb.DTYPE_INT4: INT4}
_CODES: dict[object, "pb.DType.ValueType"] = {
    kind: code for kinds in (DTYPES, PACKINGS) for code, kind in kinds.items()
}
_PATHS = "report.tensor", "ask.weights", "finish.model", "fixed_state", "chunk"
HOLDERS = {path.partition(".")[0]: path for path in _PATHS}
"""For each kind of message that has a piece, the field whose `data` it is."""
_GETTERS = {kind: attrgetter(path) for kind, path in HOLDERS.items()}
LARGE = 2**17
"""From this size on a piece goes in front: below it, the copies cost less than avoiding them. Each
length before it is a varint of three bytes."""
LONGEST_FRONT = 12
"""Three fields deep, each with a tag and such a length."""

Payload = Array | Packed
Message = TypeVar("Message", pb.MasterMessage, pb.WorkerMessage)
Piece = bytes | memoryview
checksum = xxhash.xxh3_64_intdigest


def dtype_code(array: Array) -> "pb.DType.ValueType":
    return _CODES[array.dtype]


def describe(array: Payload, head: pb.Tensor) -> memoryview:
    """Enter its type, size and checksum in `head`, and return its bytes."""
    if isinstance(array, Packed):
        data, head.dtype = array.data.data, _CODES[array.codec]
    else:
        data, head.dtype = np.ascontiguousarray(array).view(np.uint8).data, dtype_code(array)
    head.size, head.checksum = array.size, checksum(data)
    return data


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
    message, kind = head, str(head.WhichOneof("kind"))
    data = describe(array, holder := _GETTERS[kind](head))
    for offset in range(0, len(data) or 1, CHUNK_BYTES):
        if offset:
            message, kind = type(head)(chunk=pb.Chunk(offset=offset)), "chunk"
            holder = message.chunk
        if len(piece := data[offset : offset + CHUNK_BYTES]) < LARGE:
            holder.data = bytes(piece)
            yield message.SerializeToString()
        else:
            front = _front(head.DESCRIPTOR, kind, len(piece))
            yield b"".join((front, piece, message.SerializeToString()))


def decode(sort: type[Message], raw: bytes) -> tuple[Message, Piece]:
    """The message, and the piece that it carries, if any. A PeerError if `raw` is no message."""
    try:
        if len(raw) > LARGE and (found := _piece_in_front(sort.DESCRIPTOR, raw[:LONGEST_FRONT])):
            kind, start, stop = found
            message = sort.FromString(raw[stop:])
            if message.WhichOneof("kind") == kind and not _GETTERS[kind](message).data:
                return message, memoryview(raw)[start:stop]
        message = sort.FromString(raw)
    except DecodeError:
        raise PeerError("bytes that are no message") from None
    holder = _GETTERS.get(message.WhichOneof("kind") or "")
    return message, holder(message).data if holder else b""


@functools.lru_cache(64)
def _piece_in_front(descriptor: Any, raw: bytes) -> tuple[str, int, int] | None:
    """The kind of message that begins with these bytes, and where its piece starts and stops."""
    field = descriptor.fields_by_number.get(raw[0] >> 3)
    if not field or field.name not in HOLDERS:
        return None
    start = len(_front(descriptor, field.name, LARGE))
    size = raw[start - 3] & 127 | (raw[start - 2] & 127) << 7 | (raw[start - 1] & 127) << 14
    is_front = raw.startswith(_front(descriptor, field.name, size))
    return (field.name, start, start + size) if is_front else None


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
