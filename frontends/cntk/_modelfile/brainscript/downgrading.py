"""Writes a function in CNTK 1's format, which has no blocks and fewer ops."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gradloom.frontends.cntk._graph.nodes import FunctionNode, in_order
from gradloom.frontends.cntk._graph.rules.window_rules import per_axis
from gradloom.frontends.cntk._modelfile import expansions
from gradloom.frontends.cntk._modelfile.brainscript.node_layouts import Fields
from gradloom.frontends.cntk._modelfile.brainscript.node_meanings import (
    AXIS_GROUPS,
    NO_SEQUENCE,
    OPERAND_ORDERS,
    PRIMITIVES,
)
from gradloom.frontends.cntk._modelfile.brainscript.stored_network import (
    StoredNetwork,
    StoredNode,
    key_of,
    network_bytes,
)
from gradloom.frontends.cntk._modelfile.primitives import WRITERS
from gradloom.frontends.cntk._modelfile.writing import write_file
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import UNKNOWN, Variable, _Stored
from gradloom.frontends.common.script.location import bad_value, unsupported

_OLD_NAMES = {primitive: op for op, primitive in PRIMITIVES.items()} | {
    "TransposeAxes": "TransposeDimensions",
    "Splice": "RowStack",
    "Unpooling": "MaxUnpooling",
    "Flatten": "Reshape",
    "Squeeze": "Reshape",
}


def save_legacy(root: FunctionNode, filename: Any) -> None:
    flattener = _Flattener()
    results = flattener.add(root.outputs, {})
    network = StoredNetwork(flattener.nodes(), list(map(flattener.key, results)))
    write_file(Path(filename), network_bytes(network))


class _Flattener:
    """Takes the nodes out of their blocks."""

    def __init__(self) -> None:
        self._stored: dict[Variable, tuple[StoredNode, list[Variable]]] = {}
        self._same: dict[Variable, Variable] = {}
        """What the placeholders and outputs of blocks stand for."""
        self._names: dict[Variable, str] = {}

    def add(self, outputs: list[Variable], holes: dict[Variable, Variable]) -> list[Variable]:
        self._same |= holes
        for node in in_order(outputs):
            if body := node.body or (None if node.op in _FIELDS else expansions.as_body(node)):
                self.add(body.outputs, dict(zip(body.placeholders, node.inputs, strict=True)))
                self._same |= zip(node.outputs, body.outputs, strict=True)
                if node.name and self._source(node.outputs[0])._node:
                    self._names[self._source(node.outputs[0])] = node.name
            else:
                self._stored[node.outputs[0]] = _stored_node(node), _in_old_order(node)
        return outputs

    def _source(self, x: Variable) -> Variable:
        while x in self._same:
            x = self._same[x]
        return x

    def key(self, x: Variable) -> str:
        x = self._source(x)
        return key_of(x._node.uid if x._node else x.uid, self._names.get(x, x.name))

    def nodes(self) -> dict[str, StoredNode]:
        nodes: dict[str, StoredNode] = {}
        for output, (stored, operands) in self._stored.items():
            for x in map(self._source, operands):
                if not x._node and self.key(x) not in nodes:
                    nodes[self.key(x)] = _leaf(x, self.key(x))
            stored.key, stored.operands = self.key(output), list(map(self.key, operands))
            nodes[stored.key] = stored
        axes = (x.fields["axis"] for x in nodes.values() if x.op.endswith("InputValue"))
        return nodes | {name: StoredNode(name, "DynamicAxis") for name in axes}


def _leaf(x: Variable, key: str) -> StoredNode:
    if min(x.shape, default=0) < 0 or not (x.dynamic_axes or isinstance(x, _Stored)):
        raise bad_value(f"CNTK 1's format needs inputs with a batch axis and fixed shapes, not {x}")
    fields = {"shape": x.shape, "rate": float(x.needs_gradient)}
    if isinstance(x, _Stored):
        return StoredNode(key, "LearnableParameter", fields | {"value": x.value}, dtype=x.dtype)
    op = "SparseInputValue" if x.is_sparse else "InputValue"
    return StoredNode(key, op, fields | {"axis": _axis_name(x)}, dtype=x.dtype)


def _axis_name(x: Variable) -> str:
    if x._sequence_axis is None:
        return NO_SEQUENCE
    return "*" if x._sequence_axis == Axis.default_dynamic_axis() else x._sequence_axis.name


def _stored_node(node: FunctionNode) -> StoredNode:
    is_known = node.op in _FIELDS or node.op in PRIMITIVES.values()
    if not is_known or len(node.outputs) > 1 or node.attributes.get("groups", 1) > 1:
        raise unsupported(f"saving this {node.op_name} in CNTK 1's format")
    fields = _FIELDS[node.op](node, **node.attributes) if node.op in _FIELDS else {}
    return StoredNode("", _OLD_NAMES.get(node.op, node.op), fields, dtype=node.outputs[0].dtype)


def _in_old_order(node: FunctionNode) -> list[Variable]:
    order = OPERAND_ORDERS.get(node.op, range(len(node.inputs)))
    return [node.inputs[order.index(place)] for place in range(len(node.inputs))]


def _counted(axis: Any, x: Variable) -> int:
    if isinstance(axis, Axis):
        return {group: number for number, group in AXIS_GROUPS.items()}[axis]
    return int(-axis if axis < 0 else len(x.shape) - axis)


def _output_shape(node: FunctionNode, **_: Any) -> Fields:
    shape = node.outputs[0].shape
    return {"shape": () if shape == UNKNOWN else tuple(max(extent, 0) for extent in shape)}


def _window(node: FunctionNode, window_key: str, **attributes: Any) -> Fields:
    stored = WRITERS[node.op](node, **attributes)
    window = stored[window_key]
    lists = stored["strides"], stored["autoPadding"][::-1], stored["lowerPad"], stored["upperPad"]
    keys = "strides", "automatic", "lower", "upper"
    fields = {key: per_axis(items, len(window)) for key, items in zip(keys, lists, strict=True)}
    return fields | {"window": window}


def _convolution(node: FunctionNode, **attributes: Any) -> Fields:
    fields, stored = (
        _window(node, "kernelShape", **attributes),
        WRITERS[node.op](node, **attributes),
    )
    fields["strides"][0] = fields["window"][0]
    maps = math.prod(node.inputs[0].shape) // math.prod(fields["window"])
    return fields | {
        "maps": (maps, *[1] * (len(fields["window"]) - 1)),
        "transpose": stored["transpose"],
        "output_shape": stored["outputShape"],
        "dilation": stored["dilation"],
    }


def _transpose(node: FunctionNode, order: Any = (), swap: Any = ()) -> Fields:
    axes = [_counted(axis, node.inputs[0]) for axis in swap or order[::-1]]
    return {"axes": {"swap": axes} if swap else {"order": [axis - 1 for axis in axes]}}


def _times(node: FunctionNode, output_rank: int, infer_rank: int) -> Fields:
    """A vector of weights is summed over."""
    return {"output_rank": min(output_rank, max(len(node.inputs[0].shape) - 1, 0))}


def _where(node: FunctionNode, growth: Any, **_: Any) -> Fields:
    return {"axis": NO_SEQUENCE if growth == (0, 1) else _axis_name(node.outputs[0])}


_FIELDS: dict[str, Callable[..., Fields]] = {
    "Times": _times,
    "TransposeTimes": lambda node: {},
    "Convolution": _convolution,
    "Pooling": lambda node, **given: {
        **_window(node, "poolingWindowShape", **given),
        "pooling": given["kind"] + 1,
        "ceil": given["ceil"],
        "include_pad": given["include_pad"],
    },
    "Unpooling": lambda node, **given: {
        **_window(node, "unpoolingWindowShape", **given),
        "pooling": 1,
    },
    "ROIPooling": lambda node, **given: given,
    "BatchNormalization": lambda node, **given: given,
    "Dropout": lambda node, rate, seed: {"seed": seed or 0},
    "PastValue": lambda node, offset: _output_shape(node) | {"offset": offset},
    "FutureValue": lambda node, offset: _output_shape(node) | {"offset": offset},
    "OptimizedRNNStack": lambda node, **given: given,
    "Reshape": _output_shape,
    "Flatten": _output_shape,
    "Squeeze": _output_shape,
    "TransposeAxes": _transpose,
    "Slice": lambda node, cuts: {
        "cuts": [(_counted(axis, node.inputs[0]), *rest) for axis, *rest in cuts]
    },
    "Splice": lambda node, axis: {
        "axis": _counted(0 if isinstance(axis, Axis) else axis, node.outputs[0])
    },
    "ReduceElements": lambda node, how, axes, keep: {
        "axes": [_counted(axis, node.inputs[0]) for axis in axes],
        "how": how,
        "keep": keep and not {Axis.all_axes(), Axis.all_static_axes()} & set(axes),
    },
    "Where": _where,
    "UnpackSequence": lambda node, fill, has_mask: {"fill": fill, "lacks_mask": True},
    "ForwardBackward": lambda node, **given: given,
    "EditDistanceError": lambda node, penalties, **given: {
        **dict(zip(("substitution", "deletion", "insertion"), penalties, strict=True)),
        **given,
    },
}
