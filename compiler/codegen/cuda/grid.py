"""Builds the loop IR that each thread of a grid runs. A task is a block.

thread shared local                 a thread's number in its block; arrays of a block, a thread
call                                of a part of a merged kernel, by a whole block
barrier exchange mma                between the threads of a block, a warp
atomic_add atomic_min is_last       between those of the grid

A vector's lanes all belong to one thread, which moves them with one access of up to 16 bytes.
"""

import math
import struct
from collections.abc import Mapping

from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Guards, Index
from gradloom.compiler.codegen.loops.instructions import Expr, Launch, Place
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder, Register
from gradloom.compiler.ir import DType
from gradloom.compiler.ir.dims import Dim, content

WARP, BLOCK = 32, 256
SMALL_BLOCK = 128
"""For threads of over 128 registers. A multiprocessor holds three of these, or one `BLOCK`."""
MOST_LANES = 8
PARAMETERS = ("argument", "pointer")
TICKETS = 1024
"""Counters for `is_last`, which the prelude declares."""


class GridBuilder(LoopBuilder):
    has_fast_library = True

    def __init__(self, launch: Launch, index_type: DType, lanes: int = 1) -> None:
        super().__init__(launch, lanes, index_type)
        self.thread = self.index(self.pure("thread", index_type, 1), (0, launch.threads - 1))
        self._numbers: dict[tuple[str, DType], Expr] = {}

    def vector(self, number: Index) -> Index:
        """The elements of a vector, where vectors lie side by side."""
        return number * self.width + self.lane() if self.width > 1 else number

    def _extent(self, extent: Dim) -> Expr:
        """A factor stays in the code, where it shows that a stride keeps vectors aligned."""
        factor = math.gcd(content(extent), self.width)
        rest = super()._extent(extent // factor)
        return rest * factor if factor > 1 else rest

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
        return self.emit("exchange", value.dtype, value.lanes, value, detail=distance)

    def multiply_tiles(self, sums: Register, upper: Expr, lower: Expr, weights: Expr) -> None:
        """The warp adds a product to its sums on tensor cores. The prelude says who holds what."""
        vectors = (self.splat(x, self.width) for x in (upper, lower, weights))
        packets = [self.pure("packet", x.dtype, x.lanes, x) for x in vectors]
        self.emit("mma", upper.dtype, 1, sums.cell, *packets)

    def call(self, part: Launch, places: Mapping[Place, Place], task: Index) -> None:
        """Run one task of another launch. `places` has this one's names for that one's memory."""
        assert part.threads == self.launch.threads
        arguments = []
        for parameter in (x for x in part.body if isinstance(x, Expr) and x.op in PARAMETERS):
            value = part.arguments[parameter.detail]
            if isinstance(value, int):
                arguments.append(self._number(value, parameter.dtype))
            else:
                arguments.append(self.pointer(places[value], parameter.dtype))
        self.emit("call", DType.BOOL, 1, self.value(task), *arguments, detail=part)

    def _number(self, value: int, dtype: DType) -> Expr:
        """Parts have many in common, and a launch has little room for arguments."""
        if (key := (repr(value), dtype)) not in self._numbers:
            self._numbers[key] = self._argument(value, "argument", dtype)
        return self._numbers[key]

    def is_last(self, ticket: Index, blocks: Index) -> Guards:
        """Holds in the last of the blocks that draw this ticket, which sees what all have stored.

        It is a barrier too.
        """
        last = self.emit("is_last", self.index_type, 1, self.value(ticket), self.value(blocks))
        return (self.index(last, (0, 1)) - 1,)

    def atomic_add(self, memory: Memory, offset: Index, value: Expr) -> None:
        self.emit("atomic_add", value.dtype, 1, memory.address(offset), value)

    def atomic_min(self, memory: Memory, offset: Index, value: Expr) -> None:
        self.emit("atomic_min", value.dtype, 1, memory.address(offset), value)
