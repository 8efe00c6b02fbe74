"""cntk.misc: copies of a model with some of its nodes replaced."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.cntk import layers, ops
from gradloom.frontends.cntk._graph.nodes import FunctionNode, in_order, nested_nodes
from gradloom.frontends.cntk._graph.rules.looping_rules import stack_of
from gradloom.frontends.cntk._graph.shape_inference import refresh
from gradloom.frontends.cntk.ops.functions import Function, as_function, as_variables
from gradloom.frontends.cntk.variables import Constant, Parameter, Variable
from gradloom.frontends.common.arrays.networks import packed_weights
from gradloom.frontends.common.script.location import bad_value

_ACTIVATIONS = {"lstm": ops.tanh, "rnnTanh": ops.tanh, "rnnReLU": ops.relu}


def convert(
    root_func: Function, filter: Callable[[Function], bool], converter: Callable[[Function], Any]
) -> Function:
    """A copy that shares the inputs and parameters, with each chosen node replaced."""
    model = root_func.clone("share", {x: x for x in root_func.arguments})
    outputs = _converted(list(model.outputs), filter, converter)
    refresh(outputs)
    return as_function(outputs[0].owner if len(outputs) == 1 else outputs)


def _converted(
    outputs: list[Variable], chooses: Callable[[Function], bool], replace: Callable[[Function], Any]
) -> list[Variable]:
    nodes, new = in_order(outputs), dict[Variable, Variable]()
    for node in nodes:
        node.inputs = [new.get(x, x) for x in node.inputs]
        if node.body:
            node.body.outputs = _converted(node.body.outputs, chooses, replace)
        if chooses(view := Function._of(node, primitive=True)):
            new.update(zip(node.outputs, as_variables(replace(view)), strict=True))
    for node in nodes:  # A loop reads some values before they are replaced.
        node.inputs = [new.get(x, x) for x in node.inputs]
    return [new.get(x, x) for x in outputs]


def convert_optimized_rnnstack(cudnn_model: Function) -> Function:
    """A copy with ordinary recurrences, which CNTK itself can run on a CPU."""
    model, cells = cudnn_model.clone("share"), dict[Variable, list[Function]]()
    for node in [x for x in nested_nodes(model.outputs) if x.op == "OptimizedRNNStack"]:
        x, weights = node.inputs
        if weights not in cells:
            cells[weights] = _cells(node)
        top = _stacked(cells[weights], x, 1 + node.attributes["bidirectional"])
        node.op, node.inputs, node.attributes = "NoOp", [top.output], {}
    return model


def _stacked(cells: list[Function], x: Any, directions: int) -> Any:
    for first in range(0, len(cells), directions):
        runs = [
            layers.Recurrence(cell, go_backwards=bool(number), initial_state=0)(x)
            for number, cell in enumerate(cells[first : first + directions])
        ]
        x = ops.splice(*runs) if directions > 1 else runs[0]
    return x


def _cells(node: FunctionNode) -> list[Function]:
    kind, weights = node.attributes["cell"], node.inputs[1]
    if kind not in _ACTIVATIONS:
        raise bad_value("cuDNN's GRU resets after its product, so layers.GRU cannot stand for it")
    if not isinstance(weights, Parameter | Constant) or min(weights.shape) < 0:
        raise bad_value(f"a stack is converted once it has its weights, and {weights} has none")
    stack, cells = stack_of(node), []
    make: Any = layers.LSTM if kind == "lstm" else layers.RNNStep
    options = {"use_peepholes": False} if kind == "lstm" else {}
    for number, own in enumerate(packed_weights.arrays(weights.value.ravel(), stack.cudnn())):
        layer, direction = divmod(number, stack.directions)
        name = f"{node.name}_{('fw', 'bw')[direction] * (stack.directions > 1)}{layer}"
        cell = make(
            stack.hidden_size,
            activation=_ACTIVATIONS[kind],
            enable_self_stabilization=False,
            name=name,
            **options,
        )
        values = own["input"], own["hidden"], own["input_bias"] + own["hidden_bias"]
        for parameter, value in zip((cell.W, cell.H, cell.b), values, strict=True):
            parameter._settle(value.T.shape, value.dtype.type)
            parameter.value = _in_cntk_order(value).T if kind == "lstm" else value.T
        cells.append(cell)
    return cells


def _in_cntk_order(gates: Array) -> Array:
    write, keep, candidate, show = np.split(gates, 4)
    return np.concatenate([write, candidate, keep, show])
