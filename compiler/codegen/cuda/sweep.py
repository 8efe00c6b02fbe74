"""The kernel for elementwise ops, pools, gathers and reductions, and every other kernel's end."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.block_reduce import Reduction, Total
from gradloom.compiler.codegen.cuda.cover import Cover, most_lanes
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.grid import GridBuilder
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Index, Position
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.regions.base_draft import Given
from gradloom.compiler.codegen.regions.elements import Elements, offset_of
from gradloom.compiler.ir import Value

SQUARE = {2: 2, 3: 2}
"""A patch of an image."""
LANES_IN_A_PATCH = 4
"""More would not fit in registers."""


def each_position(draft: Draft, name: str, value: Value) -> Iterator[tuple[GridBuilder, Position]]:
    """Add a launch that visits a value in the order of its memory."""
    cover = Cover(value)
    lanes = cover.lanes(most_lanes(draft.body, value), across_axes=True)
    for k, number in draft.each(name, value.type.size, lanes):
        yield k, cover.positions((number, cover.axes))[0]


def sweep(
    draft: Draft,
    given: Given | None = None,
    name: str = "elementwise",
    patch: Mapping[int, int] | None = None,
) -> None:
    """Store and reduce the region's results."""
    if not draft.results:
        return
    patch, most = patch or _patch_for_unpooling(draft), most_lanes(draft.body, draft.domain)
    most = min(most, LANES_IN_A_PATCH) if patch else most
    if any(isinstance(value.op, ops.Reduce) for value, _ in draft.results):
        reduced = draft.reduced_axes
        cover = Cover(draft.domain, {a: n for a, n in patch.items() if a in reduced})
        _sweep_and_reduce(draft, given, cover, cover.lanes(most))
        return
    cover = Cover(draft.domain, patch)
    lanes = cover.lanes(most, across_axes=not patch)
    for k, number in draft.each(name, cover.count(cover.axes), lanes):
        _visit(draft, k, cover.positions((number, cover.axes)), given)


def _patch_for_unpooling(draft: Draft) -> Mapping[int, int]:
    halved = (x for x in draft.body.nodes if isinstance(x.op, ops.Unpool) and x.op.stride == (2, 2))
    return SQUARE if any(x.output.shape == draft.domain.shape for x in halved) else {}


def _visit(
    draft: Draft, k: GridBuilder, positions: Sequence[Position], given: Given | None
) -> list[list[Expr]]:
    """Store the results at some positions, and return each reduction's operands there.

    All is computed before anything is stored, since a result may share an operand's buffer.
    """
    terms: dict[int, list[Expr]] = {}
    stores = []
    for at in positions:
        elements = Elements(k, draft.body, given(k, at) if given else None)
        for value, place in draft.results:
            if value.node and isinstance(value.op, ops.Reduce):
                terms.setdefault(place.number, []).append(elements.read(value.node.inputs[0], at))
                continue
            memory = Memory.at(k, place, value.dtype)
            for part, target in draft.stores(value, at):
                stores.append((memory, offset_of(value, target), elements.read(part, at)))
    for memory, offset, element in stores:
        memory.store(offset, element)
    return list(terms.values())


def _sweep_and_reduce(draft: Draft, given: Given | None, cover: Cover, lanes: int) -> None:
    axes, reduced = cover.axes, draft.reduced_axes
    rows, columns = [a for a in axes if a in reduced], [a for a in axes if a not in reduced]

    def offset(result: Value, column: Index) -> Index:
        at = cover.positions((column, columns))[0]
        return offset_of(result, tuple(x for a, x in enumerate(at) if a not in reduced))

    totals = [
        Total(value.op, value.dtype, place, partial(offset, value))
        for value, place in draft.results
        if isinstance(value.op, ops.Reduce)
    ]

    def terms(k: GridBuilder, row: Index, column: Index) -> list[Expr]:
        found = _visit(draft, k, cover.positions((row, rows), (column, columns)), given)
        return [reduce(total.combine, x) for total, x in zip(totals, found, strict=True)]

    adjacent = not axes or axes[-1] in columns
    reduction = Reduction(cover.count(rows), cover.count(columns), lanes, along_rows=not adjacent)
    reduction.generate(draft, "reduce", totals, terms)
