"""Building graphs. Ops emit into the innermost open builder, so that rules read as arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Self

from gradloom.compiler.errors import OpError
from gradloom.compiler.ir.graph import Graph, Location, Node, Placement, Value, located
from gradloom.compiler.ir.types import TensorType

if TYPE_CHECKING:
    from gradloom.compiler.ir.op import Op

_current: ContextVar[Builder] = ContextVar("builder")


def current_builder() -> Builder:
    try:
        return _current.get()
    except LookupError:
        raise RuntimeError("ops can only be applied inside `with Builder(graph):`") from None


def checked_types(
    op: Op, inputs: Sequence[Value], regions: Sequence[Graph], location: Location | None
) -> Sequence[TensorType]:
    """Apply an op's type rule, adding the place and the operand types to its complaint."""
    types = [value.type for value in inputs]
    try:
        return op.result_types(types, regions)
    except OpError as error:
        call = f"{op.name}({', '.join(map(str, types))})"
        raise type(error)(located(location, f"{call}: {error}")) from None


class Builder:
    """Appends type-checked nodes to a graph."""

    def __init__(
        self,
        graph: Graph,
        location: Location | None = None,
        placement: Placement = Placement.DEVICE,
    ) -> None:
        self.graph = graph
        self.location = location
        self.placement = placement
        self._tokens: list[Token[Builder]] = []

    def __enter__(self) -> Self:
        self._tokens.append(_current.set(self))
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._tokens.pop())

    def like(self, node: Node | None) -> Self:
        """Give the next nodes the location and the placement of one that they stand for."""
        self.location = node.location if node else None
        self.placement = node.placement if node else Placement.DEVICE
        return self

    def place(self) -> Placement:
        """The placement for the next node."""
        return self.placement

    def locate(self) -> Location | None:
        """The location for the next node."""
        return self.location

    def emit(self, op: Op, inputs: Sequence[Value], regions: Sequence[Graph] = ()) -> Node:
        location = self.locate()
        outputs = [Value(type) for type in checked_types(op, inputs, regions, location)]
        node = Node(op, inputs, outputs, regions, location, self.place())
        self.graph.nodes.append(node)
        return node


def inline(graph: Graph, arguments: Sequence[Value]) -> list[Value]:
    """Copy a graph's nodes into the graph being built, and return its exits there."""
    nodes = current_builder().graph.nodes
    mapping = dict(zip(graph.params, arguments, strict=True))
    nodes.extend(node.clone(mapping) for node in graph.nodes)
    return [mapping[value] for value in graph.exits]


def build_region(
    name: str, like: Sequence[Value], body: Callable[[list[Value]], Sequence[Value]]
) -> Graph:
    """A graph whose parameters resemble `like` and whose results are `body(parameters)`."""
    region = Graph(name, [Value(value.type, value.name) for value in like])
    outer = current_builder()
    with Builder(region, outer.locate(), outer.place()):
        region.results = list(body(list(region.params)))
    return region
