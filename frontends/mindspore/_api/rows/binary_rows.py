"""Elementwise arithmetic on two or more operands."""

from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.elementwise import binary_math
from gradloom.frontends.mindspore._api.regular_forms import binary
from gradloom.frontends.mindspore._api.spellings import expose
from gradloom.frontends.mindspore._core import release


def _divide_by_release(a: Operand, b: Operand) -> Value:
    """The quotient of integers is truncated under release 1."""
    exact = numeric.promoted_type(a, b).is_inexact or release.is_2("the result of Div on integers")
    return binary_math.divide(a, b, None if exact else "trunc")


binary(
    binary_math.add,
    ops="Add AddV2 TensorAdd add tensor_add augassign_add",
    mint="add(input, other, *, alpha=1)",
    method="add; add|add_(other, *, alpha=1)",
    numpy="add",
)
binary(
    binary_math.subtract,
    ops="Sub()(x, y); sub tensor_sub augassign_sub; subtract(input, other, *, alpha=1)",
    mint="sub(input, other, *, alpha=1)",
    method="sub|sub_|subtract(other, *, alpha=1); sub(y)",
    numpy="subtract",
)
binary(
    numeric.multiply,
    ops="Mul mul multiply tensor_mul tensor_muls augassign_mul",
    mint="mul",
    method="mul mul_; multiply(value)",
    numpy="multiply",
)
binary(
    binary_math.divide,
    ops="""div|divide(input, other, *, rounding_mode=None); true_divide(dividend, divisor);
        augassign_div""",
    mint="div|divide(input, other, *, rounding_mode=None)",
    method="div|div_|divide(other, *, rounding_mode=None); true_divide",
    numpy="divide true_divide; also: divide(input, other, *, rounding_mode=None)",
)
binary(
    binary_math.divide_within_type,
    ops="RealDiv()(x, y); tensor_div(x, y); also: tensor_div(input, other)",
)
expose(_divide_by_release, ops="Div()(input, other); also: Div()(x, y)")
binary(
    numeric.floor_divide,
    ops="FloorDiv floor_divide floordiv tensor_floordiv augassign_floordiv; floor_div(x, y)",
    mint="floor_divide",
    method="floor_divide floor_divide_",
    numpy="floor_divide",
)
binary(
    numeric.remainder,
    ops="FloorMod()(x, y); floor_mod|floormod|tensor_mod(x, y); remainder augassign_mod",
    mint="remainder",
    method="remainder remainder_; remainder(divisor)",
    numpy="remainder mod",
)
binary(
    binary_math.truncated_quotient,
    ops="TruncateDiv()(x, y); truncate_div(x, y); also: truncate_div(input, other)",
)
binary(
    binary_math.truncated_remainder,
    ops="Mod|TruncateMod()(x, y); truncate_mod(x, y); fmod",
    mint="fmod",
    method="fmod",
    numpy="fmod",
)
expose(binary_math.quotient_and_remainder, numpy="divmod(x1, x2, dtype=None)")
binary(binary_math.divide_or_zero, ops="DivNoNan()(x, y)")
binary(binary_math.divide_unless_zero, ops="Xdivy()(x, y); xdivy(x, y)", method="xdivy(y)")
binary(binary_math.multiply_or_zero, ops="MulNoNan()(x, y)")
binary(binary_math.squared_difference, ops="SquaredDifference()(x, y)")

binary(
    numeric.power,
    ops="Pow()(input, exponent); pow|pows|tensor_pow(input, exponent)",
    mint="pow(input, exponent)",
    method="pow(exponent)",
    numpy="power",
)
binary(
    binary_math.float_power,
    ops="float_power|float_power_ext(input, exponent)",
    mint="float_power(input, exponent)",
    method="float_power",
    numpy="float_power(x1, x2, dtype=None) -> precision=float32",
)
binary(binary_math.ldexp, ops="ldexp(x, other)", method="ldexp")
binary(binary_math.x_log_y, ops="Xlogy xlogy", mint="xlogy", method="xlogy")
for _meaning, _name in (
    (binary_math.log_add_exp, "logaddexp"),
    (binary_math.log_add_exp2, "logaddexp2"),
):
    binary(_meaning, ops=_name, mint=_name, method=_name, numpy=_name)
binary(
    binary_math.arctan2,
    ops="Atan2 atan2 arctan2",
    mint="atan2 arctan2",
    method="atan2 arctan2",
    numpy="arctan2",
)
binary(binary_math.hypotenuse, ops="Hypot hypot", method="hypot", numpy="hypot")

binary(numeric.maximum, ops="Maximum maximum", mint="maximum", method="maximum", numpy="maximum")
binary(numeric.minimum, ops="Minimum minimum", mint="minimum", method="minimum", numpy="minimum")
binary(binary_math.maximum_of_numbers, ops="Fmax fmax", method="fmax")
binary(binary_math.minimum_of_numbers, ops="Fmin fmin", method="fmin")
binary(
    binary_math.copy_sign,
    ops="copysign(x, other)",
    method="copysign",
    numpy="copysign(x1, x2, dtype=None) -> as_float=False",
)
binary(
    binary_math.heaviside,
    ops="Heaviside()(x, values); heaviside(input, values)",
    method="heaviside(values)",
    numpy="heaviside",
)

expose(
    binary_math.add_all,
    ops="""AddN|AccumulateNV2()(x: tuple | Tensor) -> terms=list(x);
        addn|accumulate_n(x: tuple | Tensor) -> terms=list(x)""",
)
expose(
    binary_math.lerp,
    ops="Lerp|LerpScalar()(input, end, weight); lerp(input, end, weight)",
    mint="lerp(input, end, weight)",
    method="lerp(end, weight)",
)
expose(
    binary_math.add_product,
    ops="""Addcmul()(input, tensor1, tensor2, value); also: Addcmul()(input, tensor1, tensor2);
        addcmul(input, tensor1, tensor2, value=1)""",
    mint="addcmul(input, tensor1, tensor2, *, value=1)",
    method="addcmul(tensor1, tensor2, value=1)",
)
expose(
    binary_math.add_quotient,
    ops="""Addcdiv()(input, tensor1, tensor2, value); also: Addcdiv()(input, tensor1, tensor2);
        addcdiv(input, tensor1, tensor2, value=1)""",
    mint="addcdiv(input, tensor1, tensor2, *, value=1)",
    method="addcdiv(tensor1, tensor2, *, value=1); also: addcdiv(tensor1, tensor2, value=1)",
)
