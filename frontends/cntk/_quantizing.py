"""The functions behind `gradloom.frontends.quantize` and `to_int8`.

Each gives a block whose attributes ask for quantizers in its body. They hold the ranges too, so a
model file keeps them, and CNTK itself reads that file as the float model.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradloom.compiler.ir import Graph, Value
from gradloom.frontends.cntk._graph.nodes import Body, FunctionNode, leaves, nested_nodes
from gradloom.frontends.cntk.variables import Constant, Variable, _Stored
from gradloom.frontends.common.script.location import bad_usage
from gradloom.frontends.common.training import quantizing
from gradloom.runtime import State

QUANTIZED, INT8 = "Quantized", "Int8"


def _parameter_names(outputs: Sequence[Variable]) -> dict[State, str]:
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


def lower_block(
    node: FunctionNode, body: Body, call: Callable[[], list[Value]], training: bool
) -> list[Value]:
    """`call` traces the body."""
    if body.op_name == INT8:
        if training:
            raise bad_usage("an int8 model cannot be trained; train the one it was made from")
        return quantizing.with_integers(call)
    if "ranges" not in node.attributes:
        return call()
    ranges = {name: (x._state, y._state) for name, (x, y) in node.attributes["ranges"].items()}
    share = 1.0 if "calibrating" in node.attributes else quantizing.BATCH_SHARE * training
    names, statistics = _parameter_names(body.outputs), _statistics(body.outputs)
    return quantizing.with_quantizers(
        call, names, ranges, statistics, node.attributes["bits"], share
    )


def _wrapped(model: Any, op_name: str) -> Any:
    from gradloom.frontends.cntk.ops.functions import as_function, block

    model = as_function(model)
    inputs = model.arguments

    def body(*holes: Variable) -> Any:
        return model.clone("share", dict(zip(inputs, holes, strict=True)))

    wrapped = block(op_name, body, *inputs, name=model.name)
    wrapped._order = inputs
    return wrapped


def _traced(model: Any, inputs: Sequence[Any]) -> tuple[Graph, list[State]]:
    from gradloom.frontends.cntk._running.runner import traced_for_inference

    return traced_for_inference(model.outputs, _arguments(model, inputs))


def _arguments(model: Any, inputs: Sequence[Any]) -> Any:
    return inputs[0] if len(inputs) == 1 else model._bound(inputs, {})


def quantize(model: Any, inputs: Sequence[Any], bits: int) -> Any:
    quantizing.require_bits(bits)
    quantized = _wrapped(model, QUANTIZED)
    node = quantized._node
    found = quantizing.survey(*_traced(quantized, inputs), _parameter_names(node.body.outputs))
    quantized.report = found.report
    ranges = {name: [Constant(np.zeros(1)) for _ in "<>"] for name in found.report.quantized}
    node.attributes.update(bits=bits, ranges=ranges, calibrating=True)
    # A clone has its own compiled forms, so none that sets the ranges stays behind.
    quantized.clone("share", {x: x for x in quantized.arguments}).eval(
        _arguments(quantized, inputs)
    )
    del node.attributes["calibrating"]
    return quantized


def to_int8(model: Any, inputs: Sequence[Any]) -> Any:
    integer = _wrapped(model, INT8)
    integer.report = quantizing.int8_report(_traced(integer, inputs)[0])
    return integer
