"""The graph that a CNTK script builds: nodes and their order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from gradloom.compiler.ir import Location
from gradloom.frontends.cntk.variables import Variable, _Stored, new_uid
from gradloom.frontends.common.script.location import script_location


@dataclass
class Body:
    """What a block computes, from placeholders that stand for the block's operands."""

    op_name: str
    outputs: list[Variable]
    placeholders: list[Variable]


@dataclass(eq=False)
class FunctionNode:
    """The operands are in CNTK's stored order, which decides the order of `parameters`."""

    op: str
    inputs: list[Variable]
    attributes: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    body: Body | None = None
    user: Any = None
    """The UserFunction that this is, if any."""
    outputs: list[Variable] = field(default_factory=list)
    location: Location | None = field(default_factory=script_location)
    random: Any = None
    """Dropout's stream."""

    def __post_init__(self) -> None:
        self.uid = new_uid(self.op)

    def adopt(self, outputs: Sequence[Variable]) -> None:
        self.outputs = list(outputs)
        for number, output in enumerate(outputs):
            output._node, output.uid = self, f"{self.uid}_Output_{number}"

    @property
    def op_name(self) -> str:
        return self.body.op_name if self.body else self.op

    @property
    def operands(self) -> list[Variable]:
        """With a block's own parameters and constants, which come first."""
        if self.body is None:
            return self.inputs
        own = [x for x in leaves(self.body.outputs) if isinstance(x, _Stored)]
        return own + self.ranges + self.inputs

    @property
    def written_operands(self) -> list[Variable]:
        """As a script gives them, which decides the order of `arguments` and `inputs`."""
        return self.inputs[::-1] if self.op in ("Times", "TransposeTimes") else self.operands

    @property
    def ranges(self) -> list[Variable]:
        """The constants that hold the ranges of a quantized block."""
        return [end for ends in self.attributes.get("ranges", {}).values() for end in ends]


def walk(
    start: Sequence[Variable], *, as_written: bool = False
) -> Iterator[FunctionNode | Variable]:
    """Nodes and leaves, depth first, each node before its operands."""
    pending, seen = list(start)[::-1], set[Any]()
    while pending:
        variable = pending.pop()
        item = variable._node or variable
        if item not in seen:
            seen.add(item)
            yield item
            if isinstance(item, FunctionNode):
                pending += (item.written_operands if as_written else item.operands)[::-1]


def leaves(start: Sequence[Variable], *, as_written: bool = False) -> list[Variable]:
    return [item for item in walk(start, as_written=as_written) if isinstance(item, Variable)]


def in_order(
    start: Sequence[Variable], known: Callable[[Variable], bool] = lambda _: False
) -> list[FunctionNode]:
    """The nodes that make the variables, each after its operands, stopping at known variables."""
    order: dict[FunctionNode, None] = {}
    pending = [(variable, False) for variable in list(start)[::-1]]
    while pending:
        variable, expanded = pending.pop()
        node = variable._node
        if node is None or node in order or known(variable):
            continue
        if expanded:
            order[node] = None
        else:
            pending += [(variable, True), *((x, False) for x in node.inputs[::-1])]
    return list(order)


def nested_nodes(start: Sequence[Variable]) -> Iterator[FunctionNode]:
    """In order, with those inside blocks."""
    for node in in_order(start):
        yield node
        yield from nested_nodes(node.body.outputs) if node.body else ()


def members(start: list[Variable], depth: int) -> Iterator[FunctionNode | Variable]:
    """`depth` is how many levels of blocks to enter, or -1 for all."""
    for item in walk(start):
        yield item
        if isinstance(item, FunctionNode) and item.body and depth:
            holes = item.body.placeholders
            yield from (x for x in members(item.body.outputs, depth - 1) if x not in holes)
