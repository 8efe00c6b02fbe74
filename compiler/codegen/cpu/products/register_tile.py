"""A block of sums that stays in registers while products are added to it."""

from collections.abc import Iterable, Sequence

from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Index
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.ir import DType


class RegisterTile:
    def __init__(self, k: LoopBuilder, dtype: DType, scalars: int, vectors: int) -> None:
        zero = k.constant(0, dtype, k.width)
        self._sums = [[k.variable(zero) for _ in range(vectors)] for _ in range(scalars)]
        self._multiply = "fma" if dtype.is_float else "dot"
        self.unroll = 4 if scalars * vectors < 16 else 1
        """Unrolling keeps a loop's own instructions from crowding out a small tile's."""

    def step(self, scalars: Iterable[Expr], vectors: Sequence[Expr]) -> None:
        """Add each scalar times each vector. A scalar is loaded only when its turn comes."""
        for row, scalar in zip(self._sums, scalars, strict=True):
            for total, vector in zip(row, vectors, strict=True):
                total.set(scalar.builder.apply(self._multiply, scalar, vector, total.get()))

    def add_to(
        self, memory: Memory, rows: Sequence[Index], columns: Sequence[Index], turn: Index
    ) -> None:
        for row, sums in zip(rows, self._sums, strict=True):
            for column, total in zip(columns, sums, strict=True):
                accumulate(memory, row + column, total.get(), turn)


def accumulate(memory: Memory, offset: Index, value: Expr, turn: Index) -> None:
    """Store on turn 0, and add on later turns."""
    k = value.builder
    if turn.bounds[1] > 0:
        value = k.select(k.holds((turn - 1,)), value + memory.load(offset), value)
    memory.store(offset, value)
