"""Optimizers' arithmetic. Each rule gives the new weight, then its new accumulators."""

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand


def moving_average(average: Value, sample: Value, decay: Operand) -> Value:
    return average * decay + sample * (1 - decay)


def moments(
    grad: Value, mean: Value, square: Value, decays: tuple[Operand, Operand]
) -> tuple[Value, Value]:
    """Moving averages of the gradient and of its square."""
    return moving_average(mean, grad, decays[0]), moving_average(square, grad * grad, decays[1])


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
    mean, square = moments(grad, mean, square, decays)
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


def adagrad(
    weight: Value,
    grad: Value,
    total: Value,
    rate: Value,
    epsilon: Operand | None = None,
    accumulates: bool = True,
) -> tuple[Value, Value]:
    total = total + grad * grad if accumulates else total
    root = ops.sqrt(total)
    return weight - rate * grad / (root if epsilon is None else root + epsilon), total


def adadelta(
    weight: Value,
    grad: Value,
    square: Value,
    step_square: Value,
    rate: Value,
    decay: Operand,
    epsilon: Operand,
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
    power: Operand,
    penalties: tuple[Operand, Operand],
) -> tuple[Value, Value, Value]:
    """`penalties` are the L1 and L2 strengths."""
    new_total, (l1, l2) = total + grad * grad, penalties
    is_root = isinstance(power, float) and power == -0.5
    old, new = (ops.sqrt(x) if is_root else ops.Pow()(x, -power) for x in (total, new_total))
    linear = linear + grad - (new - old) / rate * weight
    shrunk = (ops.sign(linear) * l1 - linear) / (new / rate + 2 * l2)
    return ops.select(ops.Abs()(linear) > l1, shrunk, 0), new_total, linear


def amsgrad(
    weight: Value,
    grad: Value,
    mean: Value,
    square: Value,
    largest: Value,
    rate: Value,
    decays: tuple[Operand, Operand],
    epsilon: Operand,
) -> tuple[Value, Value, Value, Value]:
    """Adam, scaled by the largest mean square so far."""
    mean, square = moments(grad, mean, square, decays)
    largest = ops.maximum(largest, square)
    return weight - rate * mean / (ops.sqrt(largest) + epsilon), mean, square, largest


def adamax(
    weight: Value,
    grad: Value,
    mean: Value,
    peak: Value,
    rate: Value,
    decays: tuple[Operand, Operand],
    epsilon: Operand,
) -> tuple[Value, Value, Value]:
    mean = moving_average(mean, grad, decays[0])
    peak = ops.maximum(peak * decays[1], ops.Abs()(grad))
    return weight - rate * mean / (peak + epsilon), mean, peak


def _shrunk(x: Value, amount: Operand) -> Value:
    return ops.sign(x) * ops.maximum(ops.Abs()(x) - amount, 0)


def dual_averaging(
    grad: Value, total: Value, squares: Value, rate: Value, l1: Value, l2: Value, count: Value
) -> tuple[Value, Value, Value]:
    """Adagrad's form of it. The new weight does not depend on the old one."""
    total, squares = total + grad, squares + grad * grad
    weight = -rate * _shrunk(total, l1 * count) / (l2 * count * rate + ops.sqrt(squares))
    return weight, total, squares


def proximal_step(weight: Value, grad: Value, rate: Value, l1: Operand, l2: Operand) -> Value:
    """A gradient step, then the shrinking that the two penalties ask for."""
    return _shrunk(weight - rate * grad, rate * l1) / (rate * l2 + 1)


def proximal_adagrad(
    weight: Value, grad: Value, total: Value, rate: Value, l1: Operand, l2: Operand
) -> tuple[Value, Value]:
    total = total + grad * grad
    return proximal_step(weight, grad, rate / ops.sqrt(total), l1, l2), total


def rprop(
    weight: Value,
    grad: Value,
    previous: Value,
    step: Value,
    factors: tuple[float, float],
    limits: tuple[float, float],
) -> tuple[Value, Value, Value]:
    """An element whose gradient changes sign shortens its step, and rests for this one."""
    agreement = grad * previous
    step = ops.select(
        agreement > 0, step * factors[1], ops.select(agreement < 0, step * factors[0], step)
    )
    step, grad = ops.Clamp()(step, *limits), ops.select(agreement < 0, 0, grad)
    return weight - step * ops.sign(grad), grad, step


def averaged_sgd(
    weight: Value, grad: Value, average: Value, rate: Value, share: Value, decay: float
) -> tuple[Value, Value]:
    """`share` is the new weight's in the average."""
    weight = weight * (1 - rate * decay) - rate * grad
    return weight, average + (weight - average) * share


def trust_ratio(
    size: Value, length: Value, decay: Operand, coefficient: float, epsilon: float
) -> Value:
    """LARS's factor for a layer, from the norms of its weight and its gradient."""
    ratio = size * coefficient / (length + size * decay + epsilon)
    return ops.select((size > 0) & (length > 0), ratio, 1)


def root_mean_square(x: Value) -> Value:
    return ops.sqrt(numeric.mean(x * x, None, False))


def factored_direction(
    grad: Value, rows: Value, columns: Value, decay: Value, epsilon: Operand
) -> tuple[Value, Value, Value]:
    """Adafactor's: the gradient over a rank-one estimate of its root mean square."""
    square, last = grad * grad + epsilon, grad.rank - 1
    rows = moving_average(rows, ops.reduce_mean(square, [last]), decay)
    columns = moving_average(columns, ops.reduce_mean(square, [last - 1]), decay)
    shares = rows / numeric.mean(rows, -1, True)
    scale = numeric.expand(ops.rsqrt(shares), last) * numeric.expand(ops.rsqrt(columns), last - 1)
    return grad * scale, rows, columns


def averaging_schedule(
    rate: Value, count: Value, decay: float, power: float, start: float
) -> tuple[Value, Value]:
    """Averaged SGD's rate and share, after so many steps."""
    return rate / ops.Pow()(rate * count * decay + 1, power), 1 / ops.maximum(count - start, 1)


def dampened_momentum(
    weight: Value,
    grad: Value,
    velocity: Value,
    is_first: Value,
    rate: Value,
    decay: Operand,
    dampening: Operand,
    nesterov: bool,
) -> tuple[Value, Value, Value]:
    """`is_first` is positive until the first step, which is not dampened."""
    velocity = ops.select(is_first > 0, grad, velocity * decay + grad * (1 - dampening))
    direction = grad + velocity * decay if nesterov else velocity
    return weight - rate * direction, velocity, ops.full(is_first.type, 0)
