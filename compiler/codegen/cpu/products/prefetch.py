"""Fetching from main memory while the multipliers are busy.

Staging and sweeping wait on memory, and register tiles do not touch it, so one after the other
they would cost the sum of both. Instead a block lists the cache lines that it and the next block
will need, and the innermost loop of its tiles works through that list a few lines at a time.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from gradloom.compiler import ops
from gradloom.compiler.codegen.cpu.draft import Draft
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Index, Position, ceil_div
from gradloom.compiler.codegen.loops.instructions import Operand, Place
from gradloom.compiler.codegen.loops.loop_builder import Integer, LoopBuilder
from gradloom.compiler.codegen.regions.elements import offset_of
from gradloom.compiler.ir import DType, Graph, Value

LINE = 64
_SHORT_BURST = 6
"""So many fetches at once do not fill the queue of misses, which would stall the core."""
_LONGEST_BURST = 16


@dataclass(frozen=True)
class AccessStream:
    """A tensor that is read or written once, element for element with another."""

    value: Value
    place: Place

    def memory(self, k: LoopBuilder) -> Memory:
        return Memory.at(k, self.place, self.value.dtype)

    def prefetch(self, k: LoopBuilder, at: Position) -> None:
        self.memory(k).prefetch(offset_of(self.value, at))


def streams_into(body: Graph, values: Iterable[Value]) -> list[AccessStream]:
    """The operands from which elementwise ops make the values."""
    pending = list(values)
    seen = set(pending)
    while pending:
        value = pending.pop()
        if value.node and isinstance(value.op, ops.Elementwise | ops.Reduce):
            shape = value.node.inputs[0].shape if isinstance(value.op, ops.Reduce) else value.shape
            found = {x for x in value.node.inputs if x.shape == shape} - seen
            seen |= found
            pending += found
    return [AccessStream(x, Operand(number)) for number, x in enumerate(body.params) if x in seen]


def streams_after(draft: Draft) -> list[AccessStream]:
    """What the ops that follow a correlation read and write."""
    written = [
        AccessStream(*pair) for pair in draft.results if not isinstance(pair[0].op, ops.Reduce)
    ]
    return streams_into(draft.body, draft.body.results) + written


def lines_in(streams: Sequence[AccessStream], elements: int) -> int:
    return sum(ceil_div(elements * stream.value.dtype.itemsize, LINE) for stream in streams)


class Prefetcher:
    def __init__(self, k: LoopBuilder, most_lines: int) -> None:
        self._k = k
        self._list = Memory.scratch(k, DType.I64, most_lines + _LONGEST_BURST)
        self._count = k.variable(k.value(0))
        self._cursor = k.variable(k.value(0))
        self._end = Index.of(0)

    def add(
        self,
        streams: Sequence[AccessStream],
        columns: tuple[Integer, Integer],
        at: Callable[[Index], Position],
    ) -> None:
        """List the lines of a range of columns, which lie together in memory."""
        k = self._k
        for size in sorted({stream.value.dtype.itemsize for stream in streams}):
            for column in k.range(*columns, LINE // size):
                count = k.index(self._count.get())
                for stream in (s for s in streams if s.value.dtype.itemsize == size):
                    address = stream.memory(k).address_bits(offset_of(stream.value, at(column)))
                    self._list.store(count, address)
                    count += 1
                self._count.set(k.value(count))

    def start(self) -> None:
        """End the list. Fetches past its end go to a line that is cached anyway."""
        k = self._k
        self._end = k.index(self._count.get())
        for number in k.range(self._end, self._end + _LONGEST_BURST):
            self._list.store(number, self._list.address_bits(self._end))
        self._count.set(k.value(0))
        self._cursor.set(k.value(0))

    def fetch(self, lines: float) -> None:
        k, count = self._k, min(math.ceil(lines), _LONGEST_BURST)
        cursor = k.index(self._cursor.get())
        for number in range(count):
            k.emit("prefetch", DType.I64, 1, self._list.load(cursor + number))
        self._cursor.set(k.value(k.min(cursor + count, self._end)))

    def paced(self, count: Integer, most: int, unroll: int, rate: float) -> Iterator[Index]:
        """A loop of usually at most so many steps, which fetches `rate` lines for each."""
        if 0 < rate * most <= _SHORT_BURST:
            self.fetch(rate * most)
        for step in self._k.range(0, count, unroll):
            if rate * most > _SHORT_BURST:
                self.fetch(rate * unroll)
            for ahead in range(unroll):
                yield step + ahead

    def paced_with_rest(
        self, count: Integer, most: int, unroll: int, rate: float
    ) -> Iterator[Index]:
        """The same for a count that need not be a multiple of the unrolling."""
        whole = Index.of(count) // unroll * unroll
        yield from self.paced(whole, most, unroll, rate)
        yield from self._k.range(whole, count)
