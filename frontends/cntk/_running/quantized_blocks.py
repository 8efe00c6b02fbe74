"""Traces the blocks that `gradloom.frontends.quantize` and `to_int8` make."""

from collections.abc import Callable, Sequence

from gradloom.compiler.ir import Value
from gradloom.frontends.cntk._graph.nodes import Body, FunctionNode, leaves, nested_nodes
from gradloom.frontends.cntk.variables import Variable, _Stored
from gradloom.frontends.common.script.location import bad_usage
from gradloom.frontends.common.training import quantizing
from gradloom.runtime import State

QUANTIZED, INT8 = "Quantized", "Int8"


def parameter_names(outputs: Sequence[Variable]) -> dict[State, str]:
    """Layers name their parameters alike, so these have the layer's name or else a number."""
    names: dict[State, str] = {}
    layers = {x: node.name for node in nested_nodes(outputs) if node.body for x in node.operands}
    for number, leaf in enumerate(x for x in leaves(outputs)[::-1] if isinstance(x, _Stored)):
        name = ".".join(filter(None, [layers.get(leaf), leaf.name]))
        unique = layers.get(leaf) and name not in names.values()
        names[leaf._state] = name if unique else f"{name}#{number}"
    return names


def _statistics(outputs: Sequence[Variable]) -> dict[State, tuple[State, State]]:
    norms = [node.inputs for node in nested_nodes(outputs) if node.op == "BatchNormalization"]
    held = [[x[n]._state for n in (1, 3, 4) if isinstance(x[n], _Stored)] for x in norms]  # type: ignore[attr-defined]
    return {states[0]: (states[1], states[2]) for states in held if len(states) == 3}


def is_quantized(node: FunctionNode) -> bool:
    return node.op_name == INT8 or "ranges" in node.attributes


def lower_block(
    node: FunctionNode, body: Body, call: Callable[[], list[Value]], training: bool
) -> list[Value]:
    """`call` traces the body."""
    if body.op_name == INT8:
        if training:
            raise bad_usage("an int8 model cannot be trained; train the one it was made from")
        return quantizing.with_integers(call)
    ranges = {name: (x._state, y._state) for name, (x, y) in node.attributes["ranges"].items()}
    share = 1.0 if "calibrating" in node.attributes else quantizing.BATCH_SHARE * training
    names, statistics = parameter_names(body.outputs), _statistics(body.outputs)
    return quantizing.with_quantizers(
        call, names, ranges, statistics, node.attributes["bits"], share
    )
