"""`fake_quant` as QuantizeLinear and DequantizeLinear, in the patterns that runtimes fuse."""

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.export.translator import Levels, OnnxValue, Results, Translator, translates
from gradloom.compiler.ir import Array, DType, Node, Value
from gradloom.compiler.passes.general.layers import Layer

_KEEP_LEVELS = (ops.Reshape, ops.Transpose, ops.Slice, ops.Pad, ops.MaxPool, ops.StopGradient)
_LARGEST_BIAS = 2**30
"""The other half of the i32 accumulator is for the products."""


@translates(ops.FakeQuant)
def fake_quant(t: Translator, op: ops.FakeQuant, node: Node) -> Results:
    x, low, high = map(t.known, node.inputs)
    if low is None or high is None or node.output.dtype is not DType.F32:
        return t.decomposed(op, node)
    grid = op.grid(low, high)
    if x is not None:
        return _weights(t, op, x, grid)
    return _activations(t, op, node.inputs[0], grid) if op.axis == -1 else t.decomposed(op, node)


def _activations(t: Translator, op: ops.FakeQuant, x: Value, grid: ops.Grid) -> OnnxValue:
    """Limits are applied to the integers, so that nothing stands between a layer and its Q."""
    grid = op.spread(grid, x.rank)
    ends = grid.first, grid.last
    if x.node and isinstance(x.op, ops.Relu):
        ends = 0, op.level(np.float32(x.op.limit), grid)
        x = x.node.inputs[0]
    levels = Levels(np.asarray(grid.step, np.float32), np.asarray(-grid.first, np.uint8))
    least, most = (int(end - grid.first) for end in ends)
    step, zero = t.constant(levels.step), t.constant(levels.zero)
    integers = t.emit("QuantizeLinear", t.name(x), step, zero)
    if (least, most) != (0, 255):
        integers = t.emit("Clip", integers, t.constant(least, DType.U8), t.constant(most, DType.U8))
    return OnnxValue(t.emit("DequantizeLinear", integers, step, zero), levels=levels)


def _weights(t: Translator, op: ops.FakeQuant, weights: Array, grid: ops.Grid) -> OnnxValue:
    spread = op.spread(grid, weights.ndim)
    fits = (spread.first >= -128).all() and (spread.last <= 127).all()
    zero = spread.first * 0 if fits else -128 - spread.first
    integers = np.asarray(op.level(weights, spread) + zero, np.int8)
    shape = () if op.axis == -1 else (-1,)
    step = np.asarray(grid.step, np.float32).reshape(shape)
    levels = Levels(step, np.asarray(zero, np.int8).reshape(shape), op.axis, integers)
    return OnnxValue(_dequantized(t, levels), levels=levels)


def _dequantized(t: Translator, levels: Levels) -> str:
    operands = map(t.constant, (levels.integers, levels.step, levels.zero))
    return t.emit("DequantizeLinear", *operands, axis=None if levels.axis == -1 else levels.axis)


def _kept_in_float(t: Translator, levels: Levels, rank: int) -> str:
    """The same weights, with the step applied apart so that no runtime fuses their layer."""
    whole = _dequantized(t, levels._replace(step=np.ones_like(levels.step)))
    shape = () if levels.axis == -1 else (-1,) + (1,) * (rank - levels.axis - 1)
    return t.emit("Mul", whole, t.constant(levels.step.reshape(shape)))


def _levels_of_input(t: Translator, x: Value) -> Levels | None:
    while t.operands[x].levels is None and x.node and isinstance(x.op, _KEEP_LEVELS):
        x = x.node.inputs[0]
    levels = t.operands[x].levels
    return levels if levels and levels.integers is None else None


def layer_operands(t: Translator, node: Node, bias: Array | None) -> list[str]:
    """The operands of a Conv or Gemm. If both are quantized, the bias is too."""
    x, weights = node.inputs
    inputs, filters = _levels_of_input(t, x), t.operands[weights].levels
    float_bias = [] if bias is None else [t.constant(bias)]
    if filters is None or filters.integers is None:
        return [t.name(x), t.name(weights), *float_bias]
    if not _suits_integers(Layer(node), inputs, filters, bias):
        return [t.name(x), _kept_in_float(t, filters, weights.rank), *float_bias]
    if inputs is None:
        return [t.name(x), t.name(weights), *float_bias]
    operands = [t.name(x), t.name(weights)]
    if t.operands[x].levels is None:
        # This rounds nothing. It tells the runtime that the values are still on their grid.
        grid = t.constant(inputs.step), t.constant(inputs.zero)
        operands[0] = t.emit("DequantizeLinear", t.emit("QuantizeLinear", t.name(x), *grid), *grid)
    if bias is not None:
        step = inputs.step * filters.step
        whole = np.rint(bias / step.astype(np.float64)).astype(np.int32)
        axis = min(filters.axis, 0)
        operands.append(_dequantized(t, Levels(step, np.zeros(step.shape, np.int32), axis, whole)))
    return operands


def _suits_integers(
    layer: Layer, inputs: Levels | None, filters: Levels, bias: Array | None
) -> bool:
    if filters.axis not in (-1, layer.weight_axis):
        return False
    # ONNX Runtime would fuse such a convolution, and then refuse to run it.
    if isinstance(layer.node.op, ops.Conv) and len(np.unique(filters.zero)) > 1:
        return False
    if inputs is None or bias is None:
        return True
    return bool((np.abs(bias) / _LARGEST_BIAS < inputs.step * filters.step).all())
