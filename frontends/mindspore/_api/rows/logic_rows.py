"""Comparisons, logic and operations on bits."""

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.elementwise import bit_operations, predicates
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.regular_forms import binary, unary
from gradloom.frontends.mindspore._api.spellings import expose

_TOLERANCES = "rtol=1e-05, atol=1e-08, equal_nan=False"

binary(numeric.equal, ops="Equal equal eq", mint="eq", method="equal eq", numpy="equal")
for _meaning, _name, _short, _others in (
    (numeric.not_equal, "not_equal", "ne", "NotEqual"),
    (numeric.less, "less", "lt", "Less tensor_lt"),
    (numeric.less_equal, "less_equal", "le", "LessEqual tensor_le"),
    (predicates.greater, "greater", "gt", "Greater tensor_gt"),
    (predicates.greater_equal, "greater_equal", "ge", "GreaterEqual tensor_ge"),
):
    _both = f"{_name} {_short}"
    binary(_meaning, ops=f"{_others} {_both}", mint=_both, method=_both, numpy=_name)

expose(
    predicates.is_close,
    ops=f"IsClose({_TOLERANCES})(input, other); isclose(input, other, {_TOLERANCES})",
    mint=f"isclose(input, other, {_TOLERANCES})",
    method=f"isclose(other, {_TOLERANCES}); isclose(x2, {_TOLERANCES})",
    numpy=f"isclose(a, b, {_TOLERANCES})",
)
expose(
    predicates.is_within,
    ops="ApproximateEqual(tolerance=1e-05)(x, y); approximate_equal(x, y, tolerance=1e-05)",
    method="approximate_equal(other, tolerance=1e-05)",
)
expose(
    predicates.all_close,
    mint=f"allclose(input, other, {_TOLERANCES}) -> result=bool(result)",
    method=f"allclose(other, {_TOLERANCES}) -> result=bool(result)",
)
expose(
    predicates.all_equal,
    mint="equal(input, other) -> result=bool(result)",
    numpy="array_equal(a1, a2, equal_nan=False); array_equiv(a1, a2) -> broadcast=True",
)


def _count_equal(a: Value, b: Value) -> Value:
    """A vector of one element, in the type of a."""
    if a.shape != b.shape:
        raise bad_value(f"expected two tensors of one shape, not {a.type} and {b.type}")
    count = numeric.reduce(ops.ReduceSum, numeric.equal(a, b), None, keep=False)
    return ops.reshape(ops.cast(count, a.dtype), (1,))


expose(_count_equal, ops="EqualCount()(x, y)")

unary(
    predicates.is_finite,
    ops="IsFinite isfinite",
    mint="isfinite",
    method="isfinite",
    numpy="isfinite",
)
unary(predicates.is_infinite, ops="IsInf isinf", mint="isinf", method="isinf", numpy="isinf")
unary(
    predicates.is_nan,
    ops="IsNan isnan; isnan_ext(tensor)",
    mint="isnan(tensor)",
    method="isnan",
    numpy="isnan",
)
unary(predicates.is_plus_infinity, ops="isposinf", method="isposinf", numpy="isposinf(x)")
unary(
    predicates.is_minus_infinity,
    ops="isneginf",
    mint="isneginf",
    method="isneginf",
    numpy="isneginf(x)",
)
unary(predicates.is_negative, ops="signbit", method="signbit", numpy="signbit")

for _meaning, _name, _primitive in (
    (predicates.logical_and, "logical_and", "LogicalAnd()(x, y)"),
    (predicates.logical_or, "logical_or", "LogicalOr()(x, y)"),
    (predicates.logical_xor, "logical_xor", "LogicalXor"),
    (numeric.bitwise_and, "bitwise_and", "BitwiseAnd"),
    (numeric.bitwise_or, "bitwise_or", "BitwiseOr"),
    (numeric.bitwise_xor, "bitwise_xor", "BitwiseXor"),
):
    binary(_meaning, ops=f"{_primitive}; {_name}", mint=_name, method=_name, numpy=_name)
unary(
    predicates.logical_not,
    ops="LogicalNot logical_not",
    mint="logical_not",
    method="logical_not",
    numpy="logical_not(a, dtype=None)",
)
unary(
    bit_operations.invert,
    ops="Invert()(x); invert(x)",
    mint="bitwise_not",
    method="invert bitwise_not",
    numpy="invert bitwise_not",
)
binary(
    bit_operations.shift_left,
    ops="LeftShift()(x1, x2); bitwise_left_shift",
    method="bitwise_left_shift",
)
binary(
    bit_operations.shift_right,
    ops="RightShift()(input_x, input_y); bitwise_right_shift",
    method="bitwise_right_shift",
)
expose(bit_operations.count_ones, ops="PopulationCount()(input_x); population_count(input_x)")
expose(bit_operations.pack_above, ops="CompareAndBitpack()(x, threshold)")
