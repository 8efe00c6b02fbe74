"""Searching and drawing a graph."""

import json
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gradloom.compiler.errors import notice
from gradloom.frontends.cntk._graph.nodes import FunctionNode, walk
from gradloom.frontends.cntk.ops.functions import Function, as_function, as_variables
from gradloom.frontends.cntk.ops.functions.function_class import members_of
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import bad_value
from gradloom.runtime.system.files import write_atomically

__all__ = [
    "depth_first_search",
    "find_all_with_name",
    "find_by_name",
    "find_by_uid",
    "get_node_outputs",
    "plot",
]


def depth_first_search(root: Any, visitor: Callable[[Any], bool], depth: int = 0) -> list[Any]:
    return [member for member in members_of(root, depth) if visitor(member)]


def find_all_with_name(node: Any, node_name: str, depth: int = 0) -> list[Any]:
    return as_function(node).find_all_with_name(node_name, depth)


def find_by_name(node: Any, node_name: str, depth: int = 0) -> Any:
    return as_function(node).find_by_name(node_name, depth)


def find_by_uid(node: Any, node_uid: str, depth: int = 0) -> Any:
    if not isinstance(node_uid, str):
        raise bad_value(f"a uid is a string, not {type(node_uid).__name__}")
    return next((x for x in members_of(node, depth) if x.uid == node_uid), None)


def get_node_outputs(node: Any, depth: int = 0) -> list[Variable]:
    return as_variables(
        depth_first_search(node, lambda member: isinstance(member, Function), depth)
    )


def plot(root: Any, filename: Any = None) -> str:
    """Gives a line for each node. A picture needs Graphviz; without it, the DOT text is written."""
    lines, dot = [], ["digraph network {"]
    for item in walk(as_variables(root)):
        title = str(item) if isinstance(item, Variable) else f"{item.op_name} {item.name}"
        dot.append(f"  {item.uid} [label={json.dumps(title, ensure_ascii=False)}]")
        if isinstance(item, FunctionNode):
            dot += [
                f'  {(x._node or x).uid} -> {item.uid} [label="{x.shape}"]' for x in item.operands
            ]
            operands, outputs = (
                ", ".join(x.uid for x in side) for side in (item.operands, item.outputs)
            )
            lines.append(f"{title.strip()}({operands}) -> {outputs};")
    if filename:
        _draw("\n".join([*dot, "}", ""]).encode(), Path(filename))
    return "\n".join(lines[::-1])


def _draw(dot: bytes, path: Path) -> None:
    if path.suffix not in (".dot", ".png", ".svg", ".pdf"):
        raise bad_value(f"a plot is a .dot, .png, .svg or .pdf file, not '{path.name}'")
    if path.suffix != ".dot" and shutil.which("dot"):
        dot = subprocess.run(
            ["dot", f"-T{path.suffix[1:]}"], input=dot, capture_output=True, check=True
        ).stdout
    elif path.suffix != ".dot":
        path = path.with_suffix(".dot")
        notice(f"Graphviz is not installed, so the plot is written as {path}")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, dot, durable=False)
