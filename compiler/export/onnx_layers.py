"""ONNX for convolutions, matrix products and normalizations."""

from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.export.onnx_pooling import padded, pads
from gradloom.compiler.export.onnx_quantized import layer_operands
from gradloom.compiler.export.translator import Results, Translator, translates
from gradloom.compiler.ir import Array, Node, Value
from gradloom.compiler.ir.dims import is_symbolic
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.compiler.passes.general.layers import is_layer


def _geometry(op: ops.Convolution, node: Node) -> dict[str, Any]:
    """Symbolic padding is left to another node."""
    return {
        "kernel_shape": node.inputs[1].shape[2:],
        "strides": op.stride,
        "pads": pads(op.padding),
        "dilations": op.dilation,
        "group": op.groups,
    }


@translates(ops.Conv)
def conv(t: Translator, op: ops.Conv, node: Node, bias: Array | None = None) -> str:
    image, *others = layer_operands(t, node, bias)
    return t.emit("Conv", padded(t, image, op.padding), *others, **_geometry(op, node))


@translates(ops.ConvGradInput)
def conv_transpose(
    t: Translator, op: ops.ConvGradInput, node: Node, bias: Array | None = None
) -> str:
    window = op.window(node.inputs[1].shape)
    unread = [(op.size[i] + sum(op.padding[i]) - window.span(i)) % op.stride[i] for i in (0, 1)]
    operands = [*map(t.name, node.inputs), *([] if bias is None else [t.constant(bias)])]
    if not (has_symbols(op.padding) or has_symbols(tuple(unread))):
        return t.emit("ConvTranspose", *operands, output_padding=unread, **_geometry(op, node))
    geometry = _geometry(op, node) | {"pads": None}
    whole = t.emit("ConvTranspose", *operands[:2], **geometry)
    whole = t.emit("Pad", whole, t.sizes([0] * 6 + unread))
    starts = [before for before, _ in op.padding]
    ends = [start + size for start, size in zip(starts, op.size, strict=True)]
    image = t.emit("Slice", whole, t.sizes(starts), t.sizes(ends), t.integers([2, 3]))
    return image if bias is None else t.emit("Add", image, t.constant(bias.reshape(-1, 1, 1)))


@translates(ops.Matmul)
def matmul(t: Translator, op: ops.Matmul, node: Node, bias: Array | None = None) -> str:
    rank = node.output.rank
    if rank == 2:
        turned = {"transA": int(op.transpose_a), "transB": int(op.transpose_b)}
        return t.emit("Gemm", *layer_operands(t, node, bias), **turned)
    order = [*range(rank - 2), rank - 1, rank - 2]
    operands = zip(map(t.name, node.inputs), (op.transpose_a, op.transpose_b), strict=True)
    return t.emit(
        "MatMul", *(t.emit("Transpose", x, perm=order) if on else x for x, on in operands)
    )


def with_bias(t: Translator, node: Node) -> str | None:
    """An addition as the bias of the layer before it, if it is one."""
    for x, other in (node.inputs, node.inputs[::-1]):
        layer = x.node
        if layer is None or len(t.users[x]) > 1 or x.shape != node.output.shape:
            continue
        if not (is_layer(layer) or isinstance(layer.op, ops.ConvGradInput)):
            continue
        if (bias := _per_channel(t, other, x)) is None or t.known(x) is not None:
            continue
        if isinstance(layer.op, ops.ConvGradInput):
            return conv_transpose(t, layer.op, layer, bias)
        if isinstance(layer.op, ops.Matmul):
            return matmul(t, layer.op, layer, bias)
        assert isinstance(layer.op, ops.Conv)
        return conv(t, layer.op, layer, bias)
    return None


def _per_channel(t: Translator, bias: Value, x: Value) -> Array | None:
    known, aligned = t.known(bias), (1,) * (x.rank - bias.rank) + bias.shape
    if known is None or known.size != aligned[1] or is_symbolic(x.shape[1]):
        return None
    return np.broadcast_to(known.reshape(-1), x.shape[1])


@translates(ops.BatchNormInference)
def batch_norm(t: Translator, op: ops.BatchNormInference, node: Node) -> Results:
    operands = [t.name(x) for x in node.inputs]
    if op.axis == 1:
        return t.emit("BatchNormalization", *operands, epsilon=op.epsilon)
    rank = node.output.rank
    if rank == 1:
        row = t.emit("Unsqueeze", operands[0], t.integers([0]))
        normal = t.emit("BatchNormalization", row, *operands[1:], epsilon=op.epsilon)
        return t.emit("Squeeze", normal, t.integers([0]))
    order = [{1: op.axis, op.axis: 1}.get(axis, axis) for axis in range(rank)]
    swapped = t.emit("Transpose", operands[0], perm=order)
    normal = t.emit("BatchNormalization", swapped, *operands[1:], epsilon=op.epsilon)
    return t.emit("Transpose", normal, perm=order)


@translates(ops.LogSoftmax)
def log_softmax(t: Translator, op: ops.LogSoftmax, node: Node) -> Results:
    return t.emit("LogSoftmax", t.name(node.inputs[0]), axis=op.axis)
