"""The parts of complex numbers."""

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.elementwise import complex_parts
from gradloom.frontends.mindspore._api.spellings import expose, on_tensors
from gradloom.frontends.mindspore._core.tensors import Tensor


@on_tensors
def _is_complex(x: Tensor) -> bool:
    return x._type.dtype.is_complex


def _conjugate_transpose(x: Value, perm: Integers) -> Value:
    return ops.conj(ops.transpose(x, [numeric.axis_of(axis, x.rank) for axis in perm]))


expose(ops.real, ops="real(input); Real()(input)", method="real()", mint="real(input)")
expose(ops.imag, ops="imag(input); Imag()(input)", method="imag()", mint="imag(input)")
expose(ops.conj, ops="conj(input); Conj()(input)", method="conj()")
expose(complex_parts.magnitude, ops="ComplexAbs()(x)")
expose(complex_parts.phase, ops="angle(input); Angle()(input)", method="angle()")
expose(complex_parts.is_real, ops="isreal(input)", method="isreal()")
expose(complex_parts.from_parts, ops="Complex()(real, imag)")
expose(
    complex_parts.from_polar, ops="polar(abs, angle); Polar()(abs, angle)", mint="polar(abs, angle)"
)
expose(complex_parts.as_pairs, ops="view_as_real(input)")
expose(_conjugate_transpose, ops="ConjugateTranspose()(x, perm)")
expose(_is_complex, ops="is_complex(input)", method="is_complex()")
