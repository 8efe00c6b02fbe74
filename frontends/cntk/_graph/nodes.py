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
    """Its stream, once it has drawn random numbers."""
    inferred_at: int = 0
    """How many times placeholders had been replaced when its shapes were last sought."""
    notes: dict[str, Any] = field(default_factory=dict)
    """A script's `custom_attributes`."""
    chosen_seed: int | None = None
    """That stream's seed, if the script gave none."""

    def __post_init__(self) -> None:
        self.uid = new_uid(self.op)
        self._claim_placeholders()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"notes": {}} | state)
        if "inferred_at" not in state:  # An earlier release pickled it.
            self._claim_placeholders()

    def _claim_placeholders(self) -> None:
        for number, hole in enumerate(self.body.placeholders if self.body else ()):
            hole._stands_for = self, number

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


def source(variable: Variable, is_closed: Callable[[FunctionNode], bool] | None = None) -> Variable:
    """The leaf or the primitive's result that it is, past the borders of blocks not closed."""
    seen = set()
    while variable not in seen:
        seen.add(variable)
        if variable._stands_for:
            block, number = variable._stands_for
            variable = block.inputs[number]
        elif (node := variable._node) and node.body and not (is_closed and is_closed(node)):
            variable = node.body.outputs[node.outputs.index(variable)]
    return variable


Operands = Callable[[FunctionNode], Sequence[Variable]]


def own_inputs(node: FunctionNode) -> Sequence[Variable]:
    return node.inputs


def in_order(
    start: Sequence[Variable],
    known: Callable[[Variable], bool] = lambda _: False,
    operands: Operands = own_inputs,
) -> list[FunctionNode]:
    """The nodes that make the variables, stopping at known variables.

    Each comes after its operands, but for the one that closes a loop.
    """
    order, entered = [], set()
    pending = [(variable, False) for variable in list(start)[::-1]]
    while pending:
        variable, expanded = pending.pop()
        node = variable._node
        if node and expanded:
            order.append(node)
        elif node and node not in entered and not known(variable):
            entered.add(node)
            pending += [(variable, True), *((x, False) for x in operands(node)[::-1])]
    return order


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


def assignments(start: Sequence[Variable]) -> list[tuple[_Stored, Variable]]:
    """The target of each `assign` with its new value, in the order in which they take effect."""
    found = (node for node in nested_nodes(start) if node.op == "Assign")
    pairs = [(source(node.inputs[0]), node.outputs[0]) for node in found]
    return [(target, value) for target, value in pairs if isinstance(target, _Stored)]
