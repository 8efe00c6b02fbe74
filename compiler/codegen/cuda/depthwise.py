"""Convolutions whose groups are too small to fill a tile. Lanes and threads take channels."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.block_reduce import Reduction, Total
from gradloom.compiler.codegen.cuda.cover import Cover
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.grid import SMALL_BLOCK
from gradloom.compiler.codegen.cuda.staging import finish, sums_for
from gradloom.compiler.codegen.cuda.sweep import LANES_IN_A_PATCH, SQUARE, sweep
from gradloom.compiler.codegen.cuda.windows import Windows, multiply_add
from gradloom.compiler.codegen.loops.index import Index, Position, unflatten
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.codegen.regions.correlation import Correlation
from gradloom.compiler.codegen.regions.elements import offset_of
from gradloom.compiler.ir import Value
from gradloom.compiler.ir.dims import content, is_symbolic

_LARGEST_GROUP = 16
"""Channels times columns."""
_MOST_UNROLLED = 9
"""Terms of a window."""


def is_depthwise(problem: Correlation) -> bool:
    if problem.batched or problem.groups == 1:
        return False
    return problem.channels == 1 or problem.channels * problem.columns <= _LARGEST_GROUP


def _unrolled(problem: Correlation) -> list[Position]:
    """Each term of a window, if they are few."""
    extents = problem.y.taps, problem.x.taps, problem.channels
    if any(map(is_symbolic, extents)) or problem.taps * problem.channels > _MOST_UNROLLED:
        return []
    return [tuple(map(Index.of, term)) for term in product(*map(range, extents))]


def _patch(problem: Correlation) -> Mapping[int, int]:
    return SQUARE if _unrolled(problem) else {}


def _terms(k: LoopBuilder, problem: Correlation) -> Iterator[Position]:
    if terms := _unrolled(problem):
        yield from terms
        return
    for tap_y in k.range(0, problem.y.taps):
        for tap_x in k.range(0, problem.x.taps):
            for channel in k.range(0, problem.channels):
                yield tap_y, tap_x, channel


def _windows(draft: Draft, problem: Correlation) -> Windows:
    """In a patch, an element is read only a few times."""
    return (Windows.recomputed if _unrolled(problem) else Windows.staged)(draft, problem)


def depthwise_result(draft: Draft, twins: Sequence[Correlation]) -> None:
    """A thread sums the windows of a patch, and goes on to the ops that follow.

    Twins differ only in their operands. What they have in common is read once.
    """
    problem, every = twins[0], [_windows(draft, x) for x in twins]

    def summed(k: LoopBuilder, windows: Windows, at: Position) -> Expr:
        group, column = unflatten(at[1], (problem.groups, problem.columns))
        total, pixel = k.variable(k.constant(0, problem.dtype), k.width), (at[0], at[2], at[3])
        for term in _terms(k, problem):
            if windows.may_use(pixel, term):
                source = windows.source_at(k, group, pixel, term)
                weight = windows.other_at(k, group, term, column)
                total.set(multiply_add(source, weight, total.get()))
        return total.get()

    def given(k: LoopBuilder, at: Position) -> dict[Value, Expr]:
        return {x.problem.result.value: summed(k, x, at) for x in every}

    sweep(draft, given, "depthwise", _patch(problem), LANES_IN_A_PATCH // len(twins))


def depthwise_weights(draft: Draft, twins: Sequence[Correlation]) -> None:
    """Each weight is a reduction over the pixels. One thread takes all of a small window's."""
    problem, every = twins[0], [_windows(draft, x) for x in twins]
    sums, own = [sums_for(draft, x.weights.value) for x in twins], _unrolled(problem) or [()]
    shared = () if own[0] else (problem.y.taps, problem.x.taps, problem.channels)
    extents = *shared, problem.groups, problem.columns
    cover = Cover(problem.result.value, _patch(problem))
    pixels = 0, 2, 3

    def terms(k: LoopBuilder, number: Index, weight: Index) -> list[Expr]:
        *rest, group, column = unflatten(weight, extents)
        patch = [(at[0], at[2], at[3]) for at in cover.positions((number, pixels))]

        def over_patch(windows: Windows, term: Position) -> Expr:
            sources = [windows.source_at(k, group, pixel, term) for pixel in patch]
            gradients = [windows.other_at(k, group, pixel, column) for pixel in patch]
            total = sources[0] * gradients[0]
            for factors in zip(sources[1:], gradients[1:], strict=True):
                total = multiply_add(*factors, total)
            return total

        return [over_patch(windows, (*term, *rest)) for windows, term in product(every, own)]

    def offset(weights: Value, term: Position, weight: Index) -> Index:
        *rest, group, column = unflatten(weight, extents)
        tap_y, tap_x, channel = *term, *rest
        return offset_of(weights, problem.weights.at(group, tap_y, tap_x, channel, column))

    totals = [
        Total(ops.ReduceSum(()), problem.dtype, x.place, partial(offset, x.value, term))
        for x, term in product(sums, own)
    ]
    lanes = math.gcd(content(problem.groups * problem.columns), LANES_IN_A_PATCH // len(twins))
    reduction = Reduction.of(cover.count(pixels), math.prod(extents), lanes, SMALL_BLOCK)
    reduction.generate(draft, "depthwise_weights", totals, terms)
    finish(draft, *sums)
