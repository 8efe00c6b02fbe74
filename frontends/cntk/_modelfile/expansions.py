"""The primitives that a model file has to spell as blocks of lower-level ones."""

from collections.abc import Callable
from typing import Any

from gradloom.frontends.cntk._graph.nodes import Body, FunctionNode
from gradloom.frontends.cntk._graph.shape_inference import make_node
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import Constant, Variable

_SHIFTS = {"first": "PastValue", "last": "FutureValue"}


def _node(op: str, *inputs: Variable, **attributes: Any) -> Variable:
    node = FunctionNode(op, list(inputs), attributes)
    node.adopt([Variable(dynamic_axes=[Axis.default_batch_axis()], kind="Output")])
    return node.outputs[0]


def as_body(node: FunctionNode) -> Body | None:
    """Only for writing: some of its nodes have neither their shapes nor their true axes."""
    if node.op not in _EXPANSIONS:
        return None
    x = node.inputs[0]
    hole = Variable(x.shape, x.dtype, dynamic_axes=x.dynamic_axes, kind="Placeholder")
    return _EXPANSIONS[node.op](node, hole)


def _reduction(node: FunctionNode, hole: Variable) -> Body | None:
    """CNTK's primitive takes static axes or the batch axis, and cannot train if it drops any."""
    how, axes, keep = (node.attributes[key] for key in ("how", "axes", "keep"))
    static = [axis for axis in axes if isinstance(axis, int)]
    if not static or (keep and static == axes):
        return None
    result = hole
    for group in filter(None, (static, [axis for axis in axes if axis not in static])):
        result = make_node(node.op, [result], {"how": how, "axes": group, "keep": True}).outputs[0]
    shape = tuple(max(extent, -1) for extent in node.outputs[0].shape)
    return Body(node.op, [_node("Reshape", result, shape=shape, begin=0, end=None)], [hole])


def _sum_of_steps(node: FunctionNode, hole: Variable) -> Body:
    steps = _node("UnpackSequence", hole, fill=0.0, has_mask=False)
    axis = Axis(-1 - len(hole.shape))
    total = _node("ReduceElements", steps, how="Sum", axes=[axis], keep=False)
    return Body("Sequence::ReduceElements", [total], [hole])


def _one_step(node: FunctionNode, hole: Variable) -> Body:
    zeros = _node("ReconcileDynamicAxis", Constant(0, dtype=hole.dtype), hole)
    marks = _node(_SHIFTS[node.attributes["which"]], zeros, Constant(1, dtype=hole.dtype), offset=1)
    index = _node("PackedIndex", hole, _node("Where", marks, growth=(0, 1)))
    return Body("Sequence::Slice", [_node("GatherPacked", hole, index)], [hole])


_EXPANSIONS: dict[str, Callable[[FunctionNode, Variable], Body | None]] = {
    "ReduceElements": _reduction,
    "SequenceSum": _sum_of_steps,
    "SequenceEnd": _one_step,
}


def recognized(op_name: str, body: dict[str, dict[str, Any]]) -> tuple[str, dict[str, Any]] | None:
    """The primitive that a block stands for, given the attributes of each op in its body."""
    if op_name == "Sequence::ReduceElements" and set(body) == {"UnpackSequence", "ReduceElements"}:
        return ("SequenceSum", {}) if body["ReduceElements"]["reductionOpName"] == "Sum" else None
    if op_name == "Sequence::Slice" and len(body) == 5:
        for which, shift in _SHIFTS.items():
            if body.get(shift) == {"offset": 1}:
                return "SequenceEnd", {"which": which}
    return None
