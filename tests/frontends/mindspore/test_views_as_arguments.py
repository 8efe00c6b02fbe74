"""A trace that was given a view serves views of other tensors, and other parts of the same one."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, Tensor, context


@pytest.fixture(autouse=True)
def pynative(fresh_context, release_2):
    context.set_context(mode=context.PYNATIVE_MODE)


def table(first):
    return np.arange(first, first + 12, dtype=np.float32).reshape(3, 4)


def once_read(array):
    tensor = Tensor(array)
    tensor.asnumpy()
    return tensor


ROOTS = [Tensor, Tensor.from_numpy, once_read, Parameter]
VIEWS = {
    "a row": lambda x, n: x[n],
    "the same type": lambda x, n: x.astype(x.dtype),
    "reshaped": lambda x, n: x.reshape(-1),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("root", ROOTS)
def test_a_view_of_a_view_has_this_calls_values(root, view, compilations):
    step = ms.value_and_grad(lambda scale, x: (scale * x[1:, None]).sum(), 0)
    for n in range(3):
        expected = view(table(10 * n), n)[1:].sum()
        value, slope = step(Tensor(1.0), view(root(table(10 * n)), n))
        assert (float(value), float(slope)) == (expected, expected)
    assert compilations() <= 1


@pytest.mark.parametrize("root", ROOTS)
def test_the_code_may_also_read_the_root(root):
    whole = root(table(0))

    def mixed(scale, row):
        tail = row[1:]
        return scale * whole[0, 1] + tail.sum()

    step = ms.value_and_grad(mixed, 0)
    assert [float(step(Tensor(1.0), whole[n])[0]) for n in range(3)] == [7, 19, 31]
