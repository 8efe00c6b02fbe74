"""The text form of a graph. `parser` reads it back."""

import base64
import dataclasses
import json
import re
from collections.abc import Iterator
from itertools import chain, count

import numpy as np

from gradloom.compiler.ir.dims import Sizes, same
from gradloom.compiler.ir.graph import Graph, Location, Node, Value
from gradloom.compiler.ir.op import Op
from gradloom.compiler.ir.types import Array, DType, row_major

FORMAT_VERSION = 3
"""Version 2 added symbols. A graph is written in the oldest that can hold it, for older readers."""
TYPES_OF_VERSION_3 = frozenset({DType.BF16, DType.C64, DType.C128})
NOWHERE = Location("<graph>", 0)
"""The text gives a placement beside a location, so a node that has none shows this one."""
_LONGEST_LISTED_ARRAY = 64


def print_graph(graph: Graph) -> str:
    first, *rest = _GraphPrinter(details=True).lines(graph)
    return "\n".join([f"gradloom-ir {_version(graph)}", f"graph {first}", *rest, ""])


def _version(graph: Graph) -> int:
    values = chain(graph.params, *(node.outputs for node in graph.walk()))
    if any(value.dtype in TYPES_OF_VERSION_3 for value in values):
        return 3
    return 2 if graph.sizes else 1


def structure(graph: Graph) -> str:
    """Text without names, locations or sizes: equal for graphs that compute in the same way."""
    return "\n".join(_GraphPrinter(details=False).lines(graph))


def param_names(graph: Graph) -> dict[Value, str]:
    """What the text calls each parameter, without the `%`."""
    printer = _GraphPrinter(details=True)
    return {param: printer._define(param)[1:] for param in graph.params}


class _GraphPrinter:
    def __init__(self, *, details: bool) -> None:
        self._details = details
        self._names: dict[Value, str] = {}
        self._taken: dict[str, int] = {}
        self._numbers = count()

    def lines(self, graph: Graph) -> Iterator[str]:
        params = ", ".join(
            f"{'state ' * (param in graph.state)}{self._define(param)}: {print_type(param)}"
            for param in graph.params
        )
        name = _identifier(graph.name) if self._details and graph.name else "graph"
        if self._details and graph.sizes:
            yield f"@{name}({params})"
            yield from _symbol_clauses(graph)
            yield "{"
        else:
            yield f"@{name}({params}) {{"
        for node in graph.nodes:
            yield from (f"  {line}" for line in self._node(node))
        exits = [self._names[value] for value in graph.results]
        exits += [f"{self._names[new]} -> {self._names[old]}" for old, new in graph.updates.items()]
        yield f"  return {', '.join(exits)}".rstrip()
        yield "}"

    def _node(self, node: Node) -> Iterator[str]:
        line = f"{node.op.name}({', '.join(self._names[value] for value in node.inputs)})"
        line += print_attributes(node.op)
        if node.outputs:
            line = f"{', '.join(map(self._define, node.outputs))} = {line}"
            line += f" : {', '.join(map(print_type, node.outputs))}"
        if self._details and (node.location or node.on_host):
            line += _location(node.location or NOWHERE, node.on_host)
        yield line
        for region in node.regions:
            first, *rest = _GraphPrinter(details=self._details).lines(region)
            yield f"with {first}"
            yield from rest

    def _define(self, value: Value) -> str:
        name = _identifier(value.name) if value.name and self._details else ""
        if not name or name.isdigit():
            name = str(next(self._numbers))
        stem = name
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] = 0
        self._names[value] = f"%{name}"
        return f"%{name}"


def _symbol_clauses(graph: Graph) -> Iterator[str]:
    yield f"  sizes({print_sizes(graph.sizes)})"
    if graph.guards:
        yield f"  guards({', '.join(map(str, graph.guards))})"


def print_sizes(sizes: Sizes) -> str:
    return ", ".join(f"{name} = {size}" for name, size in sizes.items())


def _identifier(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]", "_", name)


def print_type(value: Value) -> str:
    if value.layout == row_major(value.rank):
        return str(value.type)
    return f"{value.type}{{{','.join(map(str, value.layout))}}}"


def _location(location: Location, on_host: bool) -> str:
    scope = f", {json.dumps(location.scope)}" if location.scope else ""
    host = ", host" if on_host else ""
    return f" loc({json.dumps(location.file)}:{location.line}{scope}{host})"


def print_attributes(op: Op) -> str:
    shown = [
        f"{field.name} = {_attribute(float(value) if field.type in (float, 'float') else value)}"
        for field in dataclasses.fields(op)
        for value in [getattr(op, field.name)]
        if field.default is dataclasses.MISSING or not same(value, field.default)
    ]
    return f" {{{', '.join(shown)}}}" if shown else ""


def _attribute(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, str):
        return json.dumps(value)
    if isinstance(value, tuple):
        return f"[{', '.join(map(_attribute, value))}]"
    if isinstance(value, np.ndarray):
        return _array(value)
    return str(value)


def _array(array: Array) -> str:
    if array.size > _LONGEST_LISTED_ARRAY or array.dtype.kind == "c":
        little_endian = array.astype(array.dtype.newbyteorder("<"))
        return f'"{base64.b64encode(little_endian.tobytes()).decode()}"'
    if DType.of(array.dtype) is DType.BF16:
        array = array.astype(np.float32)  # Whose digits always read back as the same number.
    return _attribute(array[()] if array.ndim == 0 else tuple(array.ravel()))
