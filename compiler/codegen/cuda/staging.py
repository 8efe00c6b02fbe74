"""Gets a product's operands into memory, and its sums through the ops that follow it.

A tiled product reads each element many times, so the ops before it run once, in a launch of their
own. It then knows nothing of the region around it, and layers of one shape share its code.
"""

from collections.abc import Callable
from dataclasses import dataclass

from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.sweep import each_position, sweep
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import ZERO, Atom, Bounds, Guards, Index, Position
from gradloom.compiler.codegen.loops.instructions import Expr, Operand, Place, Result
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.codegen.regions.elements import Elements, offset_of, viewed
from gradloom.compiler.ir import DType, Graph, Kind, Value, dims
from gradloom.compiler.ops import Cast


@dataclass(frozen=True, eq=False)
class Coordinate(Atom):
    """Any position along an axis. An offset that is linear in these shows how a tensor lies."""

    extent: int

    @property
    def bounds(self) -> Bounds:
        return 0, dims.bounds(self.extent)[1] - 1

    @property
    def index(self) -> Index:
        return Index.of(self) if self.extent != 1 else ZERO


@dataclass(frozen=True)
class Stored:
    value: Value
    place: Place
    offset: Callable[[Position], Index]

    def read(self, k: LoopBuilder, at: Position, guards: Guards, fill: Expr | float = 0) -> Expr:
        memory = Memory.at(k, self.place, self.value.dtype, constant=True)
        return k.select(k.holds(guards), memory.load(self.offset(at), guards), fill)

    def linear(self) -> tuple[int, list[int]] | None:
        """Its start and its strides, if it has any. An axis of one element has a stride of 0."""
        atoms = [Coordinate(extent) for extent in self.value.shape]
        factors = self.offset(tuple(atom.index for atom in atoms)).coefficients()
        if set(factors) - {None, *atoms}:
            return None
        return factors[None], [factors.get(atom, 0) for atom in atoms]


@dataclass(frozen=True)
class Recomputed:
    """An image that is so cheap to compute that each reading does."""

    body: Graph
    value: Value

    def read(self, k: LoopBuilder, at: Position, guards: Guards, fill: Expr | float = 0) -> Expr:
        """In the padding it reads the nearest pixel. Guards would keep taps from sharing loads."""
        pixel = (
            k.max(k.min(x, Index.of(n) - 1), 0)
            for x, n in zip(at[2:], self.value.shape[2:], strict=True)
        )
        element = Elements(k, self.body).read(self.value, (*at[:2], *pixel))
        return k.select(k.holds(guards), element, fill)


def recomputed(draft: Draft, image: Value) -> Stored | Recomputed:
    if not image.made_by(Kind.ELEMENTWISE) or dims.bounds(image.type.size)[0] < 1:
        return staged(draft, image)
    return Recomputed(draft.body, image)


def as_operand(body: Graph, value: Value) -> Stored | None:
    """Where a value lies, if it is one of the kernel's operands or a view of one."""
    node = value.node
    if node is None:
        return Stored(value, Operand(body.params.index(value)), lambda at: offset_of(value, at))
    whole = as_operand(body, node.inputs[0]) if node.kind is Kind.VIEW else None
    return whole and Stored(value, whole.place, lambda at: whole.offset(viewed(node, at)))


def staged(draft: Draft, value: Value) -> Stored:
    """The reader converts it, so a 16-bit float that is only widened stays as it is."""
    if value.node and isinstance(value.op, Cast) and value.node.inputs[0].dtype.is_narrow_float:
        value = value.node.inputs[0] if value.dtype is DType.F32 else value
    if stored := as_operand(draft.body, value):
        return stored
    place = draft.workspace(value.dtype, value.type.size)
    for k, at in each_position(draft, "stage", value):
        element = Elements(k, draft.body).read(value, at)
        Memory.at(k, place, value.dtype).store(offset_of(value, at), element)
    return Stored(value, place, lambda at: offset_of(value, at))


@dataclass(frozen=True)
class Partials:
    """Slots, each of which holds a part of a product's sums in the layout of `value`."""

    value: Value
    place: Place
    slots: int

    def store(self, k: LoopBuilder, slot: Index, offset: Index, element: Expr) -> None:
        start = k.product(slot, k.argument(self.value.type.size))
        Memory.at(k, self.place, self.value.dtype).store(start + offset, element)

    def total(self, k: LoopBuilder, at: Position) -> Expr:
        memory = Memory.at(k, self.place, self.value.dtype, constant=True)
        offset = offset_of(self.value, at)
        if self.slots == 1:
            return memory.load(offset)
        size, total = k.argument(self.value.type.size), k.variable(memory.load(offset))
        for slot in k.range(1, k.argument(self.slots)):
            total.set(total.get() + memory.load(k.product(slot, size) + offset))
        return total.get()


def sums_for(draft: Draft, value: Value, slots: int = 1) -> Partials:
    """Where a product is to leave its result. `finish` takes it from there."""
    place = dict(draft.results).get(value) if slots == 1 else None
    if place is None or _may_share_a_buffer(draft.body, value):
        return Partials(value, draft.workspace(value.dtype, slots * value.type.size), slots)
    return Partials(value, place, slots)


def _may_share_a_buffer(body: Graph, value: Value) -> bool:
    """The plan lets a result overwrite an operand that only elementwise ops read."""
    assert value.node
    upstream, pending = set(), list(value.node.inputs)
    while pending:
        if (found := pending.pop()) not in upstream:
            upstream.add(found)
            pending += found.node.inputs if found.node else []
    return any(param.type == value.type and param not in upstream for param in body.params)


def finish(draft: Draft, *products: Partials) -> None:
    for sums in products:
        draft = draft.without(sums.value) if isinstance(sums.place, Result) else draft
    sweep(draft, lambda k, at: {x.value: x.total(k, at) for x in products}, "epilogue")


def finish_from(draft: Draft, sums: Stored) -> None:
    """For sums that a library has left in the workspace, in an order of its own."""
    sweep(draft, lambda k, at: {sums.value: sums.read(k, at, ())}, "epilogue")
