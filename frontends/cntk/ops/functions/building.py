"""New nodes, for the operators and the layers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradloom.frontends.cntk._graph.nodes import Body
from gradloom.frontends.cntk._graph.shape_inference import make_node
from gradloom.frontends.cntk.ops.functions.function_class import Function, as_function
from gradloom.frontends.cntk.ops.functions.graph_view import as_variable, as_variables
from gradloom.frontends.cntk.ops.functions.python_arguments import placeholder
from gradloom.frontends.cntk.variables import Operators, Variable


def _as_operands(operands: Sequence[Any]) -> list[Variable]:
    """Numbers and arrays among them take the type of the others."""
    wide = any(isinstance(x, Operators) and as_variable(x)._dtype is np.float64 for x in operands)
    return [as_variable(x, np.float64 if wide else None) for x in operands]


def apply(op: str, *operands: Any, name: str = "", **attributes: Any) -> Function:
    return Function._of(make_node(op, _as_operands(operands), attributes, name))


def block(op_name: str, build: Callable[..., Any], *operands: Any, name: str = "") -> Function:
    """One node that computes `build(*operands)`."""
    holes, inputs = [placeholder() for _ in operands], _as_operands(operands)
    body = Body(op_name, as_variables(build(*holes)), holes)
    return Function._of(make_node("Block", inputs, {}, name, body))


def function_of(holes: Sequence[Variable], result: Any) -> Function:
    """With these placeholders as its arguments, in this order."""
    function = Function._of(as_function(result)._node)
    function._order = holes
    return function


def BlockFunction(op_name: str, name: str) -> Callable[[Callable[..., Any]], Function]:
    return lambda function: Function(function, True, op_name, name)
