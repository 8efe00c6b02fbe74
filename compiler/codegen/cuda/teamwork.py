"""Combines the values of a block's threads, in a fixed order."""

from collections.abc import Callable, Iterable
from functools import reduce

from gradloom.compiler.codegen.cuda.grid import GridBuilder
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Index
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.ir import DType

Combine = Callable[[Expr, Expr], Expr]


def across_lanes(k: GridBuilder, combine: Combine, own: Expr) -> Expr:
    if own.lanes == 1:
        return own
    return reduce(combine, [k.shuffle(own, own, [n]) for n in range(own.lanes)])


def across_warp(k: GridBuilder, combine: Combine, own: Expr, distances: Iterable[int]) -> Expr:
    """Over the threads whose numbers differ in these bits. Each gets the same result."""
    for distance in distances:
        own = combine(own, k.exchange(own, distance))
    return own


class SharedTurns:
    """Values take turns in one shared array for each type, so that any number of them fits."""

    def __init__(self, k: GridBuilder) -> None:
        self._k, self._arrays = k, dict[DType, Memory]()

    def across_block(
        self, combine: Combine, own: Expr, count: int, step: int
    ) -> Callable[[], Expr]:
        """Gives what the first of `count` threads, `step` apart, does to take in the others."""
        k = self._k
        if count == 1:
            return lambda: own
        if own.dtype in self._arrays:
            k.barrier()
        else:
            self._arrays[own.dtype] = k.shared(own.dtype, k.launch.threads * own.lanes)
        shared = self._arrays[own.dtype]

        def place(thread: Index) -> Index:
            return k.vector(thread) if own.lanes > 1 else thread

        shared.store(place(k.thread), own)
        k.barrier()
        others = (place(k.thread + n * step) for n in range(1, count))
        return lambda: reduce(combine, map(shared.load, others), own)
