"""What a tensor tells about itself, and the memory that it takes from other libraries."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, Tensor, ops
from mindspore.utils import dlpack

from gradloom.compiler.errors import GradloomError

GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "part",
    [
        lambda x: x,
        lambda x: x[1],
        lambda x: x[:, 1:, ::2],
        lambda x: x.T,
        lambda x: x.swapaxes(0, 1)[2],
        lambda x: x.diagonal(1, 1, 2),
        lambda x: x.T.reshape(4, 6),
    ],
)
def test_a_view_lies_as_it_does_in_numpy(part, release_2):
    found, wanted = part(Tensor(GRID)), part(GRID)
    offset = wanted.ctypes.data - GRID.ctypes.data if np.shares_memory(wanted, GRID) else 0
    assert found.stride() == [step // 4 for step in wanted.strides]
    assert found.storage_offset() == offset // 4
    assert found.is_contiguous() == wanted.flags.c_contiguous
    assert found.strides == wanted.copy().strides and found.contiguous().is_contiguous()


def test_data_ptr_tells_tied_weights_from_equal_ones(release_2):
    weight = Parameter(GRID)
    assert weight.data_ptr() == weight.T.data_ptr() == weight[0, 0, 1:].data_ptr() - 4
    assert weight.data_ptr() != weight.copy().data_ptr()


def test_transposed_matrices():
    numbers = GRID * (1 + 2j)
    assert Tensor(GRID).mT.tolist() == GRID.mT.tolist()
    assert Tensor(numbers).mH.tolist() == numbers.mT.conj().tolist()
    assert Tensor(numbers[0]).H.tolist() == numbers[0].T.conj().tolist()
    with pytest.raises(GradloomError, match="H is for a matrix"):
        Tensor(GRID).H  # noqa: B018


@pytest.mark.parametrize("index", [7, (0, 1, 3)])
def test_itemset_changes_a_copy(index):
    x = Tensor(GRID)
    assert x.itemset(index, -1).tolist() == np.where(GRID == 7, -1, GRID).tolist()
    assert 7 in x and -1 not in x


def test_bytes_keep_every_bit_as_another_type(device):
    signalling_nan = np.int32([0x7F800001, -2])
    there_and_back = ms.jit(lambda x: x.view(ms.float32).view(ms.uint8))
    assert there_and_back(Tensor(signalling_nan)).get_bytes() == signalling_nan.tobytes()
    with pytest.raises(GradloomError, match="cannot divide the last axis"):
        ops.zeros(3, ms.int8).view(ms.int16)


def test_a_buffer_is_shared_and_bytes_are_copied():
    buffer = bytearray(8)
    ms.frombuffer(buffer, dtype=ms.int16, count=2, offset=2)[1] = 5
    assert np.frombuffer(buffer, np.int16).tolist() == [0, 0, 5, 0]
    assert Tensor.convert_bytes_to_tensor(buffer, (2, 2), ms.int16).tolist() == [[0, 0], [5, 0]]
    with pytest.raises(GradloomError, match="cannot be read from this buffer"):
        ms.frombuffer(bytes(3), ms.int16)


def test_dlpack():
    array = GRID.copy()
    capsule = dlpack.to_dlpack(Tensor.from_dlpack(array))
    x = dlpack.from_dlpack(capsule)
    array[0, 0, 0] = 9
    assert x.tolist() == array.tolist()
    with pytest.raises(GradloomError, match="unused DLPack capsule"):
        dlpack.from_dlpack(capsule)


def test_round_gives_a_tensor_unless_it_has_digits():
    assert round(Tensor([1.26, 2.5])).tolist() == [1, 2]
    assert round(Tensor(1.26), 1) == 1.3
