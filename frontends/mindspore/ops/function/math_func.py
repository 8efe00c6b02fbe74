"""Elementwise arithmetic, comparisons and products."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value, dims
from gradloom.frontends.common.arrays import division, logarithms, numeric, trigonometry
from gradloom.frontends.common.arrays.numeric import Operand
from gradloom.frontends.common.script.location import bad_value, unsupported
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation, simple_operation
from gradloom.frontends.mindspore.ops.function._precision import in_float32


def _unary(rule: Callable[[Value], Value], promote: Any = numeric.floats) -> Callable[..., Tensor]:
    return simple_operation(lambda input: rule(*promote(input)))


def _binary(rule: Callable[[Value, Value], Value], promote: Any) -> Callable[..., Tensor]:
    return simple_operation(lambda input, other: rule(*promote(input, other)))


def _rounding(rule: Callable[[Value], Value]) -> Callable[..., Tensor]:
    return _unary(lambda x: rule(x) if x.dtype.is_float else x, numeric.promote)


def _truths(*operands: Operand) -> list[Value]:
    return [numeric.truth(x) for x in operands]


def _composed(rule: Callable[[Value], Value]) -> Callable[..., Tensor]:
    return _unary(numeric.in_float32(rule))


def _arithmetic(rule: Callable[[Operand, Operand], Value]) -> Callable[..., Tensor]:
    """The rule promotes its operands itself."""
    return operation(lambda input, other: rule(input, other))


exp, expm1 = _unary(ops.exp), _unary(ops.Expm1())
log, log1p = _unary(ops.log), _unary(ops.Log1p())
log2 = _composed(lambda x: logarithms.log_to_base(x, 2))
log10 = _composed(lambda x: logarithms.log_to_base(x, 10))
sqrt, rsqrt = _unary(ops.sqrt), _composed(ops.rsqrt)
reciprocal = inv = _unary(lambda x: 1 / x)
sin, cos = _unary(ops.Sin()), _unary(ops.Cos())
tan = _composed(trigonometry.tan)
atan = arctan = _composed(trigonometry.arctan)
asin = arcsin = _composed(trigonometry.arcsin)
acos = arccos = _composed(trigonometry.arccos)
atan2 = arctan2 = _binary(numeric.in_float32(trigonometry.angle), numeric.floats)
sinh = _composed(trigonometry.sinh)
cosh = _composed(trigonometry.cosh)
asinh = _composed(trigonometry.arcsinh)
acosh = _composed(trigonometry.arccosh)
atanh = _composed(trigonometry.arctanh)
tanh, sigmoid = _unary(ops.Tanh()), _unary(ops.Sigmoid())
erf, erfc = _unary(ops.Erf()), _unary(ops.Erfc())
abs = absolute = _unary(ops.Abs(), numeric.numbers)
neg = negative = neg_tensor = _unary(operator.neg, numeric.numbers)
sign = _unary(ops.sign, numeric.numbers)
square = _unary(lambda x: x * x, numeric.numbers)
floor, ceil = _rounding(ops.Floor()), _rounding(lambda x: -ops.Floor()(-x))
round = rint = _rounding(ops.Round())
trunc = _rounding(division.truncate)
isfinite = _unary(numeric.is_finite)
isnan = _unary(lambda x: ~ops.equal(x, x))
isinf = _unary(lambda x: ops.equal(ops.Abs()(x), math.inf))

add = tensor_add = _arithmetic(numeric.add)
sub = subtract = tensor_sub = _arithmetic(numeric.subtract)
mul = multiply = tensor_mul = _arithmetic(numeric.multiply)
true_divide = tensor_div = _arithmetic(numeric.divide)
floor_div = floor_divide = floordiv = tensor_floordiv = _arithmetic(numeric.floor_divide)
remainder = floor_mod = tensor_mod = _arithmetic(numeric.remainder)
truncate_div = _arithmetic(functools.partial(numeric.unwrapped, division.truncated_quotient))
fmod = _arithmetic(functools.partial(numeric.unwrapped, division.truncated_remainder))
truncate_mod = fmod
maximum, minimum = _arithmetic(numeric.maximum), _arithmetic(numeric.minimum)
xlogy = _binary(numeric.in_float32(logarithms.x_log_y), numeric.floats)
logaddexp = _binary(numeric.in_float32(logarithms.log_add_exp), numeric.floats)
equal = eq = _arithmetic(numeric.equal)
not_equal = ne = _arithmetic(numeric.not_equal)
less = lt = tensor_lt = _arithmetic(numeric.less)
less_equal = le = tensor_le = _arithmetic(numeric.less_equal)
greater = gt = tensor_gt = _arithmetic(lambda a, b: numeric.less(b, a))
greater_equal = ge = tensor_ge = _arithmetic(lambda a, b: numeric.less_equal(b, a))
logical_and, logical_or = _binary(operator.and_, _truths), _binary(operator.or_, _truths)
logical_xor, logical_not = _binary(operator.xor, _truths), _unary(operator.invert, _truths)
bitwise_and = _binary(operator.and_, numeric.promote)
bitwise_or = _binary(operator.or_, numeric.promote)
bitwise_xor = _binary(operator.xor, numeric.promote)


@operation
def pow(input: Operand, exponent: Operand) -> Value:
    return numeric.power(input, exponent)


pows = tensor_pow = pow


def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        return true_divide(input, other)
    floors = checks.choice("rounding_mode", rounding_mode, ("floor", "trunc")) == "floor"
    return floor_div(input, other) if floors else truncate_div(input, other)


divide = div


@in_float32
def addn(x: Sequence[Tensor]) -> Tensor:
    return functools.reduce(add, x)


@in_float32
def lerp(input: Tensor, end: Tensor, weight: Any) -> Tensor:
    return add(input, (end - input) * weight)


def _limited(x: Value, low: Operand | None, high: Operand | None, share_ties: bool) -> Value:
    """With `share_ties`, an element that is at a limit gets half of its gradient."""
    if low is None and high is None:
        raise bad_value("at least one limit is needed")
    x = x if low is None else numeric.maximum(x, low, share_ties)
    return x if high is None else numeric.minimum(x, high, share_ties)


@operation
def _between(x: Value, low: Operand | None, high: Operand | None) -> Value:
    return _limited(x, low, high, share_ties=True)


@operation
def clamp(input: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    return _limited(input, min, max, share_ties=False)


clip = clamp


@operation
def nan_to_num(
    input: Value, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Value:
    limit = float(np.finfo(input.dtype.numpy).max)
    x = ops.select(ops.equal(input, math.inf), limit if posinf is None else posinf, input)
    x = ops.select(ops.equal(input, -math.inf), -limit if neginf is None else neginf, x)
    return ops.select(ops.equal(input, input), x, nan or 0.0)


@operation
def isclose(
    input: Operand, other: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Value:
    a, b = (ops.cast(x, DType.F64) for x in numeric.comparable(input, other))
    gap = ops.Abs()(a - b)
    close = ops.equal(a, b) | ((gap <= ops.Abs()(b) * rtol + atol) & (gap < math.inf))
    return close | ~(ops.equal(a, a) | ops.equal(b, b)) if equal_nan else close


matmul = mm = bmm = _arithmetic(numeric.matrix_product)


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    return input[:, None] * vec2


@operation
def tensor_dot(x1: Value, x2: Value, axes: Any) -> Value:
    if isinstance(axes, int):
        axes = range(x1.rank - axes, x1.rank), range(axes)
    first, second = (
        [numeric.axis_of(axis, x.rank) for axis in checks.integers(given)]
        for x, given in zip((x1, x2), axes, strict=True)
    )
    summed = [f"s{n}" for n in range(len(first))]
    left = [summed[first.index(n)] if n in first else f"a{n}" for n in range(x1.rank)]
    right = [summed[second.index(n)] if n in second else f"b{n}" for n in range(x2.rank)]
    return _contract(x1, left, x2, right, [n for n in left + right if n not in summed])


def dot(input: Tensor, other: Tensor) -> Tensor:
    return tensor_dot(input, other, (-1, -2 if other.ndim > 1 else -1))


def inner(input: Tensor, other: Tensor) -> Tensor:
    return tensor_dot(input, other, (-1, -1)) if input.ndim and other.ndim else input * other


def mv(mat: Tensor, vec: Tensor) -> Tensor:
    if (mat.ndim, vec.ndim) != (2, 1):
        raise bad_value(f"mv takes a matrix and a vector, not {mat._type} and {vec._type}")
    return dot(mat, vec)


def _arranged(x: Value, names: Sequence[str], wanted: Sequence[str]) -> Value:
    """Sum over the axes that are not wanted, and put the others in order."""
    dropped = [axis for axis, name in enumerate(names) if name not in wanted]
    kept = [name for name in names if name in wanted]
    return ops.transpose(ops.reduce_sum(x, dropped), [kept.index(name) for name in wanted])


def _contract(
    a: Value, left: Sequence[str], b: Value, right: Sequence[str], result: Sequence[str]
) -> Value:
    """A product over named axes, as one batched matrix product."""
    extents = dict(zip([*left, *right], a.shape + b.shape, strict=True))
    batch = [n for n in left if n in right and n in result]
    inner = [n for n in left if n in right and n not in result]
    rows = [n for n in left if n not in right and n in result]
    columns = [n for n in right if n not in left and n in result]

    def grouped(x: Value, names: Sequence[str], *groups: list[str]) -> Value:
        x = _arranged(x, names, [name for group in groups for name in group])
        return ops.reshape(x, [math.prod(extents[name] for name in group) for group in groups])

    product = numeric.matmul(
        grouped(a, left, batch, rows, inner), grouped(b, right, batch, inner, columns)
    )
    names = batch + rows + columns
    return _arranged(ops.reshape(product, [extents[name] for name in names]), names, result)


def _einsum_plan(equation: str, operands: Sequence[Value]) -> Any:
    # Imported here, so that a script without einsum does not wait for it.
    import opt_einsum

    shapes = (tuple(map(dims.hint, x.shape)) for x in operands)
    try:
        return opt_einsum.contract_path(equation, *shapes, shapes=True)[1]
    except (ValueError, IndexError) as error:
        types = ", ".join(str(x.type) for x in operands)
        raise bad_value(f"'{equation}' does not fit {types}: {error}") from None


@operation
@numeric.in_float32
def einsum(equation: str, *operands: Value) -> Value:
    plan = _einsum_plan(equation, operands)
    terms = plan.input_subscripts.split(",")
    if any(len(set(term)) < len(term) for term in terms):
        raise unsupported(f"einsum with a diagonal, as in '{equation}'")
    extents: dict[str, int] = {}
    for x, term in zip(operands, terms, strict=True):
        for name, extent in zip(term, x.shape, strict=True):
            (extents[name],) = numeric.broadcast_shape((extents.get(name, 1),), (extent,))
    pending: list[Value] = [
        ops.broadcast(x, [extents[name] for name in term])
        for x, term in zip(operands, terms, strict=True)
    ]
    for positions, _, step, *_ in plan.contraction_list:
        inputs, result = step.split("->")
        (x, names), *others = zip(map(pending.pop, positions), inputs.split(","), strict=True)
        for number, (other, term) in enumerate(others, 1):
            needed = result + "".join(later for _, later in others[number:])
            kept = "".join(name for name in dict.fromkeys(names + term) if name in needed)
            x, names = _contract(x, names, other, term, kept), kept
        pending.append(_arranged(x, names, result))
    return pending[0]


@in_float32
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, value: Any = 1) -> Tensor:
    return add(input, tensor1 * tensor2 * value)


@in_float32
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, value: Any = 1) -> Tensor:
    return add(input, tensor1 / tensor2 * value)


@in_float32
def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    return input * beta + matmul(mat1, mat2) * alpha


baddbmm = addmm


_logit = _unary(logarithms.logit)


@in_float32
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    x = input if eps is None else clamp(input, eps, 1 - eps)
    return _logit(x)


publish(globals())
