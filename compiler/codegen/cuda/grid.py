"""Builds the loop IR that each thread of a grid runs. It is scalar, and a task is a block.

thread shared local                 a thread's number in its block; arrays of a block, a thread
barrier exchange                    between the threads of a block, a warp
atomic_add atomic_min               between those of the grid
"""

import struct

from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Index
from gradloom.compiler.codegen.loops.instructions import Expr, Launch
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.ir import DType
from gradloom.compiler.ir.dims import Dim

WARP, BLOCK = 32, 256


class GridBuilder(LoopBuilder):
    def __init__(self, launch: Launch, index_type: DType) -> None:
        super().__init__(launch, 1, index_type)
        self.thread = self.index(self.pure("thread", index_type, 1), (0, launch.threads - 1))

    def float_argument(self, value: float, dtype: DType = DType.F64) -> Expr:
        """Most GPUs are slow at float64, even to convert it."""
        if dtype is DType.F64:
            return super().float_argument(value)
        (bits,) = struct.unpack("i", struct.pack("f", value))
        return self._argument(bits, "argument", DType.F32)

    def _divide_by_extent(self, dividend: Index, divisor: Dim) -> Expr:
        """In integers, for the same reason. C rounds towards zero."""
        x, y = self.value(dividend), self.constant(divisor, self.index_type)
        quotient = x / y
        if dividend.bounds[0] >= 0:
            return quotient
        return self.select(x < quotient * y, quotient - 1, quotient)

    def shared(self, dtype: DType, elements: int) -> Memory:
        return self._array("shared", dtype, elements)

    def local(self, dtype: DType, elements: int) -> Memory:
        """It becomes registers, if only unrolled loops index it."""
        return self._array("local", dtype, elements)

    def _array(self, kind: str, dtype: DType, elements: int) -> Memory:
        array = Expr(self, kind, dtype, 1, (), elements, 0)
        self.launch.body.append(array)
        return Memory(array)

    def barrier(self) -> None:
        self.emit("barrier", DType.BOOL, 1)

    def exchange(self, value: Expr, distance: int) -> Expr:
        """The value of the thread whose number differs in this bit. The whole warp takes part."""
        return self.emit("exchange", value.dtype, 1, value, detail=distance)

    def atomic_add(self, memory: Memory, offset: Index, value: Expr) -> None:
        self.emit("atomic_add", value.dtype, 1, memory.address(offset), value)

    def atomic_min(self, memory: Memory, offset: Index, value: Expr) -> None:
        self.emit("atomic_min", value.dtype, 1, memory.address(offset), value)
