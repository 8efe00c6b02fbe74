"""A graph as text."""

from typing import Any

from gradloom.frontends.cntk._graph import nodes
from gradloom.frontends.cntk.ops.functions import as_function, as_variables
from gradloom.frontends.cntk.variables import Variable


def dump_signature(root: Any, tag: Any = None) -> None:
    print(as_function(root))


def dump_function(root: Any, tag: Any = None) -> None:
    """A line for each node and leaf, with those inside blocks."""
    dump_signature(root)
    for item in dict.fromkeys(nodes.members(as_variables(root), -1)):
        if isinstance(item, Variable):
            kind, text = item._kind, str(item._type)
        else:
            operands, outputs = (
                ", ".join(map(_described, side)) for side in (item.written_operands, item.outputs)
            )
            kind, text = item.op_name, f"({operands}) -> ({outputs})"
        print(f"  {kind:20} {item.name or item.uid:30} {text}")


def _described(variable: Variable) -> str:
    shown = nodes.source(variable, lambda _: True)
    return f"{shown.name or shown.uid}: {variable._type}"
