"""Frames are plain protobuf both ways, so a peer needs nothing but the .proto file."""

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.errors import PeerError
from byzmd.common.wire.chunks import CHUNK_BYTES, LARGE, decode, encode

HEADS = [
    (pb.WorkerMessage(report=pb.Report(number=7, facts="{}")), lambda m: m.report.tensor),
    (pb.MasterMessage(ask=pb.Ask(number=7)), lambda m: m.ask.weights),
    (pb.MasterMessage(finish=pb.Finish(rounds=7)), lambda m: m.finish.model),
    (pb.MasterMessage(fixed_state=pb.Tensor()), lambda m: m.fixed_state),
]


@pytest.mark.parametrize(("head", "tensor"), HEADS)
@pytest.mark.parametrize("size", [0, LARGE - 1, LARGE, CHUNK_BYTES, 2 * CHUNK_BYTES + LARGE])
def test_the_library_reads_our_frames_and_we_read_its(head, tensor, size):
    sort, array = type(head), np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)
    ours = list(encode(sort.FromString(head.SerializeToString()), array))
    first, *rest = messages = [sort.FromString(frame) for frame in ours]
    assert tensor(first).data + b"".join(m.chunk.data for m in rest) == array.tobytes()
    assert tensor(first).size == size
    assert [m.chunk.offset for m in rest] == list(range(CHUNK_BYTES, size, CHUNK_BYTES))
    for frames in ours, [message.SerializeToString() for message in messages]:
        assert b"".join(decode(sort, frame)[1] for frame in frames) == array.tobytes()
    assert isinstance(decode(sort, ours[0])[1], memoryview) == (size >= LARGE)


@given(st.integers(-30, 14), st.integers(0, 255), st.binary(max_size=6))
def test_a_damaged_frame_means_what_it_means_to_the_library(place, byte, extra):
    [frame] = encode(pb.WorkerMessage(report=pb.Report(number=7)), np.ones(LARGE, np.uint8))
    raw = bytearray(frame)
    raw[place] = byte
    raw = bytes(raw) + extra
    try:
        plain = pb.WorkerMessage.FromString(raw)
    except DecodeError:
        with pytest.raises(PeerError):
            decode(pb.WorkerMessage, raw)
    else:
        message, piece = decode(pb.WorkerMessage, raw)
        assert message.report.number == plain.report.number
        assert bytes(piece) == plain.report.tensor.data + plain.chunk.data
