"""What is behind `gradloom.frontends.trace` for a CNTK Function."""

from collections.abc import Sequence
from typing import Any

from gradloom.compiler.ir import Array
from gradloom.frontends.cntk._graph.nodes import leaves, nested_nodes
from gradloom.frontends.cntk._running.feeding import feed
from gradloom.frontends.cntk._running.full_sequences import traced_on_full_sequences
from gradloom.frontends.cntk._running.inference import traced_for_inference
from gradloom.frontends.cntk.ops.functions import as_function
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import bad_type, bad_value, unsupported
from gradloom.runtime import Program
from gradloom.runtime.data.sparse import dense


def trace(model: Any, inputs: Sequence[Any]) -> Program:
    """The graph of `model.eval`. Its inputs are in the order of `model.arguments`."""
    model = as_function(model)
    if len(inputs) != len(model.arguments):
        raise bad_type(f"the function takes {len(model.arguments)} inputs, not {len(inputs)}")
    if any(node.user for node in nested_nodes(model.outputs)):
        raise unsupported("tracing a function with a UserFunction")
    given = dict(zip(model.arguments, inputs, strict=True))
    if any(variable.has_sequence_axis() for variable in given):
        arrays = {variable: _as_one_array(variable, data) for variable, data in given.items()}
        return Program(*traced_on_full_sequences(model.outputs, arrays, {}, batch_first=True)[:2])
    graph, states, *_ = traced_for_inference(model.outputs, given)
    fed = [x for x in leaves(model.outputs) if x.is_input]
    params = dict(zip(fed, graph.inputs, strict=True))
    graph.params = [*(params[x] for x in model.arguments), *graph.state_params]
    return Program(graph, states)


def _as_one_array(variable: Variable, data: Any) -> Array:
    fed = feed([variable], {variable: data})
    if fed.sequences.are_ragged:
        raise bad_value(f"to be traced, the sequences for {variable} must be equally long")
    rows = dense(fed.arrays[variable])
    counts = [fed.batch, len(rows) // max(fed.batch, 1)][: len(variable.dynamic_axes)]
    return rows.reshape((*counts, *rows.shape[1:]))
