"""A loop over the first axis of some tensors."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gradloom.compiler.ir import (
    Array,
    Binding,
    Builder,
    Graph,
    Host,
    Kind,
    Location,
    Node,
    Placement,
    TensorType,
    Value,
    register_op,
)
from gradloom.compiler.ir.builder import current_builder
from gradloom.compiler.ir.types import row_major
from gradloom.compiler.ops.regions import RegionOp, require_types
from gradloom.compiler.ops.shape import Reshape
from gradloom.compiler.ops.type_rules import require

_Item = TypeVar("_Item")
_Pairs = list[tuple[Value, Value]]


class Operands(NamedTuple, Generic[_Item]):
    """A scan's operands, or its body's parameters, by their roles."""

    carried: list[_Item]
    invariant: list[_Item]
    sequences: list[_Item]


def slice_type(sequence: TensorType) -> TensorType:
    return sequence.with_shape(sequence.shape[1:])


@register_op("scan")
class Scan(RegionOp):
    """Runs its region `length` times, on the first `carried` operands as the last turn left them.

    Of the last `sequences` operands each turn gets one slice along the first axis, and the others
    it gets whole. The region gives the new carried values, and then slices, which are stacked. In
    `reverse` the last slices come first, and the stacks keep the sequences' order.

    The autodiff pass makes its gradient, since that adds results to the forward loop.
    """

    length: int
    carried: int
    sequences: int
    reverse: bool = False
    op_kind = Kind.CONTROL

    def split(self, items: Sequence[_Item]) -> Operands[_Item]:
        first = len(items) - self.sequences
        return Operands(
            list(items[: self.carried]), list(items[self.carried : first]), list(items[first:])
        )

    def infer(self, inputs: Sequence[TensorType], body: Graph) -> list[TensorType]:
        counts = self.carried, self.sequences
        require(min(counts) >= 0 and sum(counts) <= len(inputs), "has too few operands")
        require(self.length >= 0, "the length is negative")
        carried, invariant, sequences = self.split(inputs)
        for type in sequences:
            require(type.shape[:1] == (self.length,), f"{type} has not {self.length} slices")
        taken = [*carried, *invariant, *map(slice_type, sequences)]
        require_types(body.params, taken, "the body takes")
        require_types(body.results[: self.carried], carried, "the body carries")
        return [*carried, *(self.stack_type(x.type) for x in body.results[self.carried :])]

    def stack_type(self, slice: TensorType) -> TensorType:
        return slice.with_shape((self.length, *slice.shape))

    def bindings(self, node: Node) -> Sequence[Binding]:
        """Sequences and stacks are left out: inside, they are other values of other types."""
        whole = node.inputs[: len(node.inputs) - self.sequences]
        return [Binding(node.regions[0], whole, node.outputs[: self.carried], repeats=True)]

    def rows(self, node: Node) -> tuple[_Pairs, _Pairs]:
        """Each slice that the body takes with its sequence, and each it gives with its stack."""
        body = node.regions[0]
        taken = self.split(list(zip(body.params, node.inputs, strict=True))).sequences
        return taken, list(zip(body.results, node.outputs, strict=True))[self.carried :]

    def stack_of(self, node: Node, value: Value) -> Value:
        """The result that stacks a value of the body. The node gains one if it has none."""
        results = node.regions[0].results
        if value not in results[self.carried :]:
            results.append(value)
            node.outputs.append(Value(self.stack_type(value.type), value.name, node))
        return node.outputs[results.index(value, self.carried)]

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> Sequence[Array]:
        body, (carried, invariant, sequences) = node.regions[0], self.split(inputs)
        if not self.length:
            slices = body.results[self.carried :]
            return [*carried, *(np.empty((0, *x.shape), x.dtype.numpy) for x in slices)]
        order, rows = slice(None, None, -1 if self.reverse else 1), []
        for turn in range(self.length)[order]:
            made = host.run(body, [*carried, *invariant, *(x[turn, ...] for x in sequences)])
            carried = made[: self.carried]
            rows.append(made[self.carried :])
        # The stacks take their slices' type, which is wider under finite differences.
        return [*carried, *map(np.stack, zip(*rows[order], strict=True))]


def is_scanned_reshape(
    node: Node, users: Mapping[Value, Sequence[Node]], exits: Container[Value]
) -> bool:
    """Whether scans can take its operand's memory for their sequence, so that it need not run."""
    inner = node.regions[0].nodes if node.kind is Kind.KERNEL else [node]
    if len(inner) != 1 or not isinstance(inner[0].op, Reshape) or node.output in exits:
        return False
    is_plain = all(x.layout == row_major(x.rank) for x in (node.inputs[0], node.output))
    return is_plain and all(
        isinstance(x.op, Scan) and node.output not in x.inputs[: len(x.inputs) - x.op.sequences]
        for x in users[node.output]
    )


Step = Callable[[list[Value], list[Value]], tuple[Sequence[Value], Sequence[Value]]]
"""From the carried values and a slice of each sequence, to new carried values and slices."""


class _BodyBuilder(Builder):
    """Its nodes lie where the outer builder says that it is."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._outer = current_builder()

    def locate(self) -> Location | None:
        return self.location or self._outer.locate()

    def place(self) -> Placement:
        return self._outer.place()


def scan(
    step: Step,
    starts: Sequence[Value],
    sequences: Sequence[Value],
    *,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[list[Value], list[Value]]:
    """The last carried values, and the stacks. `step` may use values from outside the loop."""
    carried = [Value(x.type, x.name) for x in starts]
    slices = [Value(slice_type(x.type), x.name) for x in sequences]

    def turn() -> list[Value]:
        new, made = step(list(carried), list(slices))
        require(len(new) == len(starts), f"a step carries {len(new)} values, not {len(starts)}")
        return [*new, *made]

    body, captured = closed_region(turn, [*carried, *slices])
    body.params = [*carried, *captured.values(), *slices]
    length = sequences[0].shape[0] if length is None else length
    op = Scan(length, len(carried), len(slices), reverse)
    results = op.emit(*starts, *captured, *sequences, regions=[body])
    return results[: op.carried], results[op.carried :]


def closed_region(
    build: Callable[[], Sequence[Value]], params: Sequence[Value]
) -> tuple[Graph, dict[Value, Value]]:
    """With a stand-in for each value from outside, which the caller is to make a parameter."""
    body = Graph("body", list(params))
    with _BodyBuilder(body):
        body.results = list(build())
    return body, _capture(body)


def _capture(body: Graph) -> dict[Value, Value]:
    """Replace each value from outside with a new one, which is to be a parameter."""
    own = {*body.params, *(value for node in body.nodes for value in node.outputs)}
    used = [*(value for node in body.nodes for value in node.inputs), *body.results]
    captured = {x: Value(x.type, x.name) for x in dict.fromkeys(used) if x not in own}
    for node in body.nodes:
        node.inputs = [captured.get(value, value) for value in node.inputs]
    body.redirect_exits(captured)
    return captured
