"""Taking complex numbers apart, and making them."""

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.elementwise import trigonometry
from gradloom.frontends.common.script.location import bad_type


def magnitude(x: Value) -> Value:
    return ops.Abs()(x)


@numeric.in_float32
def phase(x: Value) -> Value:
    return trigonometry.angle(*numeric.floats(ops.imag(x), ops.real(x)))


def is_real(x: Value) -> Value:
    return ~numeric.truth(ops.imag(x))


def from_parts(real: Value, imag: Value) -> Value:
    return ops.complex_of(*map(numeric.widened, numeric.floats(real, imag)))


def from_polar(size: Value, angle: Value) -> Value:
    size, angle = map(numeric.widened, numeric.floats(size, angle))
    return ops.complex_of(size * ops.Cos()(angle), size * ops.Sin()(angle))


def as_pairs(x: Value) -> Value:
    """With a last axis for the two parts."""
    if not x.dtype.is_complex:
        raise bad_type(f"only complex numbers can be seen as pairs, not {x.type}")
    return ops.Concat(x.rank)(*(numeric.expand(part(x), x.rank) for part in (ops.real, ops.imag)))
