"""The primitives that loop, check or call Python, eagerly and in a graph that is compiled once."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, ops

pytestmark = pytest.mark.usefixtures("release_2")
either_way = pytest.mark.parametrize("prepare", [lambda f: f, ms.jit], ids=["eager", "compiled"])


@pytest.fixture(autouse=True)
def never_traced_again(capfd):
    yield
    assert "traced again" not in capfd.readouterr().err


@either_way
def test_a_while_loop_follows_its_data(prepare, device, compilations):
    def doubled(x):
        return ops.WhileLoop()(lambda y: y < 10, lambda y: y * 2, x)

    function = prepare(doubled)
    assert [function(Tensor(x)).item() for x in (3.0, 1.0, 11.0)] == [12, 16, 11]
    assert compilations() <= 1
    assert ms.grad(doubled)(Tensor(3.0)).item() == 4


@either_way
def test_a_counted_loop_takes_numbers_or_tensors(prepare, compilations):
    function = prepare(lambda n, x: ops.ForiLoop()(1, n, lambda i, y: y * i, x))
    assert [function(Tensor(n), Tensor(2.0)).item() for n in (4, 0, 5)] == [12, 2, 48]
    assert compilations() <= 1
    assert function(4, Tensor(2.0)).item() == 12


@either_way
def test_scan_gives_a_carry_and_a_list(prepare):
    function = prepare(lambda xs: ops.Scan()(lambda c, x: (c * x, c + x), Tensor(1), xs))
    carry, results = function([Tensor(2), Tensor(5)])
    assert (carry.item(), [x.item() for x in results]) == (10, [3, 7])
    assert ops.Scan()(lambda c, x: (c + 1, x), 0, None, 2) == (2, [None, None])


@either_way
def test_checks_stop_only_the_calls_that_fail(prepare, device, compilations, capfd):
    def checked(x):
        ops.Assert(2)(x.sum() != 6, [x])
        return ops.CheckNumerics()(1 / x)

    function = prepare(checked)
    assert function(Tensor([1.0, 2, 4])).tolist() == [1, 0.5, 0.25]
    with pytest.raises(RuntimeError, match=r"test_debug_primitives.py:\d+.*assert failed"):
        function(Tensor([1.0, 2, 3]))
    assert "input data: [1. 2.]" in capfd.readouterr().out
    with pytest.raises(RuntimeError, match="NaN or an infinity"):
        function(Tensor([1.0, 0, 3]))
    assert compilations() <= 1
    assert ms.grad(checked)(Tensor([1.0, 2, 4])).tolist() == [-1, -0.25, -0.0625]


@either_way
def test_a_python_function_runs_on_every_call(prepare, device, compilations):
    seen = []

    def record(x, scale):
        seen.append(x)
        return np.sort(x) * scale, len(seen)

    op = ops.PyFunc(record, [ms.float32] * 2, [(2,), ()], [ms.float32, ms.int32], [(2,), ()])
    function = prepare(lambda x: op((x + 1, x[0])))
    results = [[y.tolist() for y in function(Tensor([x, 0.0]))] for x in (1, 2, 3)]
    assert results == [[[1, 2], 1], [[2, 6], 2], [[3, 12], 3]]
    assert [x[0] for x in seen] == [2, 3, 4] and compilations() <= 1
