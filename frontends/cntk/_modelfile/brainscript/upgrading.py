"""Builds the graph of a CNTK 1 file, with the outputs, names and shapes that CNTK 2 gives it."""

import math
from collections import Counter

import networkx as nx
import numpy as np

from gradloom.compiler.errors import shortened
from gradloom.frontends.cntk._graph.loops import DELAYS, groups
from gradloom.frontends.cntk._graph.nodes import FunctionNode, in_order
from gradloom.frontends.cntk._graph.shape_inference import infer_group, make_node
from gradloom.frontends.cntk._modelfile.brainscript.image_meanings import IMAGE_MEANINGS
from gradloom.frontends.cntk._modelfile.brainscript.node_meanings import (
    MEANINGS,
    NO_SEQUENCE,
    OPERAND_ORDERS,
    NodeMaker,
    sequence_axis,
)
from gradloom.frontends.cntk._modelfile.brainscript.stored_network import (
    StoredNetwork,
    StoredNode,
    read_network,
)
from gradloom.frontends.cntk._modelfile.dictionary import FormatError
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import Constant, Parameter, Variable

_MEANINGS = MEANINGS | IMAGE_MEANINGS
_TINY = 1e-37
_STATISTICS = ("Mean", "InvStdDev")


def upgraded(data: bytes) -> FunctionNode:
    network = read_network(data)
    if network.version < 13:
        _restore_variances(network)
    return _Upgrader(network).root()


def _restore_variances(network: StoredNetwork) -> None:
    """Batch norm once kept the inverse deviation. This is CNTK 2's approximate way back."""
    norms = [x for x in network.nodes.values() if x.op == "BatchNormalization"]
    for key, epsilon in {x.operands[4]: x.fields["epsilon"] for x in norms}.items():
        fields = network.nodes[key].fields
        with np.errstate(all="ignore"):
            fields["value"] = 1 / np.maximum(np.square(fields["value"]), _TINY) + epsilon


def _input(node: StoredNode) -> Variable:
    shape, rows, axis = (node.fields[key] for key in ("shape", "rows", "axis"))
    shape = (rows,) if rows and rows != math.prod(shape) else shape
    axes = [Axis.default_batch_axis()]
    axes += [] if axis.startswith(NO_SEQUENCE) else [sequence_axis(axis)]
    is_sparse = node.op == "SparseInputValue"
    return Variable(shape, node.dtype, bool(node.fields["rate"]), is_sparse, axes, node.name)


def _stored(node: StoredNode, shape: tuple[int, ...]) -> Variable:
    value = node.fields["value"]
    if not node.fields.get("is_computed", True):
        raise FormatError(f"was saved before its {node.op} {shortened(node.name)} was computed")
    if value.size != math.prod(shape):
        raise FormatError(f"is damaged: a parameter of shape {shape} has {value.size} values")
    if node.fields.get("rate"):
        return Parameter(shape, value.reshape(shape), node.dtype, name=node.name)
    return Constant(value.reshape(shape), shape, node.dtype, name=node.name)


class _Upgrader:
    """Nodes need their operands' shapes. A loop is opened at its delays, which store theirs."""

    def __init__(self, network: StoredNetwork) -> None:
        self._network, self._nodes = network, network.nodes
        self._uses = Counter(key for node in self._nodes.values() for key in node.operands)
        self._made: dict[str, Variable] = {}
        self._ahead: dict[Variable, str] = {}
        """Placeholders for what the delays of loops read."""

    def root(self) -> FunctionNode:
        for key in self._in_order():
            if self._nodes[key].op != "DynamicAxis":
                self._made[key] = self._variable(self._nodes[key])
        outputs = [self._made[key] for key in self._results()]
        if not outputs:
            raise FormatError("has no node that computes anything")
        if self._ahead:
            self._close_loops(outputs)
        return make_node("Combine", outputs, {})

    def _results(self) -> list[str]:
        marked = set(self._network.results)
        return sorted(
            key
            for key, node in self._nodes.items()
            if node.operands and (key in marked or not self._uses[key] or node.op in _STATISTICS)
        )

    def _in_order(self) -> list[str]:
        graph: nx.DiGraph[str] = nx.DiGraph()
        graph.add_nodes_from(self._nodes)
        graph.add_edges_from((x, key) for key, node in self._nodes.items() for x in node.operands)
        for loop in list(nx.strongly_connected_components(graph)):
            delays = [self._nodes[key] for key in loop if self._nodes[key].op in DELAYS]
            graph.remove_edges_from((x.operands[0], x.key) for x in delays if x.operands[0] in loop)
        try:
            return list(nx.topological_sort(graph))
        except nx.NetworkXUnfeasible:
            raise FormatError(
                "is damaged: it has a loop without a past or a future value"
            ) from None

    def _variable(self, node: StoredNode) -> Variable:
        if node.op in ("InputValue", "SparseInputValue"):
            return _input(node)
        if node.op == "LearnableParameter":
            return _stored(node, node.fields["shape"])
        operands = [self._made.get(key) or self._placeholder(node, key) for key in node.operands]
        if node.op in _STATISTICS:
            return _stored(node, operands[0].shape)
        unshared = {
            x for x, key in zip(operands, node.operands, strict=True) if self._uses[key] == 1
        }
        maker = NodeMaker(node, self._network.version, unshared)
        if order := OPERAND_ORDERS.get(node.op):
            operands = [operands[place] for place in order[: len(operands)]]
        result = _MEANINGS[node.op](maker, *operands)
        assert result._node
        result.name = result._node.name = node.name
        return result

    def _placeholder(self, delay: StoredNode, key: str) -> Variable:
        shape = (delay.fields["rows"],) if self._network.version < 4 else delay.fields["shape"]
        axes = [Axis.default_batch_axis()]
        hole = Variable(shape, delay.dtype, dynamic_axes=axes, kind="Placeholder")
        self._ahead[hole] = key
        return hole

    def _close_loops(self, outputs: list[Variable]) -> None:
        made = {hole: self._made[key] for hole, key in self._ahead.items()}
        for node in in_order(list(self._made.values())):
            node.inputs[:] = [made.get(x, x) for x in node.inputs]
        for group in groups(outputs):
            infer_group(group)
