"""Elementary functions of complex numbers, whose real forms compare their operands.

Each gives the principal value.
"""

import math

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.compiler.ops.complex_numbers import complex_of, imag, real
from gradloom.frontends.common.arrays.elementwise import trigonometry


def _times_i(z: Value) -> Value:
    return complex_of(-imag(z), real(z))


def sign(z: Value) -> Value:
    """The number of size one in the direction of z, or zero."""
    size = ops.Abs()(z)
    size = ops.select(ops.equal(size, 0), 1, size)
    return complex_of(real(z) / size, imag(z) / size)


def sigmoid(z: Value) -> Value:
    return 1 / (1 + ops.exp(-z))


def sinh(z: Value) -> Value:
    return -_times_i(ops.Sin()(_times_i(z)))


def cosh(z: Value) -> Value:
    return ops.Cos()(_times_i(z))


def arcsinh(z: Value) -> Value:
    """Left of the imaginary axis the terms would cancel, so it is mirrored."""
    is_left = real(z) < 0
    right = ops.select(is_left, -z, z)
    y = ops.Log1p()(right + z * z / (1 + ops.sqrt(1 + z * z)))
    return ops.select(is_left, -y, y)


def arccosh(z: Value) -> Value:
    return ops.log(z + ops.sqrt(z + 1) * ops.sqrt(z - 1))


def arcsin(z: Value) -> Value:
    return -_times_i(arcsinh(_times_i(z)))


def arccos(z: Value) -> Value:
    return math.pi / 2 - arcsin(z)


def arctan(z: Value) -> Value:
    return -_times_i(trigonometry.arctanh(_times_i(z)))
