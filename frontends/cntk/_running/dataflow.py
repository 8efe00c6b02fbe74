"""A graph as it runs: through its blocks, and along only the operands whose values are read.

A loop may pass through a block, of which most belongs outside the loop, such as an LSTM's product
with its input or an attention model's work on the encoder's states.
"""

from collections.abc import Callable, Sequence

from gradloom.frontends.cntk._graph.loops import NodeGroup, groups
from gradloom.frontends.cntk._graph.nodes import FunctionNode, in_order, source
from gradloom.frontends.cntk._graph.rules import form_of
from gradloom.frontends.cntk._graph.rules.sequence_rules import changes_axis
from gradloom.frontends.cntk._running.quantized_blocks import is_quantized
from gradloom.frontends.cntk.variables import Variable


def origin(variable: Variable) -> Variable:
    """The variable that holds its values, perhaps once for all the steps of a sequence."""
    seen = set()
    while (node := (variable := source(variable, is_quantized))._node) and node not in seen:
        if not only_repeats(node):
            break
        seen.add(node)
        variable = node.inputs[0]
    return variable


def only_repeats(node: FunctionNode) -> bool:
    is_onto_sequence = node.op == "ReconcileDynamicAxis" and node.outputs[0].has_sequence_axis()
    return is_onto_sequence and not changes_axis(node)


def read_by(node: FunctionNode) -> list[Variable]:
    unread = form_of(node.op).unread
    return [origin(x) for number, x in enumerate(node.inputs) if number not in unread]


def shared_with(part: Variable, outputs: Sequence[Variable]) -> list[Variable]:
    """What the rest of the graph reads of the values that are computed on the way to a part."""
    early, whole = (in_order(list(map(origin, x)), operands=read_by) for x in ([part], outputs))
    done = set(early)
    later = (node for node in whole if node not in done and node.op != "Where")
    read = dict.fromkeys([*map(origin, outputs), *(x for node in later for x in read_by(node))])
    return [x for x in read if x._node in done and x.dynamic_axes]


def schedule(outputs: Sequence[Variable], known: Callable[[Variable], bool]) -> list[NodeGroup]:
    return groups(list(map(origin, outputs)), known, read_by)
