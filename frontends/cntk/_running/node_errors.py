"""Faults that show only when a graph runs, told at the line that built the node."""

from collections.abc import Callable

from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import located
from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.common.script.location import at_script


def refuse(kind: Callable[[str], GradloomError], node: FunctionNode, reason: str) -> GradloomError:
    error = kind(reason)
    if node.location is None:
        return error
    return type(error)(located(node.location, str(error).removeprefix(at_script(""))))
