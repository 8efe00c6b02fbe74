"""What is behind `gradloom.frontends.trace` for a CNTK Function."""

from collections.abc import Sequence
from typing import Any

from gradloom.frontends.cntk._graph.nodes import leaves, nested_nodes
from gradloom.frontends.cntk._running.runner import traced_for_inference
from gradloom.frontends.cntk.ops.functions import as_function
from gradloom.frontends.common.script.location import bad_type, unsupported
from gradloom.runtime import Program


def trace(model: Any, inputs: Sequence[Any]) -> Program:
    """The graph of `model.eval`. Its inputs are in the order of `model.arguments`."""
    model = as_function(model)
    if len(inputs) != len(model.arguments):
        raise bad_type(f"the function takes {len(model.arguments)} inputs, not {len(inputs)}")
    if any(variable.has_sequence_axis() for variable in model.arguments):
        raise unsupported("tracing a function with a sequence input")
    if any(node.user for node in nested_nodes(model.outputs)):
        raise unsupported("tracing a function with a UserFunction")
    given = dict(zip(model.arguments, inputs, strict=True))
    graph, states, *_ = traced_for_inference(model.outputs, given)
    fed = [x for x in leaves(model.outputs) if x.is_input]
    params = dict(zip(fed, graph.inputs, strict=True))
    graph.params = [*(params[x] for x in model.arguments), *graph.state_params]
    return Program(graph, states)
