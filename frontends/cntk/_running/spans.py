"""Which variables of a graph must have sequences of the same lengths, and what gives those."""

from collections.abc import Sequence
from dataclasses import dataclass

from networkx.utils import UnionFind

from gradloom.frontends.cntk._graph.loops import groups
from gradloom.frontends.cntk._graph.nodes import FunctionNode, nested_nodes, source
from gradloom.frontends.cntk._graph.rules import form_of
from gradloom.frontends.cntk._graph.rules.sequence_rules import changes_axis
from gradloom.frontends.cntk._running.dataflow import only_repeats, shared_with
from gradloom.frontends.cntk._running.node_errors import refuse
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import unsupported

_MEASURED = ("Where", "ToSequence")


@dataclass
class Spans:
    """A span is a set of variables that meet in ops. It goes by the axis of one of them.

    An axis's name is not enough, since two slices of one width share theirs and may yet differ.
    """

    of_variable: dict[Variable, Axis]
    of_axis: dict[Axis, Axis]
    """For the axes of the inputs."""
    measured: dict[FunctionNode, list[Variable]]
    """The nodes whose results' lengths depend on values, each after those that it needs.

    With each are the other values that computing its condition gives, and that the graph reads.
    """
    reconciled: list[FunctionNode]
    """Those that take sequences from one axis to another."""


def _sources(node: FunctionNode) -> list[Variable]:
    return list(map(source, node.inputs))


def find_spans(outputs: Sequence[Variable]) -> Spans:
    sets: UnionFind[Variable | Axis] = UnionFind()
    measured: list[FunctionNode] = []
    for group in groups(list(map(source, outputs)), operands=_sources):
        for node in group.nodes:
            together = form_of(node.op).together(node)
            for axis in {x._sequence_axis for x in together}:  # Only a user function has several.
                sets.union(*(source(x) for x in together if x._sequence_axis == axis))
            if node.op == "ScatterPacked" or only_repeats(node):
                sets.union(*(source(x) for x in node.inputs[:2] if x.has_sequence_axis()))
            if node.op in _MEASURED and group.is_loop:
                raise refuse(unsupported, node, "a loop whose lengths depend on its own values")
            measured += [node] if node.op in _MEASURED else []
    inner = (x for node in nested_nodes(outputs) for x in (*node.inputs, *node.outputs))
    axes = {x: axis for x in (*outputs, *inner) if (axis := x._sequence_axis)}
    fed = [(x, axis) for x, axis in axes.items() if x.is_input]
    for variable, axis in fed:
        sets.union(variable, axis)
    names = {sets[node.outputs[0]]: Axis(node.uid) for node in measured}
    names.update((sets[axis], axis) for _, axis in fed)
    return Spans(
        {x: names.get(sets[source(x)], axis) for x, axis in axes.items()},
        {axis: names[sets[axis]] for _, axis in fed},
        {x: shared_with(x.inputs[0], outputs) if x.op == "Where" else [] for x in measured},
        list(filter(changes_axis, nested_nodes(outputs))),
    )
