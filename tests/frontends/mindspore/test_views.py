"""Which tensors share memory. The expectations are MindSpore 2.10's."""

import mindspore as ms
import mindspore.numpy as mnp
import numpy as np
import pytest
from mindspore import Parameter, Tensor, mint, nn, ops

VIEWS = {
    "row": lambda a: a[0],
    "columns": lambda a: a[:, ::2],
    "new axis": lambda a: a[None],
    "view": lambda a: a.view(6),
    "reshape": lambda a: ops.reshape(a, (3, 2)),
    "primitive": lambda a: ops.Transpose()(a, (1, 0)),
    "T": lambda a: a.T,
    "flatten": lambda a: a.flatten(),
    "split": lambda a: a.split(1)[0],
    "unbind": lambda a: a.unbind()[0],
    "diagonal": lambda a: a.diagonal(),
    "numpy": lambda a: mnp.split(mnp.swapaxes(a, 0, 1), 3)[0],
    "contiguous": lambda a: a[0].contiguous(),
    "same type": lambda a: ops.cast(a.float(), ms.float32).astype(ms.float32),
    "stop_gradient": ops.stop_gradient,
    "mint": lambda a: mint.narrow(mint.transpose(mint.flatten(a).view(2, 3), 0, 1), 0, 0, 2),
    "mint layer": mint.nn.Flatten(0),
    "select": lambda a: mint.select(a, 0, 0),
    "hsplit": lambda a: ops.hsplit(ops.atleast_3d(a), 2)[0],
    "adjoint": lambda a: a.mH.adjoint(),
    "view as its type": lambda a: a.view(ms.float32).to("CPU").type(ms.float32),
    "set_": lambda a: ops.ones(1).set_(a),
    "chain": lambda a: a.unsqueeze(0).permute(0, 2, 1)[0].narrow(0, 0, 2),
}
COPIES = {
    "reshaped transpose": lambda a: a.T.reshape(6),
    "ops.flatten": ops.flatten,
    "contiguous transpose": lambda a: a.T.contiguous(),
    "other type": lambda a: a.half(),
    "numpy.broadcast_to": lambda a: mnp.broadcast_to(a, (1, 2, 3)),
    "layer": nn.Flatten(),
    "copy asked for": lambda a: a.to(ms.float32, copy=True),
    "view as another type": lambda a: a.view(ms.int32).view(ms.float32),
    "clone": mint.clone,
    "copy": lambda a: a.copy(),
    "flip": lambda a: ops.flip(a, (0,)),
    "arithmetic": lambda a: a * 1,
}


class Apply(nn.Cell):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def construct(self, *args):
        return self.function(*args)


def both_ways(make, x):
    """The sum of a tensor after a write to its part, and of the part after a write to it."""
    whole, other = x * 1, x * 1
    part, second = make(whole), make(other)
    part[(0,) * part.ndim] = 1
    other[0, 0] = 1
    return whole.sum(), second.sum()


@pytest.mark.parametrize("call", [both_ways, Apply(both_ways)], ids=["eager", "traced"])
@pytest.mark.parametrize("name", [*VIEWS, *COPIES])
def test_a_view_shares_memory_both_ways(name, call, release_2):
    found = call((VIEWS | COPIES)[name], ops.zeros((2, 3)))
    assert list(map(float, found)) == [name in VIEWS] * 2


def test_a_view_of_an_argument_that_is_a_view_looks_at_each_calls_own(release_2):
    corner, grids = Apply(lambda x: x[0][:1]), [ops.zeros((2, 2, 2)) for _ in range(3)]
    for number, grid in enumerate(grids):
        corner(grid[number % 2])[0] = number + 1
    assert [grid[:, 0, 0].tolist() for grid in grids] == [[1, 0], [0, 2], [3, 0]]


@pytest.mark.parametrize("make", [lambda x: x, Parameter], ids=["tensor", "parameter"])
def test_a_write_through_a_view_of_a_view_reaches_each_calls_own_argument(make, release_2):
    def mark(x):
        x[0][1] += 1

    cell, grid, other = Apply(mark), make(ops.zeros((1, 2, 2))), ops.zeros((2, 2))
    for target in (grid[0], grid[0], grid[0], other):
        cell(target)
    assert (grid[0].tolist(), other.tolist()) == ([[0, 3], [0, 0]], [[0, 1], [0, 0]])


def test_an_argument_that_looks_at_a_parameter_sees_the_calls_assignment(release_2):
    def advance(x):
        ops.assign_add(weight, 1)
        return x * 1

    cell, weight = Apply(advance), Parameter(ops.zeros((2, 1)))
    given = [lambda: ops.zeros(1), lambda: weight[0]] * 2
    assert [float(cell(make())) for make in given] == [0, 2, 0, 4]


def test_an_index_tensor_writes_through_but_does_not_follow(release_2):
    assert list(map(float, both_ways(lambda a: a[Tensor([0])], ops.zeros((2, 3))))) == [1, 0]


def test_a_method_in_place_leaves_the_source_of_picked_rows(release_2):
    grid = ops.zeros((2, 2))
    picked, row = grid[Tensor([0])], grid[1]
    picked.add_(1)
    row.add_(2)
    assert (picked.tolist(), grid.tolist()) == ([[1, 1]], [[0, 0], [2, 2]])


def test_before_release_2_only_subscripts_write_through():
    x = ops.zeros((2, 3))
    found = [list(map(float, both_ways(VIEWS[name], x))) for name in ("row", "view")]
    assert found == [[1, 0], [0, 0]]


def test_chained_subscripts_and_rows(release_2):
    grid = ops.zeros((2, 2))
    grid[0][1] += 5
    for row in grid:
        row[0] = 1
    assert grid.tolist() == [[1, 5], [1, 0]]


def test_a_gradient_goes_through_a_write_to_a_view(release_2, device):
    def forward(x):
        grid = ops.zeros((2, 2))
        grid.T[1][0] = x[0] * 3
        return (grid * Tensor([[1.0, 2.0], [4.0, 8.0]])).sum()

    assert ms.grad(forward)(Tensor([1.0])).tolist() == [6]


def test_a_view_of_a_parameter_follows_it_until_set_data(release_2):
    weight = Parameter(ops.zeros((2, 2)))
    row = weight[1]
    row[0] = 3
    ops.assign_add(weight, 1)
    assert (weight.tolist(), row.tolist()) == ([[1, 1], [4, 1]], [4, 1])
    weight.set_data(ops.zeros((2, 2)))
    assert row.tolist() == [4, 1]


def test_graph_mode_writes_through_a_chain_of_subscripts_alone(release_2):
    def forward(x):
        chained, named = x * 1, x * 1
        chained[0][1] = 5
        row = named[0]
        row[1] = 5
        x[0] = 5
        return chained.sum(), named.sum(), row.sum()

    ms.set_context(mode=ms.GRAPH_MODE)
    x = ops.zeros((2, 3))
    assert [*map(float, Apply(forward)(x)), float(x.sum())] == [5, 0, 5, 0]


@pytest.mark.parametrize("make", [lambda x: ops.flip(x, (0,)), lambda x: ops.tile(x, (1,)), Tensor])
def test_an_array_is_shared_with_its_own_tensor_alone(make):
    original = Tensor([1.0, 2.0])
    make(original).asnumpy()[...] = 7
    assert original.tolist() == [1, 2]
    array, result = original.asnumpy(), make(original)
    array[...] = 7
    assert (original.tolist(), sorted(result.tolist())) == ([7, 7], [1, 2])


def test_from_numpy_shares_both_ways():
    array = np.zeros(2, np.float32)
    tensor = Tensor.from_numpy(array)
    tensor[0], array[1] = 1, 2
    assert array.tolist() == tensor.tolist() == [1, 2]
