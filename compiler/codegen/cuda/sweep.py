"""The kernel for elementwise ops, pools, gathers and reductions, and every other kernel's end."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.block_reduce import Reduction, Total
from gradloom.compiler.codegen.cuda.cover import Cover, most_lanes
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.grid import BLOCK, SMALL_BLOCK, GridBuilder
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Index, Position
from gradloom.compiler.codegen.loops.instructions import Expr, Result
from gradloom.compiler.codegen.regions.arithmetic import compute_named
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
    lanes_in_a_patch: int = LANES_IN_A_PATCH,
) -> None:
    """Store and reduce the region's results."""
    if not draft.results:
        return
    patch, most = patch or _patch_for_unpooling(draft), most_lanes(draft.body, draft.domain)
    most = min(most, lanes_in_a_patch) if patch else most
    if any(isinstance(value.op, ops.Reduce) for value, _ in draft.results):
        reduced = draft.reduced_axes
        cover = Cover(draft.domain, {a: n for a, n in patch.items() if a in reduced})
        _sweep_and_reduce(draft, given, cover, cover.lanes(most))
        return
    cover = Cover(draft.domain, patch)
    lanes = cover.lanes(most, across_axes=not patch)
    for k, number in draft.each(name, cover.count(cover.axes), lanes):
        visit(draft, k, cover.positions((number, cover.axes)), given)


def _patch_for_unpooling(draft: Draft) -> Mapping[int, int]:
    halved = (x for x in draft.body.nodes if isinstance(x.op, ops.Unpool) and x.op.stride == (2, 2))
    return SQUARE if any(x.output.shape == draft.domain.shape for x in halved) else {}


def visit(
    draft: Draft, k: GridBuilder, positions: Iterable[Position], given: Given | None
) -> list[Expr]:
    """Store the results at some positions, and give each reduction of its operands there.

    All is computed before anything is stored, since a result may share an operand's buffer.
    """
    terms: dict[Result, Expr] = {}
    stores = []
    for at in positions:
        elements = Elements(k, draft.body, given(k, at) if given else None)
        for value, place in draft.results:
            if value.node and isinstance(value.op, ops.Reduce):
                term, so_far = elements.read(value.node.inputs[0], at), terms.get(place)
                terms[place] = compute_named(value.op.combiner, so_far, term) if so_far else term
                continue
            memory = Memory.at(k, place, value.dtype)
            for part, target in draft.stores(value, at):
                stores.append((memory, offset_of(value, target), elements.read(part, at)))
    for memory, offset, element in stores:
        memory.store(offset, element)
    return list(terms.values())


def totals_of(draft: Draft, position: Callable[[Index], Position]) -> list[Total]:
    """The region's reductions. `position` gives one of a column's places in the domain."""

    def offset(result: Value, column: Index) -> Index:
        kept = (x for axis, x in enumerate(position(column)) if axis not in draft.reduced_axes)
        return offset_of(result, tuple(kept))

    return [
        Total(value.op, value.dtype, place, partial(offset, value))
        for value, place in draft.results
        if isinstance(value.op, ops.Reduce)
    ]


def _sweep_and_reduce(draft: Draft, given: Given | None, cover: Cover, lanes: int) -> None:
    axes, reduced = cover.axes, draft.reduced_axes
    rows, columns = [a for a in axes if a in reduced], [a for a in axes if a not in reduced]
    totals = totals_of(draft, lambda column: cover.positions((column, columns))[0])

    def terms(k: GridBuilder, row: Index, column: Index) -> list[Expr]:
        return visit(draft, k, cover.positions((row, rows), (column, columns)), given)

    counts, along_rows = (cover.count(rows), cover.count(columns)), bool(axes) and axes[-1] in rows
    if draft.is_part:
        reduction = Reduction.by_warps(*counts, lanes if along_rows else 1)
    else:
        block = SMALL_BLOCK if cover.has_patches else BLOCK
        reduction = Reduction.of(*counts, lanes, block, along_rows=along_rows)
    reduction.generate(draft, "reduce", totals, terms)
