"""The compiled kernel, held to the NumPy loop that it stands in for."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from byzmd.common.defenses.auto import passes

pytestmark = pytest.mark.skipif(
    not (passes.kernel or shutil.which("gcc")), reason="no C compiler, so no kernel"
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, passes.KERNEL_SEATS), st.integers(0, 1600), st.integers(-10, 10))
def test_it_moves_and_multiplies_as_numpy_does(seats, dim, power):
    rng = np.random.default_rng(dim)
    old, rows = (10.0**power * (1 + rng.standard_normal((2, seats, dim)))).astype(np.float32)
    rates = (rng.random(seats) * (rng.random(seats) > 0.2)).astype(np.float32)
    found, expected = ((old.copy(), np.zeros((2, seats, seats))) for _ in range(2))
    first, stop = sorted(rng.integers(dim + 1, size=2).tolist()) if dim % 2 else (0, dim)
    passes.kernel.advance(found[0], rows, rates, found[1], first, stop)
    passes._advance(expected[0][:, first:stop], rows[:, first:stop], rates, expected[1])
    for ours, numpys in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, numpys, rtol=0, atol=2e-6 * abs(numpys).max(initial=0))
    assert np.array_equal(found[0][rates == 0], old[rates == 0])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 70), st.integers(0, 3000), st.integers(-10, 10))
def test_it_surveys_as_numpy_does(seats, dim, power):
    drawn = np.random.default_rng(dim).standard_normal((4 + seats, dim))
    numbers = (10.0**power * (1 + drawn)).astype(np.float32)
    found, expected = np.zeros((2, 4, seats))
    passes.kernel.survey(numbers[4:], numbers[0], tuple(numbers[1:4]), found)
    passes._survey(numbers[4:], numbers[0], tuple(numbers[1:4]), expected)
    np.testing.assert_allclose(found, expected, rtol=0, atol=4e-6 * abs(expected).max())


def test_it_refuses_arrays_that_do_not_fit():
    rows, rates, totals = np.ones((3, 8), np.float32), np.ones(3, np.float32), np.zeros((6, 3))
    for misfit in [
        (rows[:2].copy(), rows, rates, totals),
        (rows.copy(), rows, rates[:0], totals),
        (rows.copy(), rows, rates, totals[:3]),
        (rows.copy()[:, ::2], rows[:, :4].copy(), rates, totals),
    ]:
        with pytest.raises((TypeError, ValueError)):
            passes.kernel.advance(*misfit, 0, 4)
    for band in (-1, 8), (0, 9):
        with pytest.raises(ValueError, match="do not fit"):
            passes.kernel.advance(rows.copy(), rows, rates, totals, *band)
    for misfit in (rows[:2], rows[0], tuple(rows)), (rows, rows[0], (*rows[:2], rows[2, :7])):
        with pytest.raises(ValueError, match="do not fit"):
            passes.kernel.survey(*misfit, np.zeros((4, 3)))
