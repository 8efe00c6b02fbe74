"""Convolutions whose groups are too small to fill a tile. Neighbouring threads take channels."""

from gradloom.compiler.codegen.cuda.block_reduce import Partials, Reduction
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.staging import finish, sums_for
from gradloom.compiler.codegen.cuda.sweep import sweep
from gradloom.compiler.codegen.cuda.windows import Windows, multiply_add
from gradloom.compiler.codegen.loops.index import Index, Position, unflatten
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.codegen.regions.correlation import Correlation
from gradloom.compiler.codegen.regions.elements import offset_of
from gradloom.compiler.ir import Value

_LARGEST_GROUP = 16
"""Channels times columns."""


def is_depthwise(problem: Correlation) -> bool:
    if problem.batched or problem.groups == 1:
        return False
    return problem.channels == 1 or problem.channels * problem.columns <= _LARGEST_GROUP


def depthwise_result(draft: Draft, problem: Correlation) -> None:
    """A thread sums one window, and goes on to the ops that follow."""
    windows = Windows.staged(draft, problem)

    def given(k: LoopBuilder, at: Position) -> dict[Value, Expr]:
        group, column = unflatten(at[1], (problem.groups, problem.columns))
        total = k.variable(k.constant(0, problem.dtype))
        for tap_y in k.range(0, problem.y.taps):
            for tap_x in k.range(0, problem.x.taps):
                for channel in k.range(0, problem.channels):
                    term = tap_y, tap_x, channel
                    source = windows.source_at(k, group, (at[0], at[2], at[3]), term)
                    weight = windows.other_at(k, group, term, column)
                    total.set(multiply_add(source, weight, total.get()))
        return {problem.result.value: total.get()}

    sweep(draft, given, "depthwise")


def depthwise_weights(draft: Draft, problem: Correlation) -> None:
    """Each weight is a reduction over the pixels."""
    windows, weights = Windows.staged(draft, problem), problem.weights
    extents = problem.y.taps, problem.x.taps, problem.channels, problem.groups, problem.columns
    reduction = Reduction(problem.pixels, weights.value.type.size, columns_are_adjacent=True)
    sums = sums_for(draft, weights.value, reduction.slots)

    def terms(k: LoopBuilder, number: Index, weight: Index) -> list[Expr]:
        (*term, group, column), pixel = unflatten(weight, extents), problem.pixel(number)
        source = windows.source_at(k, group, pixel, tuple(term))
        return [source * windows.other_at(k, group, pixel, column)]

    def offset(target: Partials, weight: Index) -> Index:
        tap_y, tap_x, channel, group, column = unflatten(weight, extents)
        return offset_of(weights.value, weights.at(group, tap_y, tap_x, channel, column))

    reduction.generate(draft, "depthwise_weights", [sums], terms, offset)
    finish(draft, sums)
