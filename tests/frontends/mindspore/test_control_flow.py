"""Compiled branches and loops give what Python gives when it runs the same code on known values."""

import contextlib

import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, Tensor, nn, ops


def vector(*values):
    return Tensor(np.array(values, np.float32))


def doubled_if_large(x):
    if x.sum() > 3:
        return x * 2
    return x


def early_returns(x):
    if x[0] > 1:
        wide = ops.concat((x, x))
        return wide[1:3]
    y = x + 1
    if y[1] < 0:
        return y * y
    return -y


def chained_conditions(x):
    if (x[0] > 0 and x[1] > 0) or not x.sum() > -3:
        y, z = x * 3, 1
    elif x[0] > 0:
        y, z = x, 2
    else:
        y, z = x - 1, 3.5
    return y * z


def second_branch_reads_what_the_first_changes(x):
    t = x + 1
    if x[0] > 0:
        t = t * 5
        y = t
    else:
        y = t * t
    return y


def conditional_expression(x):
    return x * x if x[0] > x[1] else doubled_if_large(x)


def loop_with_counter(x):
    count = 0
    while (x * x).sum() < 100:
        x = x * 1.5 + 0.25
        count += 1
    return x * count


def endless_loop_with_break(x):
    while True:
        x = x * x + 1
        if x.sum() > 20:
            break
    return x


def loop_that_returns(x):
    while True:
        x = x * 2
        if x.abs().sum() > 9:
            return x + 1


def loop_with_continue_and_else(x):
    step = 0
    while x.abs().sum() < 12:
        step += 1
        x = x * 1.25
        if step % 2 == 0:
            continue
        x = x * 1.5
        if step > 4:
            break
    else:
        x = -x
    return x


def for_with_break(x):
    for factor in (1.5, 2.0, 2.5, 3.0):
        if x.abs().sum() > 5:
            break
        x = x * factor
    return x


def nested_loops(x):
    total = (x * 0, x)
    while total[0].sum() < 10:
        y = x.abs() + 1
        while y.sum() < 6:
            y = y * 2
        total = (total[0] + y, total[1] * 0.5)
    return total[0] + total[1]


def inner_function(x):
    def clipped(y):
        if y.sum() > 1:
            y = y / y.sum()
        return y

    return clipped(x) + clipped(-x)


def operands_of_and_and_or(x):
    return x * (ops.relu(x[0]) or x[1]) + (x[0] > 0 and x[1])


def inside_try_and_with(x):
    with contextlib.nullcontext(2) as factor:
        try:
            if x[0] > 0:
                return x * factor
        except KeyError:
            x = x * 0
        else:
            x = x - 1
    return sum(x * n for n in range(3))


def shape_depends_on_condition(x):
    y = ops.concat((x, x)) if x[0] > 0 else x
    return y.sum() * x


def list_grows_in_loop(x):
    parts = [x]
    while parts[-1].abs().sum() < 8:
        parts.append(parts[-1] * 2)
    return ops.stack(parts).sum(0)


def raises_on_one_path(x):
    if x.sum() > 1000:
        raise ValueError("too large")
    return x * x


def reads_a_value(x):
    return x * x * int((x * 2).asnumpy().max())


def assigns_in_place(x):
    y = x * 1
    if x[0] > 0:
        y[1] = x[0] * 4
    return y


AS_REGIONS = [
    doubled_if_large,
    early_returns,
    chained_conditions,
    second_branch_reads_what_the_first_changes,
    conditional_expression,
    loop_with_counter,
    endless_loop_with_break,
    loop_that_returns,
    loop_with_continue_and_else,
    for_with_break,
    nested_loops,
    inner_function,
    operands_of_and_and_or,
    inside_try_and_with,
]
STEP_BY_STEP = [
    shape_depends_on_condition,
    list_grows_in_loop,
    raises_on_one_path,
    reads_a_value,
    assigns_in_place,
]
INPUTS = [(0.21, 0.32), (2.2, 3.1), (-1.1, -4.2), (0.7, -2.1), (-0.3, 1.2), (9.1, 8.2)]


@pytest.mark.parametrize("function", AS_REGIONS)
def test_one_graph_serves_every_path(function, compilations, capsys):
    compiled = ms.jit(function)
    for values in INPUTS:
        expected = function(vector(*values)).asnumpy()
        np.testing.assert_allclose(compiled(vector(*values)).asnumpy(), expected, rtol=1e-6)
    assert compilations() == 1
    assert not capsys.readouterr().err


@pytest.mark.parametrize("function", STEP_BY_STEP)
def test_code_that_cannot_be_a_region_still_runs_and_says_so(function, capsys):
    compiled = ms.jit(function)
    for values in INPUTS:
        expected = function(vector(*values)).asnumpy()
        np.testing.assert_allclose(compiled(vector(*values)).asnumpy(), expected, rtol=1e-6)
    assert f"{__file__}:" in capsys.readouterr().err


@pytest.mark.parametrize("function", AS_REGIONS + STEP_BY_STEP)
def test_gradient_follows_the_path_taken(function):
    for values in INPUTS[:4]:
        x, steps = np.array(values), np.eye(2) * 1e-6
        slopes = [(function(Tensor(x + h)) - function(Tensor(x - h))).sum() / 2e-6 for h in steps]
        found = ms.grad(function)(Tensor(x)).asnumpy()
        np.testing.assert_allclose(found, [float(slope) for slope in slopes], rtol=1e-4, atol=1e-6)


def test_the_users_exception_is_raised_when_its_path_is_taken():
    with pytest.raises(ValueError, match="too large"):
        ms.jit(raises_on_one_path)(vector(900, 900))


def test_a_function_without_source_runs_step_by_step():
    namespace = {}
    exec("def f(x):\n    return x * 2 if x.sum() > 0 else -x", namespace)
    compiled = ms.jit(namespace["f"])
    assert [compiled(vector(x)).item() for x in (3, -5)] == [6, 5]


class Base(nn.Cell):
    def construct(self, x):
        return x + 1


class Stateful(Base):
    def __init__(self):
        super().__init__()
        self.total = Parameter(vector(0), "total", requires_grad=False)
        self.__limit = 5

    def construct(self, x):
        if x > 0:
            while self.total < self.__limit:
                self.total += super().construct(x)
        else:
            ops.assign(self.total, x)
        return self.total * 1


def test_state_is_carried_through_branches_and_loops(device, compilations):
    cell = Stateful()
    assert [cell(vector(x)).item() for x in (1, 1, -2, 3)] == [6, 6, -2, 6]
    assert compilations() == 1


class Repeated(nn.Cell):
    def __init__(self):
        super().__init__()
        self.block = nn.SequentialCell(
            nn.Dense(2, 2, "he_normal"), nn.BatchNorm1d(2), nn.Dropout(0.8)
        )

    def construct(self, x, times):
        done = 0
        while done < times:
            x, done = self.block(x), done + 1
        return x.square().mean()


def test_training_through_a_loop_equals_training_its_unrolled_form(device):
    outcomes = []
    for count in (3, Tensor(3)):
        ms.set_seed(1)
        net = Repeated()
        step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params())).set_train()
        losses = [step(ops.randn(6, 2), count).item() for _ in range(2)]
        outcomes.append(
            np.concatenate([losses, *(x.asnumpy().ravel() for x in net.get_parameters())])
        )
    np.testing.assert_allclose(*outcomes, rtol=1e-4, atol=1e-5)


def test_a_condition_of_several_elements_is_an_error():
    with pytest.raises(ValueError, match=r"test_control_flow.py:\d+: .*bool\[2\]"):
        ms.jit(lambda x: x if x > 0 else -x)(vector(1, 2))
