"""Messages that carry a piece of a tensor, to and from bytes.

The protobuf library would copy each piece three times more on its way out, and twice on its way
in. But a field that comes twice is merged by any parser, so a piece can travel as a field of its
own in front of the rest of its message, and be cut out again without a copy.
"""

import functools
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, TypeVar

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.wire import chunks

Message = TypeVar("Message", pb.MasterMessage, pb.WorkerMessage)
Piece = bytes | memoryview

HOLDERS = {
    "report": "report.tensor",
    "ask": "ask.weights",
    "finish": "finish.model",
    "fixed_state": "fixed_state",
    "chunk": "chunk",
}
"""For each kind of message that has a piece, the field whose `data` it is."""
LARGE = 2**14
"""From this size on a piece goes in front, and each length before it is a varint of three bytes."""


def encode(head: pb.MasterMessage | pb.WorkerMessage, array: chunks.Payload) -> Iterator[bytes]:
    """`head` with `array` as its tensor, then the chunks that follow."""
    message = head
    for offset, piece in chunks.split(array, _holder(head)):
        if offset:
            message = type(head)(chunk=pb.Chunk(offset=offset))
        if len(piece) < LARGE:
            _holder(message).data = bytes(piece)
            yield message.SerializeToString()
        else:
            front = _front(head.DESCRIPTOR, message.WhichOneof("kind"), len(piece))
            yield b"".join((front, piece, message.SerializeToString()))


def decode(sort: type[Message], raw: bytes) -> tuple[Message, Piece]:
    """The message, and the piece that it carries, if any. A DecodeError if `raw` is no message."""
    field = sort.DESCRIPTOR.fields_by_number.get(raw[0] >> 3) if len(raw) > LARGE else None
    if field and field.name in HOLDERS:
        start = len(_front(sort.DESCRIPTOR, field.name, LARGE))
        size = raw[start - 3] & 127 | (raw[start - 2] & 127) << 7 | (raw[start - 1] & 127) << 14
        if start + size < len(raw) and raw.startswith(_front(sort.DESCRIPTOR, field.name, size)):
            message = sort.FromString(raw[start + size :])
            if message.WhichOneof("kind") == field.name and not _holder(message).data:
                return message, memoryview(raw)[start : start + size]
    message = sort.FromString(raw)
    return message, _holder(message).data if message.WhichOneof("kind") in HOLDERS else b""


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
