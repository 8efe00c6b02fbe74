"""The shapes of a node's outputs, and of parameters that take theirs from its operands.

There is no table of shape rules. A node's lowering is run on stand-ins, twice if some extent is
free, and an extent that comes out differently the second time is free too.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import Builder, DType, Graph, Shape, TensorType
from gradloom.frontends.cntk._graph.nodes import Body, FunctionNode, in_order
from gradloom.frontends.cntk._graph.rules import RULES, Context
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import UNKNOWN, FreeDimension, Variable, _Stored
from gradloom.frontends.common.script.location import bad_usage, bad_value

_TRIAL_EXTENTS = (240, 720)
_ELEMENTWISE = ("Plus", "Minus", "ElementTimes", "LogPlus", "Pow", "Select", "Clip")
_NO_GRADIENT = ("StopGradient", "OneHotOp", "Hardmax", "ClassificationError", "Floor", "ConstantOp")


def make_node(
    op: str,
    inputs: list[Variable],
    attributes: dict[str, Any],
    name: str = "",
    body: Body | None = None,
) -> FunctionNode:
    node = FunctionNode(op, inputs, attributes, name, body)
    if op == "Combine":
        node.outputs = inputs
        return node
    sources = body.outputs if body else [None]
    names = [
        name if len(sources) == 1 and (name or not x) else x.name if x else "" for x in sources
    ]
    node.adopt([Variable(None, dynamic_axes=(), name=x, kind="Output") for x in names])
    infer(node)
    return node


def refresh(outputs: Sequence[Variable]) -> None:
    """After placeholders have been replaced."""
    for node in in_order(outputs):
        infer(node)


def _copy_facts(source: Variable, target: Variable) -> None:
    target.shape, target._dtype, target.dynamic_axes = (
        source.shape,
        source._dtype,
        source.dynamic_axes,
    )
    target.needs_gradient, target.is_sparse = source.needs_gradient, source.is_sparse


def infer(node: FunctionNode) -> None:
    if any(x.shape == UNKNOWN and not isinstance(x, _Stored) for x in node.inputs):
        return
    if node.user:
        for fresh, output in zip(node.user.infer_outputs(), node.outputs, strict=True):
            _copy_facts(fresh, output)
    elif node.body:
        for operand, hole in zip(node.inputs, node.body.placeholders, strict=True):
            _copy_facts(operand, hole)
        refresh(node.body.outputs)
        for inner, output in zip(node.body.outputs, node.outputs, strict=True):
            _copy_facts(inner, output)
    else:
        _infer_primitive(node, node.outputs[0])


def _infer_primitive(node: FunctionNode, output: Variable) -> None:
    wide = any(x._dtype is np.float64 for x in node.inputs)
    output._dtype = node.attributes.get("dtype") or (np.float64 if wide else None)
    for variable, shape in _inferred_shapes(node):
        if isinstance(variable, _Stored):
            variable._settle(shape, output._dtype)
    output.needs_gradient = node.op not in _NO_GRADIENT and any(
        x.needs_gradient for x in node.inputs
    )
    if any(isinstance(x, _Stored) and x._held is None for x in node.inputs):
        return
    output.dynamic_axes = _dynamic_axes(node)
    try:
        output.shape = _shape(node)
    except OpError as error:
        shapes = " and ".join(str(x.shape) for x in node.inputs)
        reason = str(error).rpartition("): ")[2]
        fail = bad_usage if node.op in _ELEMENTWISE else bad_value
        raise fail(f"{node.op} of shapes {shapes}: {reason}") from None


def _dynamic_axes(node: FunctionNode) -> tuple[Axis, ...]:
    if len({x._sequence_axis for x in node.inputs} - {None}) > 1:
        raise bad_value(f"the operands of {node.op} have different sequence axes")
    axes = max((x.dynamic_axes for x in node.inputs), key=len)
    along = node.attributes.get("axes", ())
    if (
        node.op in ("ClassificationError", "Logistic")
        or Axis.all_axes() in along
        or Axis.default_batch_axis() in along
    ):
        return ()
    return axes[:1] if node.op in ("SequenceEnd", "SequenceSum") else axes


def _shape(node: FunctionNode) -> Shape:
    if all(n >= 0 for x in node.inputs for n in x.shape):
        return _trial(node, 0)
    try:
        first, second = (_trial(node, extent) for extent in _TRIAL_EXTENTS)
    except OpError:
        # A free extent may have to match a fixed one.
        for extent in sorted({n for x in node.inputs for n in x.shape if n > 1}):
            try:
                return _trial(node, extent)
            except OpError:
                continue
        raise
    return tuple(a if a == b else FreeDimension for a, b in zip(first, second, strict=True))


def _trial(node: FunctionNode, free: int) -> Shape:
    graph, dtype = Graph(), DType.of(node.outputs[0].dtype)
    shapes = [
        (2 if x.dynamic_axes else 1, *(free if n < 0 else n for n in x.shape)) for x in node.inputs
    ]
    with Builder(graph):
        operands = [graph.add_param(TensorType(dtype, shape)) for shape in shapes]
        return RULES[node.op](Context(node), *operands, **node.attributes).shape[1:]


def _inferred_shapes(node: FunctionNode) -> Iterator[tuple[Variable, Shape]]:
    if any(isinstance(x, _Stored) and x._held is None for x in node.inputs):
        yield from _PARAMETER_RULES.get(node.op, _like_the_others)(node)


def _filled(shape: Shape, source: Shape) -> Shape:
    """Inferred extents are taken from the source, aligned on the right."""
    padded = (1,) * len(shape) + source
    return tuple(padded[n - len(shape)] if extent < 0 else extent for n, extent in enumerate(shape))


def _like_the_others(node: FunctionNode) -> Iterator[tuple[Variable, Shape]]:
    settled = [x.shape for x in node.inputs if not isinstance(x, _Stored) or x._held]
    for x in node.inputs if settled else ():
        source = max(settled, key=len)
        yield x, source if x.shape == UNKNOWN else _filled(x.shape, source)


def _for_times(node: FunctionNode) -> Iterator[tuple[Variable, Shape]]:
    weights, x = node.inputs
    if node.op == "TransposeTimes":
        yield weights, _filled(weights.shape, x.shape)
        return
    split, kept = len(weights.shape) - node.attributes["output_rank"], node.attributes["infer_rank"]
    inner = (
        x.shape[kept:]
        if kept >= 0 and weights.shape[0] < 0
        else _filled(weights.shape[:split], x.shape)
    )
    yield weights, (*inner, *weights.shape[split:])


def _for_convolution(node: FunctionNode) -> Iterator[tuple[Variable, Shape]]:
    kernel, x = node.inputs
    channels = x.shape[0] // node.attributes["groups"]
    yield kernel, tuple(channels if extent < 0 else extent for extent in kernel.shape)


def _for_batch_norm(node: FunctionNode) -> Iterator[tuple[Variable, Shape]]:
    shape = node.inputs[0].shape
    length = shape[0] if node.attributes["spatial"] else int(np.prod(shape))
    yield from ((x, (length,)) for x in node.inputs[1:5])


_PARAMETER_RULES: dict[str, Callable[[FunctionNode], Iterator[tuple[Variable, Shape]]]] = {
    "Times": _for_times,
    "TransposeTimes": _for_times,
    "Convolution": _for_convolution,
    "BatchNormalization": _for_batch_norm,
}
