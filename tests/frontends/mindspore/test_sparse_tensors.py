"""Sparse tensors as objects: their methods, and their way through compiled calls."""

import pickle

import mindspore as ms
import numpy as np
import pytest
from mindspore import COOTensor, CSRTensor, RowTensor, SparseTensor, Tensor, nn, ops

from gradloom.compiler.errors import GradloomError

pytestmark = pytest.mark.usefixtures("release_2")


def matrix(seed):
    """With an empty row."""
    random = np.random.RandomState(seed)
    dense = random.randint(-3, 4, (4, 5)) * (random.rand(4, 5) < 0.6)
    dense[seed % 4] = 0
    return dense.astype(np.float32)


def repeated():
    return COOTensor(Tensor([[1, 2], [0, 1], [1, 2]]), Tensor([1.0, 2, 3]), (2, 3))


@pytest.mark.parametrize("convert", [Tensor.to_coo, Tensor.to_csr])
@pytest.mark.parametrize("scale", [1, 0])
def test_arithmetic_agrees_with_dense_tensors(convert, scale):
    a, b = matrix(0) * scale, matrix(3)
    x, y = convert(Tensor(a)), convert(Tensor(b))
    results = [x + y, x - y, -x, x.abs(), x * Tensor(b), x / Tensor(abs(b[:1]) + 1), x * 2]
    wanted = [a + b, a - b, -a, abs(a), a * b, a / (abs(b[:1]) + 1), a * 2]
    for found, dense in zip(results, wanted, strict=True):
        assert type(found) is type(x)
        np.testing.assert_allclose(found.to_dense().asnumpy(), dense)


def test_entries_out_of_order_or_repeated():
    x, dense = repeated(), [[0, 2, 0], [0, 0, 4]]
    assert x.to_dense().tolist() == x.to_csr().to_dense().tolist() == dense
    assert (x + ops.zeros((2, 3))).tolist() == dense
    assert [part.tolist() for part in x.coalesce().to_tuple()[:2]] == [[[0, 1], [1, 2]], [2, 4]]
    assert (x.size, x.ndim, x.astype(ms.float16).itemsize) == (3, 2, 2)
    assert repr(pickle.loads(pickle.dumps(x))) == repr(COOTensor(coo_tensor=x))


def test_values_may_have_axes_of_their_own():
    values = np.arange(6, dtype=np.float32).reshape(3, 2)
    x = CSRTensor(Tensor([0, 2, 3]), Tensor([0, 2, 2]), Tensor(values), (2, 3, 2))
    for axis in range(3):
        assert x.sum(axis).tolist() == x.to_dense().asnumpy().sum(axis, keepdims=True).tolist()
    rows = RowTensor(Tensor([2, 0, 2]), Tensor(values), (3, 2))
    assert ops.row_tensor_add(rows, rows).to_dense().tolist() == [[4, 6], [0, 0], [8, 12]]


@pytest.mark.parametrize("mode", [ms.PYNATIVE_MODE, ms.GRAPH_MODE])
def test_they_enter_and_leave_a_cell_that_is_compiled_once(mode, device, compilations, capfd):
    class Net(nn.Cell):
        def construct(self, x, dense):
            product = x.to_csr().mm(dense)
            rows = RowTensor(x.indices[:, 0], x.values[:, None], (2, 1))
            return ops.coo_square(x), {"rows": rows}, product

    ms.set_context(mode=mode)
    net = Net()
    for scale in (1, 2, 3):
        squares, parts, product = net(repeated() * scale, ops.ones((3, 1)))
        assert isinstance(squares, COOTensor) and squares.shape == (2, 3)
        assert squares.values.tolist() == [scale**2, 4 * scale**2, 9 * scale**2]
        assert parts["rows"].to_dense().tolist() == product.tolist() == [[2 * scale], [4 * scale]]
    assert compilations() <= 1 and "traced again" not in capfd.readouterr().err


def test_a_cell_follows_a_sparse_attribute():
    class Convolution(nn.Cell):
        def construct(self, x):
            return self.edges.mm(x)

    net, x = Convolution(), ops.ones((5, 2))
    for seed in (0, 1, 1, 2):
        net.edges = Tensor(matrix(seed)).to_csr()
        assert net(x).tolist() == (matrix(seed) @ x.asnumpy()).tolist()
        assert ms.grad(net)(x)[:, 0].tolist() == matrix(seed).sum(0).tolist()


def test_a_sparse_argument_has_a_sparse_gradient():
    grad = ms.grad(lambda x: x.to_dense() * ops.arange(3.0))(repeated())
    assert (grad.indices.tolist(), grad.values.tolist()) == (repeated().indices.tolist(), [2, 1, 2])


def test_the_early_class_has_the_early_names():
    x = SparseTensor(Tensor([[0, 1]]), Tensor([2.0]), dense_shape=(1, 2))
    assert x.dense_shape == ops.sparse_tensor_get_dense_shape(x) == (1, 2)
    assert nn.SparseToDense()(x).tolist() == [[0, 2]]


REFUSED = {
    "tensor of integers": lambda: COOTensor(Tensor([[0.0]]), Tensor([1.0]), (2,)),
    "do not make a RowTensor": lambda: RowTensor(Tensor([0]), Tensor([[1.0]]), (2, 2)),
    "does not fit 3 rows": lambda: CSRTensor(Tensor([0, 1]), Tensor([0]), Tensor([1.0]), (3, 3)),
    "out of range": lambda: COOTensor(Tensor([[2]]), Tensor([1.0]), (2,)).to_dense(),
    "expected a CSRTensor": lambda: ops.csr_abs(repeated()),
    "differ": lambda: repeated() + Tensor(matrix(0)).to_coo(),
    "cannot multiply": lambda: repeated().to_csr().mv(ops.ones((2, 1))),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_operands_are_refused(message):
    with pytest.raises(GradloomError, match=message):
        REFUSED[message]()
