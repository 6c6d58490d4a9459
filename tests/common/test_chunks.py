import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.errors import PeerError
from byzmd.common.wire.chunks import CHUNK_BYTES, SMALLEST_CHUNK, Assembler, describe

PER_CHUNK = CHUNK_BYTES // 4
VALUES = np.random.default_rng(0).normal(size=2 * PER_CHUNK + 5).astype(np.float32)


def pieces(array):
    head = pb.Tensor()
    data = bytes(describe(array, head))
    return head, [(at, data[at : at + CHUNK_BYTES]) for at in range(0, len(data) or 1, CHUNK_BYTES)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [0, 1, PER_CHUNK - 1, PER_CHUNK, PER_CHUNK + 1, VALUES.size])
def test_a_tensor_arrives_whole_in_pieces_of_bounded_size(size, dtype):
    array, target = VALUES[:size].astype(dtype), np.empty(size, dtype)
    head, parts = pieces(array)
    assembler = Assembler(head, target)
    for offset, data in parts:
        assert len(data) <= CHUNK_BYTES
        assembler.add(offset, data)
    assert assembler.done
    np.testing.assert_array_equal(target, array)


def test_pieces_that_are_not_kept_leave_the_target_alone():
    (head, parts), target = pieces(VALUES), np.zeros_like(VALUES)
    assembler = Assembler(head, target)
    for offset, data in parts:
        assembler.add(offset, data, keep=False)
    assert assembler.done and not target.any()


@given(st.integers(0, 3), st.integers(0, 2**64 - 1))
def test_a_head_of_another_size_or_type_is_refused_before_any_data(dtype, size):
    if (dtype, size) != (pb.DTYPE_FLOAT32, 7):
        with pytest.raises(PeerError):
            Assembler(pb.Tensor(dtype=dtype, size=size), np.zeros(7, np.float32))


EDITS = st.tuples(
    st.integers(0, 2),
    st.sampled_from([0, 0, 0, 0, 1, -1, CHUNK_BYTES, 2**63]),
    st.sampled_from([None, None, None, 0, 1, SMALLEST_CHUNK]),
    st.sampled_from([b"", b"", b"", b"", b"x"]),
    st.sampled_from([False, False, False, True]),
)


@given(st.lists(EDITS, max_size=5), st.integers(0, 3))
def test_any_sequence_of_pieces_gives_the_true_tensor_or_none_and_stays_in_its_row(edits, good):
    head, parts = pieces(VALUES)
    matrix = np.zeros((3, VALUES.size), np.float32)
    sent = parts[:good]
    for index, shift, cut, extra, flip in edits:
        offset, data = parts[index]
        sent.append((offset + shift, (bytes([data[0] ^ flip]) + data[1:])[:cut] + extra))
    assembler = Assembler(head, matrix[1])
    try:
        for offset, data in sent:
            assembler.add(offset, data)
    except PeerError:
        assert sent != parts[: len(sent)]
    assert not matrix[[0, 2]].any()
    assert not assembler.done or np.array_equal(matrix[1], VALUES)
