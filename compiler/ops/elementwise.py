"""Ops whose every element depends on the matching element of each operand, after broadcasting."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from gradloom.compiler.errors import OpTypeError
from gradloom.compiler.ir import (
    Array,
    DType,
    Gradients,
    Kind,
    Node,
    Op,
    TensorType,
    Value,
    register_op,
)
from gradloom.compiler.ir.dims import is_symbolic
from gradloom.compiler.ir.types import kind_of
from gradloom.compiler.ops.complex_numbers import COMPLEX_FUNCTIONS, conj, real
from gradloom.compiler.ops.constants import constant
from gradloom.compiler.ops.shape import sum_to
from gradloom.compiler.ops.type_rules import broadcast_shapes, common_dtype, require, require_real

_KINDS = {"f": "floating-point", "fiu": "numeric", "iu": "integer", "biu": "boolean or integer"}
_ALSO_COMPLEX = {*COMPLEX_FUNCTIONS, "add", "sub", "mul", "neg", "abs", "equal", "stop_gradient"}


@dataclass(frozen=True)
class Elementwise(Op):
    function: ClassVar[Callable[..., Any]]
    arity: ClassVar[int] = 1
    kinds: ClassVar[str] = "f"
    """The NumPy kinds of real element that the op takes."""
    op_kind = Kind.ELEMENTWISE
    element_cost = 1

    def infer(self, *inputs: TensorType) -> TensorType:
        operands = f"{self.arity} operand{'s' * (self.arity != 1)}"
        require(len(inputs) == self.arity, f"takes {operands}, not {len(inputs)}")
        return TensorType(self.result_dtype(*inputs), broadcast_shapes(*(x.shape for x in inputs)))

    def result_dtype(self, *inputs: TensorType) -> DType:
        dtype = common_dtype(*inputs)
        if self.name not in _ALSO_COMPLEX:
            require_real(inputs[0])
        if not dtype.is_complex and dtype.kind not in self.kinds:
            raise OpTypeError(f"needs {_KINDS[self.kinds]} operands")
        return dtype

    def reference(self, *inputs: Array) -> Array:
        return np.asarray(type(self).function(*inputs))

    def gradient(self, node: Node, grad: Value) -> Gradients:
        partials = self.backward(grad, node.output, *node.inputs)
        partials = [partials] if isinstance(partials, Value) else partials
        pairs = zip(partials, node.inputs, strict=True)
        return [None if partial is None else sum_to(partial, x.shape) for partial, x in pairs]

    def backward(self, *values: Any, **_: Any) -> Value | Gradients:
        """From (gradient, result, *operands), the operands' gradients in the result's shape.

        The default suits ops that are constant almost everywhere.
        """
        return [None] * self.arity

    def __call__(self, *inputs: Value | float) -> Value:
        """Python numbers take the element type of the last operand that has one."""
        values = [x for x in inputs if isinstance(x, Value)]
        if len(values) < len(inputs):
            dtype = values[-1].dtype
            values = [x if isinstance(x, Value) else constant(x, dtype) for x in inputs]
        return self.emit(*values)[0]


@dataclass(frozen=True)
class Binary(Elementwise):
    arity = 2
    kinds = "fiu"


@dataclass(frozen=True)
class Comparison(Binary):
    kinds = "bfiu"

    def result_dtype(self, *inputs: TensorType) -> DType:
        super().result_dtype(*inputs)
        return DType.BOOL


@register_op("add")
class Add(Binary):
    function = np.add

    def backward(self, grad: Value, y: Value, a: Value, b: Value) -> Gradients:
        return grad, grad


@register_op("sub")
class Sub(Binary):
    function = np.subtract

    def backward(self, grad: Value, y: Value, a: Value, b: Value) -> Gradients:
        return grad, -grad


@register_op("mul")
class Mul(Binary):
    function = np.multiply

    def backward(self, grad: Value, y: Value, a: Value, b: Value) -> Gradients:
        return grad * b, grad * a


@register_op("div")
class Div(Binary):
    function = np.divide
    kinds = "f"
    element_cost = 8

    def backward(self, grad: Value, y: Value, a: Value, b: Value) -> Gradients:
        share = grad / b
        return share, -(share * y)


@register_op("floor_div")
class FloorDiv(Binary):
    """Integer division that rounds down. Dividing by zero gives zero."""

    function = np.floor_divide
    kinds = "iu"
    element_cost = 30


@register_op("rem")
class Rem(Binary):
    """The exact remainder with the first operand's sign, as C's `fmod` gives it."""

    function = np.fmod
    kinds = "f"
    element_cost = 100

    def backward(self, grad: Value, y: Value, a: Value, b: Value) -> Gradients:
        return grad, -(grad * Round()((a - y) / b))


@register_op("pow")
class Pow(Binary):
    function = np.power
    kinds = "f"
    element_cost = 100

    def backward(self, grad: Value, y: Value, a: Value, b: Value) -> Gradients:
        by_base = select(equal(b, 0), 0, b * self(a, b - 1))
        has_logarithm = ~equal(a, 0) if a.dtype.is_complex else a > 0
        return grad * by_base, grad * y * Log()(select(has_logarithm, a, 1))


@dataclass(frozen=True)
class Extreme(Binary):
    share_ties: bool = False
    """Whether equal operands each take half of the gradient. If not, the first takes it all."""

    def route(self, grad: Value, first_wins: Value, a: Value, b: Value) -> Gradients:
        shares = select(first_wins, grad, 0), select(first_wins, 0, grad)
        if not self.share_ties:
            return shares
        return [select(equal(a, b), grad * 0.5, share) for share in shares]


@register_op("maximum")
class Maximum(Extreme):
    function = np.maximum

    def backward(self, grad: Value, y: Value, a: Value, b: Value) -> Gradients:
        return self.route(grad, a >= b, a, b)


@register_op("minimum")
class Minimum(Extreme):
    function = np.minimum

    def backward(self, grad: Value, y: Value, a: Value, b: Value) -> Gradients:
        return self.route(grad, a <= b, a, b)


@register_op("clamp")
class Clamp(Elementwise):
    """x, but at least the second operand and then at most the third. NaN passes through."""

    arity = 3

    def reference(self, *inputs: Array) -> Array:
        x, low, high = inputs
        raised = np.where(x < low, low, x)
        return np.where(raised > high, high, raised)

    def backward(self, grad: Value, y: Value, x: Value, low: Value, high: Value) -> Gradients:
        above = select(x < low, low, x) > high
        below = (x < low) & ~above
        return select(above | below, 0, grad), select(below, grad, 0), select(above, grad, 0)


@register_op("equal")
class Equal(Comparison):
    function = np.equal


@register_op("less")
class Less(Comparison):
    function = np.less


@register_op("less_equal")
class LessEqual(Comparison):
    function = np.less_equal


@register_op("and")
class And(Binary):
    function = np.bitwise_and
    kinds = "biu"


@register_op("or")
class Or(Binary):
    function = np.bitwise_or
    kinds = "biu"


@register_op("xor")
class Xor(Binary):
    function = np.bitwise_xor
    kinds = "biu"


@register_op("not")
class Not(Elementwise):
    function = np.invert
    kinds = "biu"


@register_op("shift_right")
class ShiftRight(Binary):
    """The distance is taken modulo the number of bits."""

    kinds = "iu"

    def reference(self, *inputs: Array) -> Array:
        x, distance = inputs
        return np.asarray(x >> (distance & x.dtype.type(8 * x.itemsize - 1)))


@register_op("select")
class Select(Elementwise):
    function = np.where
    arity = 3

    def result_dtype(self, *inputs: TensorType) -> DType:
        if inputs[0].dtype is not DType.BOOL:
            raise OpTypeError("the condition must be boolean")
        return common_dtype(*inputs[1:])

    def backward(self, grad: Value, y: Value, condition: Value, a: Value, b: Value) -> Gradients:
        return None, self(condition, grad, 0), self(condition, 0, grad)


@register_op("cast")
class Cast(Elementwise):
    """Floats become integers by truncating and saturating, NaN becoming 0. Integers wrap."""

    to: DType

    def result_dtype(self, *inputs: TensorType) -> DType:
        if inputs[0].dtype.is_complex and not (self.to.is_complex or self.to is DType.BOOL):
            raise OpTypeError("would drop the imaginary parts of complex numbers")
        return self.to

    def reference(self, *inputs: Array) -> Array:
        (x,) = inputs
        if kind_of(x) != "f" or not self.to.is_integer:
            return x.astype(self.to.numpy)
        limits, wide = np.iinfo(self.to.numpy), np.nan_to_num(x.astype(np.float64))
        too_high = wide >= limits.max
        inside = np.where(too_high, 0, np.maximum(wide, limits.min)).astype(self.to.numpy)
        return np.where(too_high, self.to.numpy.type(limits.max), inside)

    def backward(self, grad: Value, y: Value, x: Value) -> Value:
        return cast(grad if x.dtype.is_complex else real(grad), x.dtype)


@register_op("stop_gradient")
class StopGradient(Elementwise):
    function = np.asarray
    kinds = "bfiu"


@register_op("neg")
class Neg(Elementwise):
    function = np.negative
    kinds = "fiu"

    def backward(self, grad: Value, y: Value, x: Value) -> Value:
        return -grad


@register_op("abs")
class Abs(Elementwise):
    function = np.abs
    kinds = "fiu"

    def result_dtype(self, *inputs: TensorType) -> DType:
        return super().result_dtype(*inputs).real

    def backward(self, grad: Value, y: Value, x: Value) -> Value:
        if x.dtype.is_complex:
            return cast(grad / select(y > 0, y, 1), x.dtype) * conj(x)
        return grad * sign(x)


@register_op("floor")
class Floor(Elementwise):
    function = np.floor


@register_op("round")
class Round(Elementwise):
    """To the nearest integer, and to the even one on a tie."""

    function = np.rint


@register_op("relu")
class Relu(Elementwise):
    """x clamped to [0, limit]. The slope at both corners is zero."""

    limit: float = math.inf

    def infer(self, *inputs: TensorType) -> TensorType:
        require(self.limit >= 0, f"the limit is {self.limit}, and must be zero or more")
        return super().infer(*inputs)

    def reference(self, *inputs: Array) -> Array:
        return np.asarray(np.clip(inputs[0], 0, self.limit), inputs[0].dtype)

    def backward(self, grad: Value, y: Value, x: Value) -> Value:
        # Testing the result lets the operand die: the next layer keeps the result anyway.
        return select(y > 0 if self.limit == math.inf else (y > 0) & (y < self.limit), grad, 0)


@register_op("sqrt")
class Sqrt(Elementwise):
    function = np.sqrt
    element_cost = 10

    def backward(self, grad: Value, y: Value, x: Value) -> Value:
        return grad * 0.5 / y


@dataclass(frozen=True)
class Transcendental(Elementwise):
    element_cost = 20


@register_op("exp")
class Exp(Transcendental):
    function = np.exp

    def backward(self, grad: Value, y: Value, x: Value) -> Value:
        return grad * y


@register_op("expm1")
class Expm1(Transcendental):
    function = np.expm1

    def backward(self, grad: Value, y: Value, x: Value) -> Value:
        return grad * exp(x)


@register_op("log")
class Log(Transcendental):
    function = np.log

    def backward(self, grad: Value, y: Value, x: Value) -> Value:
        return grad / x


@register_op("log1p")
class Log1p(Transcendental):
    function = np.log1p

    def backward(self, grad: Value, y: Value, x: Value) -> Value:
        return grad / (x + 1)


@register_op("tanh")
class Tanh(Transcendental):
    function = np.tanh

    def backward(self, grad: Value, y: Value, x: Value) -> Value:
        return grad * (1 - y * y)


@register_op("sigmoid")
class Sigmoid(Transcendental):
    def reference(self, *inputs: Array) -> Array:
        (x,) = inputs
        return np.asarray(1 / (1 + np.exp(-x.astype(np.float64))), x.dtype)

    def backward(self, grad: Value, y: Value, x: Value) -> Value:
        return grad * (y * (1 - y))


@register_op("erf")
class Erf(Transcendental):
    def reference(self, *inputs: Array) -> Array:
        return np.asarray(np.frompyfunc(math.erf, 1, 1)(inputs[0]), inputs[0].dtype)

    def backward(self, grad: Value, y: Value, x: Value) -> Value:
        return grad * (2 / math.sqrt(math.pi)) * exp(-(x * x))


@register_op("erfc")
class Erfc(Transcendental):
    """1 - erf(x), with all its digits where it is tiny."""

    def reference(self, *inputs: Array) -> Array:
        return np.asarray(np.frompyfunc(math.erfc, 1, 1)(inputs[0]), inputs[0].dtype)

    def backward(self, grad: Value, y: Value, x: Value) -> Value:
        return grad * (-2 / math.sqrt(math.pi)) * exp(-(x * x))

    @staticmethod
    @functools.cache
    def series() -> list[float]:
        """A polynomial P, lowest power first, that is good enough for float32.

        From 0 to 26, erfc(x) is exp(-x * x) * t * P(t - 0.5), where t = 2 / (2 + x).
        """

        def factor(centred: float) -> float:
            x = 2 / (centred + 0.5) - 2
            return math.erfc(x) * math.exp(x * x) / (centred + 0.5)

        fit = Chebyshev.interpolate(np.vectorize(factor), 10, domain=[2 / 28 - 0.5, 0.5])
        return list(map(float, fit.convert(kind=Polynomial).coef))


@register_op("sin")
class Sin(Transcendental):
    function = np.sin

    def backward(self, grad: Value, y: Value, x: Value) -> Value:
        return grad * Cos()(x)


@register_op("cos")
class Cos(Transcendental):
    function = np.cos

    def backward(self, grad: Value, y: Value, x: Value) -> Value:
        return -(grad * Sin()(x))


select, equal, maximum, minimum = Select(), Equal(), Maximum(), Minimum()
exp, log, sqrt, stop_gradient = Exp(), Log(), Sqrt(), StopGradient()


def cast(x: Value, to: DType) -> Value:
    return x if x.dtype is to else Cast(to)(x)


def unwidened(values: Sequence[Value]) -> list[Value] | None:
    """The 16-bit floats that these are the float32 forms of, if all are and have one type."""
    sources = [x.node.inputs[0] if x.node and x.op == Cast(DType.F32) else x for x in values]
    is_narrow = all(x.dtype.is_narrow_float and x.dtype is sources[0].dtype for x in sources)
    return sources if is_narrow and all(x.dtype is DType.F32 for x in values) else None


def quotient(dividend: int, divisor: int, dtype: DType) -> Value:
    """Of two extents, as a scalar."""
    if is_symbolic(dividend) or is_symbolic(divisor):
        return cast(constant(dividend, DType.F64) / constant(divisor, DType.F64), dtype)
    return constant(dividend / divisor, dtype)


def sign(x: Value) -> Value:
    return cast(x > 0, x.dtype) - cast(x < 0, x.dtype)


def rsqrt(x: Value) -> Value:
    return 1 / sqrt(x)
