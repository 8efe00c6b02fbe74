"""The sequence primitives, which a model file spells as blocks of lower-level ones."""

from typing import Any

from gradloom.frontends.cntk._modelfile.dictionary import Signed
from gradloom.frontends.cntk._nodes import Body, Node
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import Constant, Variable

_SHIFTS = {"first": "PastValue", "last": "FutureValue"}
_ONE_STEP = {
    "newSequenceAxisLengthScalingFactor": 0,
    "newSequenceAxisLengthAdditiveFactor": Signed(1),
    "newDynamicAxes": [Axis.default_batch_axis()],
}


def _node(op: str, *inputs: Variable, **attributes: Any) -> Variable:
    node = Node(op, list(inputs), attributes)
    node.adopt([Variable(kind="Output")])
    return node.outputs[0]


def as_body(node: Node) -> Body | None:
    """Only for writing: its nodes have no shapes, and hold their attributes as stored."""
    if node.op not in ("SequenceEnd", "SequenceSum"):
        return None
    x = node.inputs[0]
    hole = Variable(x.shape, x.dtype, dynamic_axes=x.dynamic_axes, kind="Placeholder")
    if node.op == "SequenceSum":
        options = {"sequenceUnpackPaddingValue": 0.0, "sequenceUnpackSuppressMaskOutput": True}
        steps = _node("UnpackSequence", hole, **options)
        total = _node(
            "ReduceElements", steps, how="Sum", axes=[Axis(-1 - len(x.shape))], keep=False
        )
        return Body("Sequence::ReduceElements", [total], [hole])
    zeros = _node("ReconcileDynamicAxis", Constant(0, dtype=x.dtype), hole)
    marks = _node(_SHIFTS[node.attributes["which"]], zeros, Constant(1, dtype=x.dtype), offset=1)
    index = _node("PackedIndex", hole, _node("Where", marks, **_ONE_STEP))
    return Body("Sequence::Slice", [_node("GatherPacked", hole, index)], [hole])


def recognized(op_name: str, body: dict[str, dict[str, Any]]) -> tuple[str, dict[str, Any]] | None:
    """The primitive that a block stands for, given the attributes of each op in its body."""
    if op_name == "Sequence::ReduceElements" and len(body) == 2:
        return ("SequenceSum", {}) if body["ReduceElements"]["reductionOpName"] == "Sum" else None
    if op_name == "Sequence::Slice" and len(body) == 5:
        for which, shift in _SHIFTS.items():
            if body.get(shift) == {"offset": 1}:
                return "SequenceEnd", {"which": which}
    return None
