"""The special functions that `library_call` offers. They are elementwise, and broadcast."""

import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array, DType, Gradients, Node, TensorType, Value
from gradloom.compiler.ops.elementwise import Log1p, cast, equal, exp, log, select, sign
from gradloom.compiler.ops.library_call import LIBRARY, LibraryFunction, library
from gradloom.compiler.ops.shape import sum_to
from gradloom.compiler.ops.type_rules import broadcast_shapes, common_dtype, float_dtype, require

_Slopes = Callable[..., Value | Sequence[Value]]


def _scipy(name: str) -> Callable[..., Any]:
    """SciPy takes long to import, so that waits for the first call."""
    return lambda *arrays: getattr(importlib.import_module("scipy.special"), name)(*arrays)


def _special(
    name: str,
    slopes: _Slopes | None,
    compute: Callable[..., Any] | None = None,
    arity: int = 1,
    options: tuple[str, ...] = (),
) -> None:
    """Without `compute` it is SciPy's function of that name.

    `slopes` takes the result and then the operands, and gives the derivative by each. It works in
    float64, since many of these are differences of large terms.
    """

    def infer(*inputs: TensorType, **options: int) -> TensorType:
        return TensorType(float_dtype(*inputs), broadcast_shapes(*(x.shape for x in inputs)))

    def gradient(node: Node, grad: Value, **options: int) -> Gradients:
        assert slopes
        found = slopes(*(cast(x, DType.F64) for x in (node.output, *node.inputs)), **options)
        pairs = zip([found] if isinstance(found, Value) else found, node.inputs, strict=True)
        return [sum_to(grad * cast(slope, grad.dtype), x.shape) for slope, x in pairs]

    rule = gradient if slopes else None
    LIBRARY[name] = LibraryFunction(infer, compute or _scipy(name), rule, arity, options)


def _central_difference(function: Callable[[Array], Array], x: Array, scale: Array) -> Array:
    """For slopes without a closed form. `scale` is the distance over which the function bends."""
    step = 1e-5 * scale
    return np.asarray((function(x + step) - function(x - step)) / (2 * step))


def _spread(shape: Array) -> Array:
    """The scale of a change in a distribution's shape parameter."""
    return np.asarray(np.minimum(shape, np.sqrt(np.abs(shape))))


def _gammainc_by_shape(a: Array, x: Array) -> Array:
    """From the smaller tail, which has all its digits."""
    lower = _central_difference(lambda a: _scipy("gammainc")(a, x), a, _spread(a))
    upper = _central_difference(lambda a: _scipy("gammaincc")(a, x), a, _spread(a))
    return np.where(x < a, lower, -upper)


def _betainc_by_shape(a: Array, b: Array, x: Array) -> Array:
    return _central_difference(lambda a: _scipy("betainc")(a, b, x), a, _spread(a))


def _zeta_by_exponent(s: Array, q: Array) -> Array:
    return _central_difference(lambda s: _scipy("zeta")(s, q), s, np.minimum(s - 1, 1))


def _poisson_quantile(p: Array, rate: Array) -> Array:
    """The least count at which the cumulative probability reaches p."""
    count = np.where(rate > 0, np.ceil(_scipy("pdtrik")(p, rate)), 0)
    fewer = np.maximum(count - 1, 0)  # The root is only approximate.
    return np.where(_scipy("pdtr")(fewer, rate) >= p, fewer, count)


def _digamma(x: Value) -> Value:
    return library("polygamma", x, order=0)


def _log_power(log_base: Value, exponent: Value) -> Value:
    """With 0 ** 0 as 1."""
    return exponent * select(equal(exponent, 0) & equal(log_base, -math.inf), 0, log_base)


def _gammainc_slopes(y: Value, a: Value, x: Value) -> list[Value]:
    density = exp(_log_power(log(x), a - 1) - x - library("lgamma", a))
    return [library("gammainc_by_shape", a, x), density]


def _betainc_slopes(y: Value, a: Value, b: Value, x: Value) -> list[Value]:
    powers = _log_power(log(x), a - 1) + _log_power(Log1p()(-x), b - 1)
    by_a, by_b = library("betainc_by_shape", a, b, x), -library("betainc_by_shape", b, a, 1 - x)
    return [by_a, by_b, exp(powers - library("betaln", a, b))]


def _over(y: Value, x: Value) -> Value:
    """y / x, for the Bessel functions of order one that start as x / 2."""
    return select(equal(x, 0), 0.5, y / select(equal(x, 0), 1, x))


_special("lgamma", lambda y, x: _digamma(x), _scipy("gammaln"))
_special(
    "polygamma",
    lambda y, x, order: library("polygamma", x, order=order + 1),
    lambda x, order: _scipy("polygamma")(order, x) if order else _scipy("psi")(x),
    options=("order",),
)
_special("betaln", lambda y, a, b: [_digamma(x) - _digamma(a + b) for x in (a, b)], arity=2)
_special("gammainc", _gammainc_slopes, arity=2)
_special("gammaincc", lambda *values: [-x for x in _gammainc_slopes(*values)], arity=2)
_special("gammainc_by_shape", None, _gammainc_by_shape, arity=2)
_special("betainc", _betainc_slopes, arity=3)
_special("betainc_by_shape", None, _betainc_by_shape, arity=3)
_special(
    "zeta",
    lambda y, s, q: [library("zeta_by_exponent", s, q), -s * library("zeta", s + 1, q)],
    arity=2,
)
_special("zeta_by_exponent", None, _zeta_by_exponent, arity=2)
_special("erfinv", lambda y, x: exp(y * y) * (math.sqrt(math.pi) / 2))

_special("i0", lambda y, x: library("i1", x))
_special("i1", lambda y, x: library("i0", x) - _over(y, x))
_special("i0e", lambda y, x: library("i1e", x) - sign(x) * library("i0e", x))
_special("i1e", lambda y, x: library("i0e", x) - sign(x) * library("i1e", x) - _over(y, x))
_special("j0", lambda y, x: -library("j1", x))
_special("j1", lambda y, x: library("j0", x) - _over(y, x))
_special("y0", lambda y, x: -library("y1", x))
_special("y1", lambda y, x: library("y0", x) - y / x)
_special("k0", lambda y, x: -library("k1", x))
_special("k1", lambda y, x: -library("k0", x) - y / x)
_special("k0e", lambda y, x: library("k0e", x) - library("k1e", x))
_special("k1e", lambda y, x: library("k1e", x) - library("k0e", x) - y / x)

# Quantiles, which turn uniform random numbers into those of other distributions.
_special("ndtri", lambda y, p: exp(y * y * 0.5) * math.sqrt(math.tau))
_special("gammaincinv", None, arity=2)
_special("poisson_quantile", None, _poisson_quantile, arity=2)


def _of_integers(a: TensorType, b: TensorType) -> TensorType:
    require(common_dtype(a, b).is_integer, "needs integers")
    return TensorType(a.dtype, broadcast_shapes(a.shape, b.shape))


def _of_width(a: TensorType, b: TensorType, itemsize: int) -> TensorType:
    """The operands arrive as float64, so an option says how far apart their neighbours are."""
    is_ieee = float_dtype(a, b) is not DType.BF16
    require(is_ieee and a.dtype.itemsize == itemsize, f"needs IEEE floats of {itemsize} bytes")
    return TensorType(a.dtype, broadcast_shapes(a.shape, b.shape))


LIBRARY["gcd"] = LibraryFunction(_of_integers, np.gcd, arity=2)
LIBRARY["lcm"] = LibraryFunction(_of_integers, np.lcm, arity=2)
LIBRARY["nextafter"] = LibraryFunction(
    _of_width,
    lambda a, b, itemsize: np.nextafter(a, b, dtype=f"f{itemsize}"),
    lambda node, grad, itemsize: [sum_to(grad, node.inputs[0].shape), None],
    arity=2,
    options=("itemsize",),
)
