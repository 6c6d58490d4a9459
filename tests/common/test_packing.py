import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.wire import chunks
from byzmd.common.wire.packing import (
    BLOCK,
    CODECS,
    Feedback,
    Packed,
    Reference,
    pack,
    packed_bytes,
    unpack,
)

NUMBERS = arrays(
    np.float32, st.integers(1, 2 * BLOCK + 3), elements=st.floats(-(2.0**100), 2.0**100, width=32)
)


@given(NUMBERS)
def test_rounding_is_within_half_a_step(numbers):
    errors = {codec: np.abs(unpack(pack(codec, numbers)) - numbers) for codec in CODECS}
    assert (errors["bf16"] <= np.abs(numbers) / 256 + 1e-37).all()
    for start in range(0, numbers.size, BLOCK):
        block = slice(start, start + BLOCK)
        assert errors["int8"][block].max() <= np.abs(numbers[block]).max() / 253 + 1e-37
        assert errors["int4"][block].max() <= np.abs(numbers[block]).max() / 13.9 + 1e-37


def test_int4_has_the_first_of_two_numbers_in_the_lower_half():
    data = pack("int4", np.array([7.0, -1, -7])).data
    assert data.tobytes() == np.float32(1).tobytes() + bytes([0xF7, 0x09])


def test_under_int4_the_first_weights_and_a_measured_model_have_eight_bits():
    start, step, model = np.random.default_rng(0).normal(size=(3, 1000))
    reference = Reference("int4", start)
    assert np.abs((held := reference.weights.copy()) - start).max() < 0.02
    reference.follow(start + step)
    assert reference.difference.codec == "int4"
    assert np.abs(held + unpack(reference.toward(model)) - model).max() < 0.04


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e300])
@pytest.mark.parametrize("codec", CODECS)
def test_what_is_not_finite_stays_so_and_does_not_spoil_later_reports(codec, bad):
    feedback = Feedback(codec)
    assert not np.isfinite(unpack(feedback.pack(np.array([1, bad])))).all()
    np.testing.assert_allclose(unpack(feedback.pack(np.array([1.0, -1.0]))), [1, -1], rtol=1e-6)


@pytest.mark.parametrize("codec", CODECS)
def test_nothing_drifts_in_either_direction(codec):
    gradient = np.array([1, 1e-3, -0.3337])
    feedback, reference = Feedback(codec), Reference(codec, np.zeros(3))
    total, at_worker = np.zeros(3), np.zeros(3)
    for number in range(1, 1001):
        total += unpack(feedback.pack(gradient))
        reference.follow(number * gradient)
        at_worker += unpack(reference.difference)
    assert (at_worker == reference.weights).all()
    errors = np.abs([total - 1000 * gradient, at_worker - 1000 * gradient])
    assert errors.max() < (0.08 if codec == "int4" else 0.005)


@given(st.sampled_from(CODECS), st.integers(1, 600), st.randoms(use_true_random=False))
def test_any_bytes_unpack_and_other_lengths_are_refused(codec, size, random):
    def assemble(length, may_be_packed=True):
        head, target = pb.Tensor(), np.zeros(size)
        data = np.frombuffer(random.randbytes(length), np.uint8)
        piece = chunks.describe(Packed(codec, size, data), head)
        with np.errstate(all="ignore"):
            chunks.Assembler(head, target, may_be_packed).add(0, piece)

    assemble(right := packed_bytes(codec, size))
    for arguments in (right - 1,), (right + 1,), (right, False):
        with pytest.raises(chunks.PeerError):
            assemble(*arguments)
