"""ONNX for elementwise ops."""

import math

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.export import onnx_layers, onnx_pooling
from gradloom.compiler.export.translator import Results, Translator, computing_type, translates
from gradloom.compiler.ir import DType, Node, Op

_SAME_MEANING: dict[type[Op], str] = {
    ops.Sub: "Sub",
    ops.Pow: "Pow",
    ops.Maximum: "Max",
    ops.Minimum: "Min",
    ops.Neg: "Neg",
    ops.Abs: "Abs",
    ops.Floor: "Floor",
    ops.Round: "Round",
    ops.Sqrt: "Sqrt",
    ops.Log: "Log",
    ops.Tanh: "Tanh",
    ops.Sigmoid: "Sigmoid",
    ops.Erf: "Erf",
    ops.Sin: "Sin",
    ops.Cos: "Cos",
}
_COMPARISONS: dict[type[Op], str] = {
    ops.Equal: "Equal",
    ops.Less: "Less",
    ops.LessEqual: "LessOrEqual",
}


def _apply(t: Translator, kind: str, node: Node, wide: DType | None = None) -> str:
    wide = wide or computing_type(node.output.dtype)
    result = t.emit(kind, *(t.name_as(x, wide) for x in node.inputs))
    return t.cast(result, wide, node.output.dtype)


@translates(*_SAME_MEANING)
def same_meaning(t: Translator, op: ops.Elementwise, node: Node) -> Results:
    signed = isinstance(op, ops.Neg) and node.output.dtype is DType.U64
    return _apply(t, _SAME_MEANING[type(op)], node, DType.I64 if signed else None)


@translates(ops.Add)
def add(t: Translator, op: ops.Add, node: Node) -> Results:
    return onnx_layers.with_bias(t, node) or _apply(t, "Add", node)


@translates(ops.Mul, ops.Div)
def scale(t: Translator, op: ops.Mul | ops.Div, node: Node) -> Results:
    return onnx_pooling.as_mean(t, node) or _apply(t, op.name.title(), node)


@translates(ops.Exp)
def exp(t: Translator, op: ops.Exp, node: Node) -> Results:
    (x,) = node.inputs
    if x.node and isinstance(x.op, ops.LogSoftmax):
        return t.emit("Softmax", t.name(x.node.inputs[0]), axis=x.op.axis)
    return t.emit("Exp", t.name(x))


@translates(ops.Expm1)
def expm1(t: Translator, op: ops.Expm1, node: Node) -> Results:
    """Near zero, Kahan's factor x / log(exp(x)) undoes the rounding of exp(x)."""
    x, one = t.name(node.inputs[0]), t.constant(1, node.output.dtype)
    power = t.emit("Exp", x)
    plain = t.emit("Sub", power, one)
    mended = t.emit("Mul", plain, t.emit("Div", x, t.emit("Log", power)))
    near = t.emit("Where", t.emit("Equal", power, one), x, mended)
    return t.emit("Where", t.emit("Less", t.emit("Abs", x), one), near, plain)


@translates(ops.Log1p)
def log1p(t: Translator, op: ops.Log1p, node: Node) -> Results:
    """Near zero, a second factor undoes the rounding of 1 + x."""
    x, one = t.name(node.inputs[0]), t.constant(1, node.output.dtype)
    rounded = t.emit("Add", x, one)
    plain = t.emit("Log", rounded)
    mended = t.emit("Mul", plain, t.emit("Div", x, t.emit("Sub", rounded, one)))
    near = t.emit("Where", t.emit("Equal", rounded, one), x, mended)
    return t.emit("Where", t.emit("Less", x, one), near, plain)


@translates(ops.Erfc)
def erfc(t: Translator, op: ops.Erfc, node: Node) -> Results:
    """ONNX has only Erf, and 1 - Erf loses the tail. Only a GELU gets that, for speed."""
    (x,) = node.inputs
    if _is_in_gelu(t, node):
        return t.emit("Sub", t.constant(1, x.dtype), t.emit("Erf", t.name(x)))
    wide, two = t.name_as(x, DType.F64), t.constant(2.0)
    ratio = t.emit("Div", two, t.emit("Add", t.emit("Abs", wide), two))
    centred = t.emit("Sub", ratio, t.constant(0.5))
    series, *lower = map(t.constant, reversed(op.series()))
    for coefficient in lower:
        series = t.emit("Add", t.emit("Mul", series, centred), coefficient)
    bell = t.emit("Exp", t.emit("Neg", t.emit("Mul", wide, wide)))
    tail = t.emit("Mul", bell, t.emit("Mul", ratio, series))
    result = t.emit("Where", t.emit("Less", wide, t.constant(0.0)), t.emit("Sub", two, tail), tail)
    return t.cast(result, DType.F64, x.dtype)


def _is_in_gelu(t: Translator, erfc: Node) -> bool:
    """Whether its only use is in (x * a) * erfc(x * b)."""
    user, *others = t.users[erfc.output]
    if others or not isinstance(user, Node) or not isinstance(user.op, ops.Mul):
        return False
    factors = user.inputs[0], erfc.inputs[0]
    sources = [x.node.inputs[0] for x in factors if x.node and isinstance(x.op, ops.Mul)]
    return len(sources) == 2 and sources[0] is sources[1]


@translates(ops.Rem)
def rem(t: Translator, op: ops.Rem, node: Node) -> Results:
    return t.emit("Mod", *map(t.name, node.inputs), fmod=1)


@translates(ops.StopGradient)
def unchanged(t: Translator, op: ops.StopGradient, node: Node) -> Results:
    return t.operands[node.inputs[0]]


@translates(ops.Relu)
def relu(t: Translator, op: ops.Relu, node: Node) -> Results:
    (x,) = node.inputs
    if op.limit == math.inf:
        return t.emit("Relu", t.name(x))
    return t.emit("Clip", t.name(x), t.constant(0, x.dtype), t.constant(op.limit, x.dtype))


@translates(ops.Clamp)
def clamp(t: Translator, op: ops.Clamp, node: Node) -> Results:
    x, low, high = map(t.name, node.inputs)
    if all(end.rank == 0 for end in node.inputs[1:]):
        return t.emit("Clip", x, low, high)
    return t.emit("Min", t.emit("Max", x, low), high)


@translates(*_COMPARISONS)
def compare(t: Translator, op: ops.Comparison, node: Node) -> Results:
    wide = computing_type(node.inputs[0].dtype)
    return t.emit(_COMPARISONS[type(op)], *(t.name_as(x, wide) for x in node.inputs))


@translates(ops.And, ops.Or, ops.Xor, ops.Not)
def bitwise(t: Translator, op: ops.Elementwise, node: Node) -> Results:
    prefix = "" if node.output.dtype is DType.BOOL else "Bitwise"
    return t.emit(prefix + op.name.title(), *map(t.name, node.inputs))


@translates(ops.Select)
def select(t: Translator, op: ops.Select, node: Node) -> Results:
    condition, *sides = node.inputs
    wide = computing_type(node.output.dtype)
    chosen = t.emit("Where", t.name(condition), *(t.name_as(x, wide) for x in sides))
    return t.cast(chosen, wide, node.output.dtype)


@translates(ops.Cast)
def cast(t: Translator, op: ops.Cast, node: Node) -> Results:
    (x,) = node.inputs
    if not (x.dtype.is_float and op.to.is_integer):
        return t.name_as(x, op.to)
    # ONNX leaves NaN and values out of range undefined.
    limits, wide = np.iinfo(op.to.numpy), t.name_as(x, DType.F64)
    beyond = float(limits.max + 1)
    number = t.emit("Where", t.emit("IsNaN", wide), t.constant(0.0), wide)
    ends = t.constant(float(limits.min)), t.constant(np.nextafter(beyond, 0))
    result = t.cast(t.emit("Clip", number, *ends), DType.F64, op.to)
    if op.to.itemsize < 8:
        return result
    too_high = t.emit("GreaterOrEqual", wide, t.constant(beyond))
    return t.emit("Where", too_high, t.constant(limits.max, op.to), result)


@translates(ops.FloorDiv)
def floor_div(t: Translator, op: ops.FloorDiv, node: Node) -> Results:
    """ONNX's Div truncates, and may trap on zero."""
    wide = DType.U64 if node.output.dtype is DType.U64 else DType.I64
    a, b = (t.name_as(x, wide) for x in node.inputs)
    zero = t.constant(0, wide)
    by_zero = t.emit("Equal", b, zero)
    safe = t.emit("Where", by_zero, t.constant(1, wide), b)
    quotient = t.emit("Div", t.emit("Sub", a, t.emit("Mod", a, safe)), safe)
    return t.cast(t.emit("Where", by_zero, zero, quotient), wide, node.output.dtype)


@translates(ops.ShiftRight)
def shift_right(t: Translator, op: ops.ShiftRight, node: Node) -> Results:
    """ONNX shifts only unsigned integers, so a negative one is inverted before and after."""
    dtype = node.output.dtype
    x, distance = (t.name_as(value, DType.U64) for value in node.inputs)
    distance = t.emit("BitwiseAnd", distance, t.constant(8 * dtype.itemsize - 1, DType.U64))
    if not dtype.is_signed:
        return t.cast(t.emit("BitShift", x, distance, direction="RIGHT"), DType.U64, dtype)
    negative = t.emit("Less", t.name_as(node.inputs[0], DType.I64), t.constant(0, DType.I64))
    sign = t.cast(t.emit("Neg", t.cast(negative, DType.BOOL, DType.I64)), DType.I64, DType.U64)
    shifted = t.emit("BitShift", t.emit("BitwiseXor", x, sign), distance, direction="RIGHT")
    return t.cast(t.emit("BitwiseXor", shifted, sign), DType.U64, dtype)
