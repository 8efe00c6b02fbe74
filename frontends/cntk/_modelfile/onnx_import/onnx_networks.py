"""ONNX's layers: products, convolutions, pools, normalizations and recurrent cells."""

import math
from collections.abc import Sequence
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, TensorType, Value, dims
from gradloom.frontends.cntk._graph.rules import window_rules
from gradloom.frontends.cntk._modelfile.onnx_import.onnx_calls import (
    OnnxCall,
    OnnxTensor,
    as_value,
    means,
)
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.networks import recurrence
from gradloom.frontends.common.arrays.shapes import join_split

_Pads = list[tuple[int, int]]
_USUAL_ACTIVATIONS = {"LSTM": "Sigmoid Tanh Tanh", "GRU": "Sigmoid Tanh", "RNN": "Tanh"}
_SQUASHERS = {"Sigmoid": ops.Sigmoid(), "Tanh": ops.Tanh(), "Relu": ops.Relu()}


@means("MatMul")
def matmul(_: OnnxCall, a: OnnxTensor, b: OnnxTensor) -> Value:
    return numeric.matmul(as_value(a), as_value(b))


@means("Gemm")
def gemm(call: OnnxCall, a: OnnxTensor, b: OnnxTensor, bias: OnnxTensor | None = None) -> Value:
    turned = bool(call.get("transA")), bool(call.get("transB"))
    alpha, beta = call.get("alpha", 1.0), call.get("beta", 1.0)
    product = numeric.multiply(numeric.matmul(as_value(a), as_value(b), *turned), alpha)
    return product if bias is None else numeric.add(product, as_value(bias) * beta)


def _steps(call: OnnxCall, rank: int) -> tuple[Shape, Shape]:
    return tuple(call.get("strides", [1] * rank)), tuple(call.get("dilations", [1] * rank))


def _spans(taps: Sequence[int], dilations: Shape) -> list[int]:
    return [(count - 1) * gap + 1 for count, gap in zip(taps, dilations, strict=True)]


def _halves(call: OnnxCall, totals: Sequence[int]) -> _Pads:
    order = 1 if call.get("auto_pad") == "SAME_UPPER" else -1
    halves = [[total // 2, total - total // 2][::order] for total in totals]
    return [(before, after) for before, after in halves]


def _listed_pads(call: OnnxCall, rank: int) -> _Pads:
    listed = call.get("pads", [0] * 2 * rank)
    return list(zip(listed[:rank], listed[rank:], strict=True))


def _pads(call: OnnxCall, sizes: Shape, spans: Sequence[int], strides: Shape) -> _Pads:
    listed = _listed_pads(call, len(sizes))
    if not call.get("auto_pad", "").startswith("SAME"):
        return listed
    axes = zip(sizes, spans, strides, strict=True)
    return _halves(call, [dims.maximum(span - 1 - (n - 1) % step, 0) for n, span, step in axes])


def _with_bias(y: Value, bias: OnnxTensor | None) -> Value:
    return y if bias is None else y + ops.along(as_value(bias), 1, y.rank)


@means("Conv")
def conv(call: OnnxCall, x: OnnxTensor, kernel: OnnxTensor, bias: Any = None) -> Value:
    taps, (strides, dilations) = kernel.shape[2:], _steps(call, len(x.shape) - 2)
    call.only("kernel_shape", list(taps))
    pads = _pads(call, x.shape[2:], _spans(taps, dilations), strides)
    filters = numeric.expand(as_value(kernel), 0)
    y = window_rules.convolution(
        call, filters, as_value(x), strides, pads, dilations, call.get("group", 1), False, None
    )
    return _with_bias(y, bias)


@means("ConvTranspose")
def conv_transpose(call: OnnxCall, x: OnnxTensor, kernel: OnnxTensor, bias: Any = None) -> Value:
    if len(x.shape) != 4:
        raise call.refusal(f"an operand of rank {len(x.shape)}")
    taps, (strides, dilations) = kernel.shape[2:], _steps(call, 2)
    call.only("kernel_shape", list(taps))
    extra, pads = call.get("output_padding", [0, 0]), _listed_pads(call, 2)
    axes = zip(x.shape[2:], strides, _spans(taps, dilations), extra, strict=True)
    whole = [(n - 1) * step + span + more for n, step, span, more in axes]
    sizes = call.get("output_shape", [])[-2:]
    if call.get("auto_pad", "").startswith("SAME") and not sizes:
        sizes = [n * step for n, step in zip(x.shape[2:], strides, strict=True)]
    if sizes:
        pads = _halves(call, [max(a - b, 0) for a, b in zip(whole, sizes, strict=True)])
    height, width = sizes or (n - sum(pair) for n, pair in zip(whole, pads, strict=True))
    geometry: dict[str, Any] = {"stride": strides, "padding": tuple(pads), "dilation": dilations}
    op = ops.ConvGradInput(groups=call.get("group", 1), size=(height, width), **geometry)
    return _with_bias(op(as_value(x), as_value(kernel)), bias)


def _with_last_windows(pads: _Pads, sizes: Shape, taps: Shape, strides: Shape) -> _Pads:
    """For `ceil_mode`: room for one more window, unless that would start in the padding."""
    wider = []
    for (low, high), size, count, step in zip(pads, sizes, taps, strides, strict=True):
        start = dims.ceil_div(low + size + high - count, step) * step
        wider.append((low, start + count - low - size if start < low + size else high))
    return wider


@means("MaxPool", "AveragePool")
def pool(call: OnnxCall, x: OnnxTensor) -> Value | list[Value]:
    image, taps = as_value(x), tuple(call["kernel_shape"])
    call.only("dilations", [1] * len(taps))
    call.only("storage_order", 0)
    strides, counts_padding = _steps(call, len(taps))[0], bool(call.get("count_include_pad"))
    pads = _pads(call, x.shape[2:], taps, strides)
    if call.get("ceil_mode"):
        if counts_padding and any(map(any, pads)):
            raise call.refusal("count_include_pad with ceil_mode")
        pads, counts_padding = _with_last_windows(pads, x.shape[2:], taps, strides), False
    kind = window_rules.MAX_POOLING if call.node.op_type == "MaxPool" else window_rules.AVG_POOLING
    y = window_rules.pooling(call, image, kind, taps, strides, pads, False, counts_padding)
    if not call.wants(1) or len(taps) != 2:
        return y
    return [y, _places_of_maxima(image, taps, strides, tuple(pads))]


def _places_of_maxima(image: Value, *geometry: Any) -> Value:
    """In the whole of the flattened operand."""
    op = ops.MaxPool(*geometry)
    taps = ops.cast(op.emit(image)[1], DType.I64)
    sample, channel, row, column = (
        ops.positions(extent, axis, 4, DType.I64) for axis, extent in enumerate(taps.shape)
    )
    down = ops.FloorDiv()(taps, op.kernel[1])
    row = row * op.stride[0] - op.padding[0][0] + down
    column = column * op.stride[1] - op.padding[1][0] + taps - down * op.kernel[1]
    return ((sample * image.shape[1] + channel) * image.shape[2] + row) * image.shape[3] + column


@means("GlobalAveragePool", "GlobalMaxPool")
def global_pool(call: OnnxCall, x: OnnxTensor) -> Value:
    axes = tuple(range(2, len(x.shape)))
    if call.node.op_type == "GlobalMaxPool":
        return numeric.reduce(ops.ReduceMax, as_value(x), axes, True)
    return numeric.mean(as_value(x), axes, True)


@means("BatchNormalization")
def batch_norm(call: OnnxCall, *operands: OnnxTensor) -> Value:
    call.only("training_mode", 0)
    call.only("spatial", 1)
    call.get("momentum")  # It is for training.
    return ops.BatchNormInference(1, call.get("epsilon", 1e-5))(*map(as_value, operands))


@means("MeanVarianceNormalization")
def standardized(call: OnnxCall, x: OnnxTensor) -> Value:
    axes = tuple(call.get("axes", [0, 2, 3]))
    centred = as_value(x) - numeric.mean(as_value(x), axes, True)
    return centred / (ops.sqrt(numeric.mean(centred * centred, axes, True)) + 1e-9)


@means("LRN")
def local_response(call: OnnxCall, x: OnnxTensor) -> Value:
    image, size = as_value(x), call["size"]
    squares = ops.reshape(image * image, (x.shape[0], 1, x.shape[1], math.prod(x.shape[2:])))
    sums = ops.SumPool((size, 1), (1, 1), (((size - 1) // 2, size // 2), (0, 0)))(squares)
    scale = ops.reshape(sums, x.shape) * (call.get("alpha", 1e-4) / size) + call.get("bias", 1.0)
    return image / numeric.power(scale, call.get("beta", 0.75))


@means("Dropout")
def dropout(call: OnnxCall, x: OnnxTensor, _: Any = None, training: Any = None) -> list[OnnxTensor]:
    if any(call.numbers(training, default=())):
        raise call.refusal("training_mode")
    call.unread -= {"ratio", "seed"}
    return [x, ops.broadcast(ops.constant(True), x.shape)]


def _gating(call: OnnxCall, directions: int) -> recurrence.Gating:
    kind, usual = call.node.op_type, _USUAL_ACTIVATIONS[call.node.op_type].split()
    names = [name.decode() for name in call.get("activations", [])] or usual * directions
    if kind == "RNN" and len(set(names)) == 1 and names[0] in _SQUASHERS:
        return recurrence.Gating(1, lambda x, h, _: (_SQUASHERS[names[0]](x + h),))
    if names != usual * directions:
        raise call.refusal(f"the activations {names[:6]}")
    call.only("input_forget", 0)
    return recurrence.lstm("iofc") if kind == "LSTM" else recurrence.gru("urc")


def _resetting_first(weights: recurrence.Weights) -> tuple[recurrence.Gating, recurrence.Weights]:
    """A GRU whose reset acts before the product, as CNTK's does."""
    size = weights.hidden.shape[1]
    for_gates, for_candidate = ops.split(weights.hidden, 0, [2 * size, size])

    def advance(from_input: Value, from_hidden: Value, state: recurrence.State) -> list[Value]:
        gates, fresh = ops.split(from_input, 1, [2 * size, size])
        update, reset = ops.split(ops.Sigmoid()(gates + from_hidden), 1, [size, size])
        candidate = ops.Tanh()(fresh + numeric.matmul(reset * state[0], for_candidate, False, True))
        return [candidate + update * (state[0] - candidate)]

    return recurrence.Gating(3, advance), weights._replace(hidden=for_gates)


@means("LSTM", "GRU", "RNN")
def recurrent(call: OnnxCall, x: OnnxTensor, *operands: OnnxTensor | None) -> list[Value]:
    given = [None if y is None else as_value(y) for y in (*operands, *[None] * 7)]
    steps, (of_input, of_hidden, biases, lengths, *starts, peepholes) = as_value(x), given[:7]
    if of_input is None or of_hidden is None or peepholes is not None:
        raise call.refusal("peepholes, or weights that are left out")
    call.only("layout", 0)
    call.only("hidden_size", of_hidden.shape[2])
    ways = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    reverses = ways[call.get("direction", "forward")]
    rule, runs = _gating(call, len(reverses)), []
    resets_first = call.node.op_type == "GRU" and not call.get("linear_before_reset")
    zeros = ops.full(TensorType(steps.dtype, (len(reverses), x.shape[1], of_hidden.shape[2])), 0)
    for number, reverse in enumerate(reverses):
        pair = () if biases is None else join_split.halves(_row(biases, number), 0)
        weights = recurrence.Weights(_row(of_input, number), _row(of_hidden, number), *pair)
        own, weights = _resetting_first(weights) if resets_first else (rule, weights)
        start = [_row(zeros if y is None else y, number) for y in starts[: rule.state_size]]
        outputs, last = recurrence.layer(own, steps, weights, start, lengths, reverse)
        runs.append([outputs, *last])
    stacks = enumerate(zip(*runs, strict=True))
    return [join_split.stack(parts, 0 if number else 1) for number, parts in stacks]


def _row(x: Value, number: int) -> Value:
    return ops.reshape(ops.narrow(x, 0, number, 1), x.shape[1:])
