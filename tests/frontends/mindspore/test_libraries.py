"""The private parts of MindSpore on which libraries build their own modules and gradients."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn, ops
from mindspore.common.api import _pynative_executor as executor

from gradloom.compiler.errors import GradloomError, UnsupportedError
from gradloom.frontends.common.tracing import executables

pytestmark = pytest.mark.usefixtures("release_2")
BY_WEIGHTS = ops.GradOperation(get_by_list=True)


@pytest.fixture(autouse=True)
def no_open_tape():
    yield
    executor.clear_res()


def taped(function, weights, *args, operation=BY_WEIGHTS, sens=()):
    executor.set_grad_flag(True)
    executor.new_graph(function, *args)
    output = function(*args)
    executor.end_graph(function, output, *args)
    return output, executor.grad(function, operation, weights, None, *args, *sens)


def test_a_tape_gives_gradients_by_plain_tensors_and_runs_its_python_once():
    w, unused, seen = Tensor([1.0, -2.0]), Tensor([3.0]), []

    def loss(x):
        seen.append(w * x)
        return (seen[-1] ** 2).sum() * (2 if seen[-1].asnumpy()[0] > 0 else 1)

    value, grads = taped(loss, (w, unused, w), Tensor([3.0, 1.0]))
    assert value.item() == 26
    assert [x.tolist() for x in grads] == [[36, -8], [0], [36, -8]]
    assert [x.tolist() for x in seen] == [[3, -2]]


def test_a_tape_agrees_with_a_traced_gradient_of_a_cell_and_updates_statistics_once():
    net = nn.SequentialCell(nn.Dense(3, 2), nn.BatchNorm1d(2)).set_train()
    x, sens = Tensor(np.sin(np.arange(12, dtype="f4")).reshape(4, 3)), ops.eye(4, 2)
    operation, weights = ops.GradOperation(True, True, True), net.trainable_params()
    _, (by_input, by_weight) = taped(net, weights, x, operation=operation, sens=[sens])
    mean = 0.1 * net[0](x).mean(0).asnumpy()
    np.testing.assert_allclose(net[1].moving_mean.asnumpy(), mean, atol=1e-6)
    expected = operation(net, ms.ParameterTuple(weights))(x, sens)
    for got, wanted in zip(by_input + by_weight, expected[0] + expected[1], strict=True):
        np.testing.assert_allclose(got.asnumpy(), wanted.asnumpy(), atol=1e-5)


def test_taped_steps_share_a_graph_and_differentiate_the_dropout_that_they_drew():
    w, masks, compiled = ops.ones(64), set(), []
    for _ in range(4):
        output, (grad,) = taped(ops.dropout, [w], w, 0.5)
        assert (grad * w).tolist() == output.tolist()
        masks.add((grad > 0).asnumpy().tobytes())
        compiled.append(set(executables._compiled))
        w += 1
    assert len(masks) == 4
    assert compiled[3] <= compiled[1]


def test_gradients_can_be_turned_off_within_a_tape():
    w = Tensor(3.0)

    def loss():
        executor.set_enable_grad(False)
        fixed, was_enabled = w * 2, executor.enable_grad()
        executor.set_enable_grad(True)
        assert not was_enabled
        assert executor.requires_grad()
        return w * fixed

    assert taped(loss, w)[1].item() == 6
    assert not executor.grad_flag()


def test_a_tape_that_an_error_left_open_loses_no_write():
    w, count = Tensor(3.0), ms.Parameter(Tensor(0.0))

    def failing():
        ops.assign_add(count, w)
        raise KeyError

    with pytest.raises(KeyError):
        taped(failing, [w])
    assert taped(lambda: w * count, w)[1].item() == 3


def test_misuse_of_a_tape_is_refused():
    w = Tensor([1.0, 2.0])
    with pytest.raises(GradloomError, match="needs new_graph"):
        executor.grad(abs, BY_WEIGHTS, [w], None)
    with pytest.raises(UnsupportedError, match="the latest new_graph"):
        taped(lambda: taped(lambda: w * w, w)[1], w)
    with pytest.raises(UnsupportedError, match="by a view"):
        taped(lambda: w * w, w[0])


class Weight(Tensor):
    requires_grad = True

    def __parameter__(self):
        pass


def test_a_librarys_own_weights_get_gradients_as_they_change():
    w, frozen, p = Weight([[1.0, 2.0]]), Weight(5.0), ms.Parameter(Tensor(2.0))
    frozen.requires_grad = False
    gradient = ms.grad(lambda x: (x * w.T * w[0, 0] * frozen * p).sum(), 0, [w, frozen, p])
    for scale in (1, 2, 4):
        by_x, grads = gradient(Tensor(1.0))
        assert by_x.item() == 30 * scale**2
        assert [x.tolist() for x in grads] == [[[40 * scale, 10 * scale]], 0, 15 * scale**2]
        ops.assign(w, w * 2)
    with pytest.raises(TypeError, match="expected parameters"):
        ms.grad(abs, None, [Tensor(1.0)])


def test_max_along_an_axis_gives_only_values_in_compiled_code():
    x = Tensor([[1.0, 4.0], [3.0, 2.0]])
    values, pair = ms.jit(lambda x: (x.max(1), x.min(dim=1)))(x)
    assert (values.tolist(), pair[1].tolist()) == ([4, 3], [0, 1])
    assert x.max(1)[1].tolist() == [1, 0]


def test_the_identity_primitive_gives_a_copy_to_write_into():
    x = ops.ones(2)
    ops.Identity()(x)[0] = 5
    assert x.tolist() == [1, 1]


def test_the_recurrent_cells_functions_are_their_steps():
    from mindspore.nn.layer.rnn_cells import _gru_cell, _lstm_cell

    x, h = Tensor([[1.0, -1.0]]), Tensor([[0.5, 0.0, 2.0]])
    for step, cell, state in (
        (_gru_cell, nn.GRUCell(2, 3), h),
        (_lstm_cell, nn.LSTMCell(2, 3), (h, -h)),
    ):
        found = step(x, state, *cell.trainable_params())
        np.testing.assert_allclose(np.array(found), np.array(cell(x, state)), atol=1e-6)


def test_a_cell_has_a_cast_primitive():
    assert nn.Cell().cast(Tensor(1.5), ms.int32).item() == 1


def test_element_types_have_kinds():
    from mindspore._c_expression import typing

    kinds = typing.Float, typing.BFloat, typing.Int, typing.UInt, typing.Bool, typing.Complex
    types = ms.float16, ms.bfloat16, ms.int8, ms.uint8, ms.bool_, ms.complex64
    assert [[isinstance(x, kind) for kind in kinds] for x in types] == np.eye(6).tolist()
    assert ms.dtype.Float(32) is ms.float32
    assert isinstance(ms.int8, typing.Number)


def test_no_tensor_equals_a_list():
    x = ops.ones(2)
    assert (x == [], x == [1.0, 1.0], x != (1.0, 1.0)) == (False, False, True)


def test_arguments_are_checked_by_a_decorator():
    from mindspore._checkparam import args_type_check

    checked = args_type_check(path=str)(lambda path, count=1: count)
    assert checked("a", 2) == 2
    assert checked(None) == 1
    with pytest.raises(TypeError, match="'path' must be"):
        checked(3)


def test_checks_take_the_originals_keywords_and_either_releases_order():
    from mindspore import _checkparam as checks

    assert checks.check_positive_int(arg_value=2, arg_name="rank", prim_name="Layer") == 2
    for arguments in [
        ("rate", 1.0, 0, 1, checks.INC_LEFT),
        (1.0, 0, 1, checks.INC_LEFT, float, "rate"),
    ]:
        with pytest.raises(ValueError, match=r"'rate' must be in \[0, 1\)"):
            checks.check_number_range(*arguments)


def test_the_hardware_is_described_as_it_is():
    from mindspore._c_expression import MSContext

    assert MSContext.get_instance().get_ascend_soc_version() == ""
    assert ms.get_context("device_target") == "CPU"
    assert (ms.hal.device_count("CPU"), ms.hal.is_available("Ascend")) == (1, False)
