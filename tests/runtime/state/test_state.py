import copy

import numpy as np
import pytest

from gradloom.compiler.errors import OpError
from gradloom.compiler.ir.types import ALIGNMENT
from gradloom.runtime import State


@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (2, 3, 4, 5), (2, 0, 1, 3), (700, 1000)])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, bool])
def test_what_is_stored_is_read_back(shape, dtype):
    value = np.asarray(np.random.default_rng(0).integers(0, 9, shape), dtype)
    found = State(value).read()
    np.testing.assert_array_equal(found, value, strict=True)
    assert found.flags.c_contiguous


def test_no_array_is_shared_with_the_caller():
    value = np.zeros(3, np.float32)
    state = State(value)
    value += 1
    earlier = state.read()
    state.write(value)
    value += 1
    assert (earlier.tolist(), state.read().tolist()) == ([0, 0, 0], [1, 1, 1])


def test_a_write_keeps_the_address_that_kernels_hold():
    state = State(np.zeros((2, 3, 4, 5), np.float32))
    address = state.view.ctypes.data
    state.write(np.ones((2, 3, 4, 5), np.float32))
    assert state.view.ctypes.data == address
    assert address % ALIGNMENT == 0


@pytest.mark.parametrize("value", [np.zeros(1, np.float32), np.zeros(3, np.float64)])
def test_a_write_neither_broadcasts_nor_converts(value):
    with pytest.raises(OpError, match=r"to state of type f32\[3\]"):
        State(np.zeros(3, np.float32)).write(value)


def test_a_deep_copy_is_laid_out_like_the_original_and_apart_from_it():
    state = State(np.ones((2, 3, 4, 5), np.float32))
    twin = copy.deepcopy(state)
    state.write(state.read() * 2)
    assert (twin.read() == 1).all()
    assert twin.view.strides == state.view.strides
    assert twin.view.ctypes.data % ALIGNMENT == 0
