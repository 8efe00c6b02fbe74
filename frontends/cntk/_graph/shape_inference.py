"""The shapes of a node's outputs, and of those of a loop.

There is no table of shape rules. A node's lowering is run on stand-ins, twice if some extent is
free, and an extent that comes out differently the second time is free too.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from gradloom.compiler.errors import GradloomError, OpError
from gradloom.compiler.ir import Builder, DType, Graph, Shape, TensorType
from gradloom.frontends.cntk._graph.loops import DELAYS, NodeGroup, groups
from gradloom.frontends.cntk._graph.nodes import Body, FunctionNode, nested_nodes
from gradloom.frontends.cntk._graph.parameter_shapes import inferred_shapes, is_unsettled
from gradloom.frontends.cntk._graph.rules import RULES, Context, form_of
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import (
    UNKNOWN,
    FreeDimension,
    InferredDimension,
    Variable,
    _Stored,
)
from gradloom.frontends.common.script.location import bad_usage, bad_value

_Place = tuple[Variable, int]
"""An operand, and one of its static axes."""
_TRIAL_EXTENTS = (240, 720)
_MOST_PINNINGS = 500
_ELEMENTWISE = ("Plus", "Minus", "ElementTimes", "LogPlus", "Pow", "Select", "Clip")
_FREE_RESULTS = ("UnpackSequence", "UnpackBatchAxis")
_NO_GRADIENT = (
    "Where",
    "PackedIndex",
    "StopGradient",
    "OneHotOp",
    "Hardmax",
    "ClassificationError",
    "EditDistanceError",
    "Floor",
    "ConstantOp",
    "EyeLikeOp",
    "NDCG",
    "RandomDistribution",
    "RandomSample",
    "RandomSampleInclusionFrequency",
)
_replacements = 0


def make_node(
    op: str,
    inputs: list[Variable],
    attributes: dict[str, Any],
    name: str = "",
    body: Body | None = None,
) -> FunctionNode:
    node = FunctionNode(op, inputs, attributes, name, body, inferred_at=_replacements)
    if op == "Combine":
        node.outputs = inputs
        return node
    count = len(body.outputs) if body else 1 + attributes.get("has_mask", op == "TopK")
    names = [name or (body.outputs[0].name if body else "")] if count == 1 else [""] * count
    node.adopt([Variable(None, dynamic_axes=(), name=x, kind="Output") for x in names])
    infer(node)
    return node


def refresh(outputs: Sequence[Variable], *, guessing: bool = False) -> None:
    for group in groups(outputs):
        infer_group(group, guessing=guessing)


def after_replacing(outputs: Sequence[Variable]) -> None:
    """Placeholders have been replaced in place. Other graphs that share the nodes `catch_up`."""
    global _replacements
    _replacements += 1
    refresh(outputs)


def catch_up(outputs: Sequence[Variable]) -> None:
    """For what was built on a loop while that was still open."""
    if any(x.shape == UNKNOWN and x._node and x._node.inferred_at < _replacements for x in outputs):
        for group in groups(outputs, _is_known):
            infer_group(group)


def infer_group(group: NodeGroup, *, guessing: bool = False) -> None:
    """A loop's shapes start from its initial states', and go round until they stay the same."""
    if group.is_loop and (guessing or all(map(_is_known, group.from_outside()))):
        outputs = [x for node in group.nodes for x in node.outputs]
        for _ in range(len(group.nodes) + 2):
            before = list(map(_facts, outputs))
            with _settling_nothing(group):
                for node in group.nodes:
                    infer(node, guessing=True)
            if before == list(map(_facts, outputs)):
                break
    for node in group.nodes:
        infer(node, guessing=guessing)
        node.inferred_at = _replacements
    if group.is_loop:
        _note_spare_axes(group)


def _note_spare_axes(loop: NodeGroup) -> None:
    """CNTK infers the weights after a loop before the state has grown, as by windowed attention."""
    given = [_leading_ones(x) - x._spare_axes for x in loop.from_outside() if x.dynamic_axes]
    given += [_leading_ones(node.inputs[1]) for node in loop.nodes if node.op in DELAYS]
    for output in (x for node in loop.nodes for x in node.outputs):
        output._spare_axes = max(_leading_ones(output) - max(given, default=0), 0)


def _leading_ones(x: Variable) -> int:
    return len(list(itertools.takewhile(lambda extent: extent == 1, x.shape[:-1])))


@contextmanager
def _settling_nothing(group: NodeGroup) -> Iterator[None]:
    """A guess must not fix the shape of a parameter, nor draw its values."""
    inner = (x for node in group.nodes if node.body for x in nested_nodes(node.body.outputs))
    operands = (x for node in (*group.nodes, *inner) for x in node.inputs)
    before = {x: vars(x).copy() for x in operands if is_unsettled(x)}
    for variable in before:
        vars(variable)["_init"] = 0
    try:
        yield
    finally:
        for variable, state in before.items():
            vars(variable).update(state)


def _facts(x: Variable) -> tuple[Any, ...]:
    return x.shape, x._dtype, x.dynamic_axes, x.needs_gradient


def _is_known(x: Variable) -> bool:
    return x.shape != UNKNOWN or isinstance(x, _Stored)


def _copy_facts(source: Variable, target: Variable) -> None:
    target.shape, target._dtype, target.dynamic_axes = (
        source.shape,
        source._dtype,
        source.dynamic_axes,
    )
    target.needs_gradient, target.is_sparse = source.needs_gradient, source.is_sparse
    target._spare_axes = source._spare_axes


def _agree_on_type(operands: Sequence[Variable]) -> None:
    """CNTK refuses a float64 array beside float32 operands. Here it takes their type."""
    unused = [x for x in operands if isinstance(x, _Stored) and x._may_narrow]
    others = {x.dtype for x in operands if x not in unused and not is_unsettled(x)}
    for x in unused:
        x._may_narrow = False
        if others == {np.float32}:
            x._narrow()


def infer(node: FunctionNode, *, guessing: bool = False) -> None:
    if is_ready := all(map(_is_known, node.inputs)):
        _agree_on_type(node.inputs)
    if node.body and (is_ready or guessing):
        for operand, hole in zip(node.inputs, node.body.placeholders, strict=True):
            _copy_facts(operand, hole)
        refresh(node.body.outputs, guessing=guessing)
        for inner, output in zip(node.body.outputs, node.outputs, strict=True):
            _copy_facts(inner, output)
    elif node.user and is_ready:
        for fresh, output in zip(node.user.infer_outputs(), node.outputs, strict=True):
            _copy_facts(fresh, output)
    elif guessing:
        _guess(node)
        with suppress(GradloomError):
            infer(node)
    elif is_ready:
        _infer_primitive(node)


def _guess(node: FunctionNode) -> None:
    """What some of the operands tell of the result, while the others may be unknown or wrong."""
    shapes = [x.shape for x in node.inputs if min(x.shape, default=0) not in (-1, -2)]
    output, shape = node.outputs[0], UNKNOWN
    axes = max((x.dynamic_axes for x in node.inputs), key=len, default=())
    if node.op in DELAYS:
        shape, axes = shapes[0] if shapes else (), node.inputs[0].dynamic_axes
    elif node.op in _ELEMENTWISE:
        shape = max(shapes, key=lambda x: (abs(np.prod(x)), len(x)), default=UNKNOWN)
    elif node.op == "Times" and node.inputs[0].shape != UNKNOWN:
        shape = node.inputs[0].shape[-node.attributes["output_rank"] :]
    output.shape, output.dynamic_axes = shape, axes


def _infer_primitive(node: FunctionNode) -> None:
    wide = any(x._dtype is np.float64 for x in node.inputs)
    dtype = node.attributes.get("dtype") or (np.float64 if wide else None)
    for variable, shape in inferred_shapes(node):
        if isinstance(variable, _Stored):
            variable._settle(shape, dtype)
    learns = node.op not in _NO_GRADIENT and any(x.needs_gradient for x in node.inputs)
    for output in node.outputs:
        output._dtype, output.needs_gradient = dtype, learns
    if any(map(is_unsettled, node.inputs)) and not _stays_open(node):
        return
    axes = _dynamic_axes(node)
    try:
        found = _shapes(node)
    except OpError as error:
        shapes = " and ".join(str(x.shape) for x in node.inputs)
        reason = str(error).rpartition("): ")[2]
        fail = bad_usage if node.op in _ELEMENTWISE else bad_value
        raise fail(f"{node.op} of shapes {shapes}: {reason}") from None
    for output, shape in zip(node.outputs, found, strict=True):
        output.shape, output.dynamic_axes = shape, axes
        spare = max((x._spare_axes for x in node.inputs), default=0)
        output._spare_axes = min(spare, _leading_ones(output))


def _stays_open(node: FunctionNode) -> bool:
    """Whether its constants wait for an extent that only an input's data will give."""
    waits = any(InferredDimension in x.shape for x in node.inputs if not isinstance(x, _Stored))
    return waits and all(
        x.is_constant and x.shape != UNKNOWN for x in node.inputs if is_unsettled(x)
    )


def _dynamic_axes(node: FunctionNode) -> tuple[Axis, ...]:
    if own := form_of(node.op).axes:
        return own(node)
    if len(names := {x._sequence_axis.name for x in node.inputs if x._sequence_axis}) > 1:
        raise bad_usage(f"the operands of {node.op} have different sequence axes: {sorted(names)}")
    along = node.attributes.get("axes", ())
    if (
        node.op in ("ClassificationError", "Logistic")
        or Axis.all_axes() in along
        or Axis.default_batch_axis() in along
    ):
        return ()
    return max((x.dynamic_axes for x in node.inputs), key=len, default=())


def _shapes(node: FunctionNode) -> list[Shape]:
    if node.op == "CustomProxyOp":
        return [node.attributes["shape"]]
    open_ = [(x, n) for x in node.inputs for n, extent in enumerate(x.shape) if extent < 0]
    if not open_ and node.op not in _FREE_RESULTS:
        return _trial(node, 2, {})
    if node.op == "Unpooling":  # Its two operands' free extents differ.
        return [node.inputs[1].shape]
    try:
        return _open_shapes(node, {})
    except OpError:
        for pinned in itertools.islice(_pinnings(node, list(dict.fromkeys(open_))), _MOST_PINNINGS):
            with suppress(OpError):
                return _open_shapes(node, pinned)
        raise


def _pinnings(node: FunctionNode, open_: Sequence[_Place]) -> Iterator[dict[_Place, int]]:
    """A free extent may have to match a fixed one. Those that pin the fewest come first."""
    fixed = {n for x in node.inputs for n in x.shape}
    if node.op == "Reshape":
        rest = math.prod(n for n in node.inputs[0].shape if n > 0)
        fixed |= {*node.attributes["shape"], math.prod(node.attributes["shape"]) // rest}
    extents = [*sorted(n for n in fixed if n > 1), 1]
    for count in range(1, len(open_) + 1):
        for places in itertools.combinations(open_, count):
            for chosen in itertools.product(extents, repeat=count):
                yield dict(zip(places, chosen, strict=True))


def _open_shapes(node: FunctionNode, pinned: dict[_Place, int]) -> list[Shape]:
    """An extent that follows only inferred ones is inferred too."""
    small, large = _TRIAL_EXTENTS
    first, second = _trial(node, small, pinned), _trial(node, large, pinned)
    inferred = {
        (x, n): small for x in node.inputs for n, e in enumerate(x.shape) if e == InferredDimension
    }
    third = second
    if inferred:
        with suppress(OpError):
            third = _trial(node, large, inferred | pinned)
    return [
        tuple(
            a if a == b else InferredDimension if a == c else FreeDimension
            for a, b, c in zip(*shapes, strict=True)
        )
        for shapes in zip(first, second, third, strict=True)
    ]


def _trial(node: FunctionNode, free: int, pinned: dict[_Place, int]) -> list[Shape]:
    graph, dtype = Graph(), DType.of(node.outputs[0].dtype)
    rows = free if node.op in _FREE_RESULTS else 2

    def shape_of(x: Variable) -> Shape:
        sample = (pinned.get((x, n), free) if e < 0 else e for n, e in enumerate(x.shape))
        return rows if x.dynamic_axes else 1, *sample

    with Builder(graph):
        operands = [graph.add_param(TensorType(dtype, shape_of(x))) for x in node.inputs]
        made = RULES[node.op](Context(node, False, rows, free), *operands, **node.attributes)
    return [x.shape[1:] for x in (made if isinstance(made, list) else [made])]
