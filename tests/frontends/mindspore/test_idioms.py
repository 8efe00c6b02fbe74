"""Spellings that public text and detection programs use. The values are MindSpore 2.10's."""

import pickle

import mindspore as ms
import mindspore.numpy as mnp
import numpy as np
import pytest
from mindspore import Tensor, ops
from mindspore import dataset as ds

pytestmark = pytest.mark.usefixtures("release_2")


def test_an_array_of_one_element_is_a_number_whatever_its_rank():
    token = Tensor([[0.1, 0.7, 0.2]]).argmax(1).asnumpy()
    assert int(token) == 1
    assert float(np.round(Tensor([[0.75]]).asnumpy() * 2)) == 2
    assert type(token.sum()) is np.int64
    assert repr(token) == repr(np.array([1], token.dtype))
    assert type(pickle.loads(pickle.dumps(token))) is np.ndarray


def test_an_array_of_one_element_shares_its_tensors_memory():
    x = Tensor([1.0])
    x.asnumpy()[0] = 4
    assert x.item() == 4


def test_a_row_may_be_a_generator():
    class Pairs:
        def __len__(self):
            return 2

        def __getitem__(self, n):
            return (column[n] for column in ([1, 2], [30, 40]))

    rows = ds.GeneratorDataset(Pairs(), ["a", "b"], shuffle=False)
    assert [(int(a), int(b)) for a, b in rows] == [(1, 30), (2, 40)]


def test_methods_can_be_called_on_the_class():
    assert Tensor.float(Tensor([1, 2])).dtype is ms.float32


def test_data_shares_memory_but_no_gradient():
    x = Tensor([1.0, 2.0])
    assert ms.grad(lambda x: (x.data * x).sum())(x).tolist() == [1, 2]
    x.data[0] = 5
    assert x.tolist() == [5, 2]
    x.data = Tensor([3.0, 4.0])
    assert x.tolist() == [3, 4]


SQUARE = [[1, 2], [3, 4]]
CALLS = {
    "triu": (lambda x: mnp.triu(x, k=1), [[0, 2], [0, 0]]),
    "tril": (lambda x: mnp.tril(x, k=-1), [[0, 0], [3, 0]]),
    "swapaxes": (lambda x: mnp.swapaxes(x, axis1=0, axis2=1), [[1, 3], [2, 4]]),
    "tile": (lambda x: mnp.tile(x[0], reps=2), [1, 2, 1, 2]),
    "eye": (lambda x: mnp.eye(2, 3, 1), [[0, 1, 0], [0, 0, 1]]),
    "eye, off by NumPy's integer": (lambda x: mnp.eye(2, 2, np.int64(1)), [[0, 1], [0, 0]]),
    "swapaxes, one named": (lambda x: mnp.swapaxes(x, 0, axis2=1), [[1, 3], [2, 4]]),
    "repeat_interleave": (lambda x: x[:1].repeat_interleave(2, dim=0), [[1, 2], [1, 2]]),
    "inner": (lambda x: ops.inner(x, x), [[5, 11], [11, 25]]),
    "mv": (lambda x: ops.mv(x, x[0]), [5, 11]),
    "bincount": (lambda x: mnp.bincount(x.view(-1) // 2, minlength=4), [1, 2, 1, 0]),
    "weighted": (lambda x: ops.bincount(x[0] // 3, x[1].float()), [7]),
}


@pytest.mark.parametrize(("call", "expected"), CALLS.values(), ids=CALLS)
def test_call(call, expected):
    assert call(Tensor(SQUARE)).tolist() == expected


def test_numpys_functions_keep_the_arguments_that_gradloom_released():
    x = Tensor(SQUARE)
    assert mnp.triu(input=x, diagonal=1).tolist() == [[0, 2], [0, 0]]
    assert mnp.tril(x, diagonal=-1).tolist() == [[0, 0], [3, 0]]
    for swapped in mnp.swapaxes(x, axis0=0, axis1=1), mnp.swapaxes(x, 0, axis1=1):
        assert swapped.tolist() == [[1, 3], [2, 4]]
    for tiled in mnp.tile(x[0], 1, 2), mnp.tile(x[0], dims=(1, 2)):
        assert tiled.tolist() == [[1, 2, 1, 2]]
    assert mnp.eye(2, 2, ms.int32).dtype is ms.int32
    assert mnp.eye(2, dtype=None).dtype is ms.float32
    with pytest.raises(TypeError, match="given twice among k, diagonal"):
        mnp.tril(x, k=0, diagonal=1)
