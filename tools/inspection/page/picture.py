"""One graph as the page draws it: plain records of its nodes, and its text."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Kind, Location, Node, Value, print_graph
from gradloom.compiler.ir.op_table import Key
from gradloom.compiler.ir.printer import param_names, print_attributes, print_type
from gradloom.compiler.ops import cost
from gradloom.compiler.plan.steps import headline
from gradloom.tools.inspection.page.flow import Flow, is_sunk_loop
from gradloom.tools.inspection.page.paths import SUNK_LOOP, GroupPath, group_paths
from gradloom.tools.inspection.page.phases import FORWARD, phases
from gradloom.tools.inspection.summary import at_example

Record = dict[str, Any]

_KINDS: dict[str, tuple[Key, ...]] = {
    "product": (Kind.PRODUCT,),
    "quantizer": (ops.Quantizer, ops.FakeQuant),
    "collective": (ops.Collective, ops.AllReduceWait),
    "reduction": (Kind.WINDOW, Kind.REDUCTION, ops.Unpool),
    "input": (ops.Dequeue,),
    "control": (Kind.CONTROL, ops.Grad, ops.QueueHas, ops.Check),
}
_NODE_LINE = re.compile(r" +(?!sizes\(|guards\()(%|\w+\()")
_LOCATION = re.compile(r' loc\("(?:[^"\\]++|\\.)*+":\d+(?:, "(?:[^"\\]++|\\.)*+")?\)$', re.M)
_BASE64 = re.compile(r'(value = "[^"]{24})[^"]+')


@dataclass
class Picture:
    """A node's `path` and `location` are positions in the lists here."""

    text: list[str]
    nodes: list[Record] = field(default_factory=list)
    paths: list[GroupPath] = field(default_factory=list)
    locations: list[Location] = field(default_factory=list)
    likeness: list[str] = field(default_factory=list)
    """For each node, what it must share with one of another stage to count as unchanged."""


class Painter:
    def __init__(self, graph: Graph) -> None:
        self._flow = flow = Flow(graph)
        self._phases = phases(graph)
        self._counted = dict(zip(graph.walk(), cost.turns(at_example(graph)), strict=True))
        """For each node, one with numbers for extents, and how often it runs in a step."""
        self._names = {x: x.name or f"%{name}" for x, name in param_names(graph).items()}
        self._writes: dict[Node, list[str]] = defaultdict(list)
        for state, new in graph.updates.items():
            for maker in flow.makers_of([new]):
                self._writes[maker].append(self._names[state])
        self._paths: dict[GroupPath, int] = {}
        self._locations: dict[Location, int] = {}
        self._inputs = {value: number for number, value in enumerate(graph.inputs)}
        self.numbers = {node: n for n, node in enumerate(flow.reads, len(self._inputs))}
        """Each node's place in the picture. The graph's inputs come first."""

    def picture(self) -> Picture:
        graph = self._flow.graph
        text = _BASE64.sub(r"\1…", _LOCATION.sub("", print_graph(graph))).splitlines()
        picture, spans = Picture(text), _spans(graph, text)
        for value in self._inputs:
            picture.nodes.append(self._input(value))
            picture.likeness.append(print_type(value))
        for node, path in group_paths(self._flow, self._phases, self._writes).items():
            picture.nodes.append(self._node(node, path) | spans[node])
            picture.likeness.append(_likeness(node))
        picture.paths, picture.locations = list(self._paths), list(self._locations)
        return picture

    def _input(self, value: Value) -> Record:
        is_count = any(map(is_sunk_loop, self._flow.graph.nodes))
        groups = (FORWARD,) * bool(self._phases) + (SUNK_LOOP,) * is_count
        path = self._paths.setdefault(groups, len(self._paths))
        record: Record = {"op": "input", "kind": "input", "title": value.name or "input"}
        record |= {"type": str(value.type), "path": path, "line": 1, "end": 1}
        return record | {"phase": FORWARD} if self._phases else record

    def _node(self, node: Node, path: GroupPath) -> Record:
        reads, place = self._flow.reads[node], node.location
        inputs = [self._inputs[x] for x in dict.fromkeys(reads) if x in self._inputs]
        state = [self._names[x] for x in dict.fromkeys(reads) if x in self._flow.graph.state]
        is_kernel = node.kind is Kind.KERNEL
        counted, turns = self._counted[node]
        does_work = is_kernel or not node.regions
        op, title = _kernel_name(node) if is_kernel else (node.op.name, node.op.name)
        record = {
            "op": op,
            "title": title,
            "kind": _kind(node),
            "type": _result(node, counted),
            "phase": self._phases.get(node),
            "path": self._paths.setdefault(path, len(self._paths)),
            "location": place and self._locations.setdefault(place, len(self._locations)),
            "inputs": inputs + [self.numbers[x] for x in self._flow.makers[node]],
            "reads": state,
            "writes": self._writes.get(node),
            "turns": turns if turns > 1 else None,
            "flops": turns * cost.flops(counted) if does_work else None,
            "traffic": turns * cost.traffic(counted) if does_work else None,
        }
        return {key: x for key, x in record.items() if x is not None and x != []}


def _spans(graph: Graph, text: list[str]) -> dict[Node, Record]:
    """Each node's lines. Its regions start and end at its own indentation."""
    starts = [number for number, line in enumerate(text) if _NODE_LINE.match(line)]
    spans = {}
    for node, start in zip(graph.walk(), starts, strict=True):
        closing, end = text[start].removesuffix(text[start].lstrip()) + "}", start + 1
        for _ in node.regions:
            end = text.index(closing, end) + 1
        spans[node] = {"line": start, "end": end}
    return spans


def _members(node: Node) -> list[Node]:
    return node.regions[0].nodes if node.kind is Kind.KERNEL else [node]


def _kind(node: Node) -> str | None:
    found = {key for inner in _members(node) for key in (inner.kind, *type(inner.op).__mro__)}
    return next((kind for kind, keys in _KINDS.items() if found.intersection(keys)), None)


def _kernel_name(node: Node) -> tuple[str, str]:
    """Its main op, and that with the number of others."""
    if not _members(node):
        return node.op.name, node.op.name
    op, *rest = headline(node).split()
    return op, " ".join([op, *(word for word in rest if word.startswith("+"))])


def _result(node: Node, counted: Node) -> str:
    """The type of the largest result, which says most about the node."""
    if not node.outputs:
        return ""
    sizes = [value.type.nbytes for value in counted.outputs]
    largest = node.outputs[sizes.index(max(sizes))].type
    return str(largest) + (f" and {len(node.outputs) - 1} more" if node.outputs[1:] else "")


def _likeness(node: Node) -> str:
    """Not its operands' names: one new node renumbers all that follow, and changes none."""
    operands = [str(value.type) for value in node.inputs]
    results = list(map(print_type, node.outputs))
    members = [inner.op.name for inner in _members(node)]
    return f"{members}{operands}{print_attributes(node.op)}{results}{node.location}"
