"""Special functions, element by element. SciPy or NumPy computes them on the host."""

import functools
import math
import operator
from collections.abc import Callable

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.basics.requirements import whole
from gradloom.frontends.common.arrays.elementwise import bit_operations


def of_one(name: str) -> Callable[[Operand], Value]:
    """The function of floats that `library_call` knows by this name."""

    def meaning(x: Operand) -> Value:
        return ops.library(name, *numeric.floats(x))

    return meaning


def _of_two(name: str) -> Callable[[Operand, Operand], Value]:
    def meaning(a: Operand, b: Operand) -> Value:
        return ops.library(name, *numeric.floats(a, b))

    return meaning


def _of_integers(name: str) -> Callable[[Operand, Operand], Value]:
    def meaning(a: Operand, b: Operand) -> Value:
        dtype = bit_operations.integer_type(a, b)
        return ops.library(name, numeric.as_value(a, dtype), numeric.as_value(b, dtype))

    return meaning


log_gamma, inverse_erf = of_one("lgamma"), of_one("erfinv")
log_beta, hurwitz_zeta = _of_two("betaln"), _of_two("zeta")
lower_incomplete_gamma, upper_incomplete_gamma = _of_two("gammainc"), _of_two("gammaincc")
greatest_common_divisor, least_common_multiple = _of_integers("gcd"), _of_integers("lcm")


def polygamma(order: int, x: Operand) -> Value:
    """A derivative of the digamma function."""
    return ops.library("polygamma", *numeric.floats(x), order=whole("order", order, 0))


def digamma(x: Operand) -> Value:
    return polygamma(0, x)


def multivariate_log_gamma(x: Operand, p: int) -> Value:
    """Of dimension p. It is defined above (p - 1) / 2."""
    (x,), p = numeric.floats(x), whole("p", p)
    terms = (log_gamma(ops.cast(x, DType.F64) - n / 2) for n in range(p))
    total = functools.reduce(operator.add, terms) + p * (p - 1) / 4 * math.log(math.pi)
    return ops.cast(total, x.dtype)


def incomplete_beta(a: Operand, b: Operand, x: Operand) -> Value:
    """Regularized, as the incomplete gamma functions are."""
    return ops.library("betainc", *numeric.floats(a, b, x))


def next_after(a: Operand, b: Operand) -> Value:
    """The neighbour of a on the side of b."""
    a, b = numeric.floats(a, b)
    return ops.library("nextafter", a, b, itemsize=a.dtype.itemsize)
