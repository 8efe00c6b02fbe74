"""Optimizers' arithmetic. Each rule gives the new weight, then its new accumulators."""

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.numeric import Operand


def moving_average(average: Value, sample: Value, decay: Operand) -> Value:
    return average * decay + sample * (1 - decay)


def momentum(
    weight: Value, grad: Value, velocity: Value, rate: Value, decay: Operand, nesterov: bool
) -> tuple[Value, Value]:
    velocity = velocity * decay + grad
    return weight - rate * (grad + velocity * decay if nesterov else velocity), velocity


def adam(
    weight: Value,
    grad: Value,
    mean: Value,
    square: Value,
    rate: Value,
    decays: tuple[Operand, Operand],
    epsilon: Operand,
    nesterov: bool = False,
) -> tuple[Value, Value, Value]:
    """Any bias correction is the caller's to fold into the rate."""
    mean = moving_average(mean, grad, decays[0])
    square = moving_average(square, grad * grad, decays[1])
    direction = moving_average(mean, grad, decays[0]) if nesterov else mean
    return weight - rate * direction / (ops.sqrt(square) + epsilon), mean, square


def rmsprop(
    weight: Value,
    grad: Value,
    velocity: Value,
    variance: Value,
    rate: Value,
    decay: Operand,
    epsilon: Operand,
) -> tuple[Value, Value]:
    """`variance` is the moving estimate, centred or not, that already includes this gradient."""
    velocity = velocity * decay + rate * grad / ops.sqrt(variance + epsilon)
    return weight - velocity, velocity


def adagrad(weight: Value, grad: Value, total: Value, rate: Value) -> tuple[Value, Value]:
    total = total + grad * grad
    return weight - rate * grad / ops.sqrt(total), total


def adadelta(
    weight: Value,
    grad: Value,
    square: Value,
    step_square: Value,
    rate: Value,
    decay: float,
    epsilon: float,
) -> tuple[Value, Value, Value]:
    square = moving_average(square, grad * grad, decay)
    step = grad * ops.sqrt(step_square + epsilon) / ops.sqrt(square + epsilon)
    return weight - rate * step, square, moving_average(step_square, step * step, decay)


def ftrl(
    weight: Value,
    grad: Value,
    total: Value,
    linear: Value,
    rate: Value,
    power: float,
    penalties: tuple[float, float],
) -> tuple[Value, Value, Value]:
    """`penalties` are the L1 and L2 strengths."""
    new_total, (l1, l2) = total + grad * grad, penalties
    old, new = (ops.sqrt(x) if power == -0.5 else ops.Pow()(x, -power) for x in (total, new_total))
    linear = linear + grad - (new - old) / rate * weight
    shrunk = (ops.sign(linear) * l1 - linear) / (new / rate + 2 * l2)
    return ops.select(ops.Abs()(linear) > l1, shrunk, 0), new_total, linear
