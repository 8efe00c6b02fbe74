"""Makes layers between quantizers multiply the levels themselves, as 8-bit integers.

It acts on `fake_quant` ops marked `integer`. The grids are those of training, so a layer's result
differs from its fake-quant form's only by the rounding of float sums.
"""

from dataclasses import replace

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Graph, Node, TensorType, Value
from gradloom.compiler.ir.types import other_axes
from gradloom.compiler.ops.type_rules import replaced
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.general.layers import Layer, is_layer
from gradloom.compiler.passes.rewrite import Declined, Outcome, RuleSet

_LONGEST_SUM = 2**31 // (255 * 255)
_LONGEST_FLOAT_SUM = 2**24 // (255 * 255)
_layers, _activations = RuleSet(), RuleSet()


def lower_to_int8(graph: Graph, context: PassContext) -> None:
    if any(isinstance(node.op, ops.FakeQuant) and node.op.integer for node in graph.walk()):
        _layers(graph, context)
        _activations(graph, context)


def _rounding(value: Value) -> ops.FakeQuant | None:
    return value.op if isinstance(value.op, ops.FakeQuant) and value.op.integer else None


def _grid_maker(x: Value) -> Node | None:
    """The fake_quant on whose grid x lies."""
    while x.node and (x.node.op.keeps_elements or x.op == ops.Relu()):
        x = x.node.inputs[0]
    return x.node if (rounding := _rounding(x)) and rounding.axis == -1 else None


def _depth(layer: Layer) -> int:
    return layer.weights.type.size // layer.weights.shape[layer.weight_axis]


def int8_obstacle(node: Node) -> str | None:
    """Why a convolution or matmul has to stay in float, if it has to."""
    if not is_layer(node):
        return "only convolutions and products of matrices have integer kernels"
    layer, rounding = Layer(node), _rounding(node.inputs[1])
    if rounding is None:
        return "its weights have no quantizer"
    if _grid_maker(node.inputs[0]) is None:
        return "its input has no quantizer"
    if rounding.axis not in (-1, layer.weight_axis):
        return "its weights' ranges are not along the output channels"
    if _depth(layer) > _LONGEST_SUM:
        return "its sums could overflow 32 bits"
    return None


def _grid(maker: Node) -> tuple[ops.FakeQuant, ops.Grid]:
    op = maker.op
    assert isinstance(op, ops.FakeQuant)
    return op, op.grid(*(ops.cast(end, DType.F32) for end in maker.inputs[1:]))


def _stored(x: Value, maker: Node) -> tuple[Value, Value, Value]:
    """Activations as u8, with the scalars `first` and `step`: x = (u8 + first) * step."""
    op, grid = _grid(maker)
    grid, source = op.spread(grid, 0), maker.inputs[0] if x is maker.outputs[0] else x
    per_unit = ops.select(grid.first < grid.last, op.steps / grid.width, 0)
    # The cast rounds down and saturates, so a grid of 256 levels needs nothing more.
    level = ops.cast(source, DType.F32) * per_unit + (0.5 - grid.first)
    level = level if op.steps == 255 else ops.Clamp()(level, 0, op.steps)
    return ops.cast(level, DType.U8), grid.first, grid.step


@_layers.on(ops.Conv, ops.ConvGradInput, ops.Matmul)
def multiply_levels(op: ops.Convolution | ops.Matmul, node: Node) -> Outcome:
    if not node.output.dtype.is_float or isinstance(node.inputs[1].op, ops.Clamp):
        return None  # It is made of levels already.
    if obstacle := int8_obstacle(node):
        return Declined(f"stays in float: {obstacle}")
    layer, maker = Layer(node), _grid_maker(node.inputs[0])
    assert maker and layer.weights.node
    x, first, step = _stored(node.inputs[0], maker)
    rounding, grid = _grid(layer.weights.node)
    weights = ops.cast(layer.weights.node.inputs[0], DType.F32)
    levels = rounding.level(weights, rounding.spread(grid, weights.rank))
    depthwise = isinstance(op, ops.Conv) and op.groups > 1 and levels.shape[1] == 1
    if depthwise and _depth(layer) <= _LONGEST_FLOAT_SUM:
        # No instruction sums bytes across pixels. Sums this short are exact in float32.
        sums = op(ops.cast(x, DType.F32) + first, levels)
    else:
        sums = ops.cast(_integer_sums(layer, x, first, levels, grid.first), DType.F32)
    return ops.cast(sums * ops.along(grid.step * step, 1, sums.rank), node.output.dtype)


def _integer_sums(layer: Layer, x: Value, first: Value, levels: Value, lowest: Value) -> Value:
    """The sums of (x + first) * levels, in i32."""
    rounding, rank, axis = _rounding(layer.weights), levels.rank, layer.weight_axis
    assert rounding
    fill, first = ops.cast(-first, DType.U8), ops.cast(first, DType.I32)
    # Eight bits on an uneven grid fit in i8 only after a shift, which is added back below.
    shift = lowest + 128 if rounding.bits == 8 and not rounding.symmetric else None
    weights = ops.cast(levels - ops.along(shift, axis, rank) if shift else levels, DType.I8)
    totals = ops.reduce_sum(ops.cast(weights, DType.I32), other_axes(rank, axis))
    sums = _product(layer, x, weights, fill) + ops.along(totals * first, 1, rank)
    if shift is None:
        return sums
    groups = getattr(layer.node.op, "groups", 1)
    shape = replaced(weights.shape, axis, groups)
    windows = _product(layer, x, ops.full(TensorType(DType.I8, shape), 1), fill)
    windows = _for_each_channel(windows + first * _depth(layer), sums.shape)
    return sums + windows * ops.along(ops.cast(shift, DType.I32), 1, rank)


def _product(layer: Layer, x: Value, weights: Value, fill: Value) -> Value:
    op = layer.node.op
    if isinstance(op, ops.Matmul):
        return ops.MatmulInteger(**vars(op))(x, weights)
    return ops.ConvInteger(**vars(op))(x, weights, fill)


def _for_each_channel(by_group: Value, shape: tuple[int, ...]) -> Value:
    batch, groups, *rest = by_group.shape
    if groups == 1:
        return by_group
    apart = ops.reshape(by_group, (batch, groups, 1, *rest))
    return ops.reshape(ops.broadcast(apart, (batch, groups, shape[1] // groups, *rest)), shape)


@_activations.on(ops.FakeQuant)
def read_from_bytes(op: ops.FakeQuant, node: Node) -> Outcome:
    """Other readers, such as a residual add, share the bytes instead of needing floats stored."""
    if not op.integer:
        return None
    if op.axis != -1:
        return replace(op, integer=False)(*node.inputs)
    stored, first, step = _stored(node.output, node)
    return ops.cast((ops.cast(stored, DType.F32) + first) * step, node.output.dtype)
