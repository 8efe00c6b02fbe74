"""Packs a plan's buffers into one block of memory, reusing the space of those that are dead."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from gradloom.compiler.ir.types import ALIGNMENT
from gradloom.compiler.plan.steps import Branch, Buffer, Move, Plan, Repeat, Run, Step, flatten

_CHEAP_ROOM = 1 << 19


def aligned(nbytes: int, alignment: int = ALIGNMENT) -> int:
    return (nbytes + alignment - 1) // alignment * alignment


def with_room(nbytes: int) -> int:
    """So that growing sizes seldom need another plan: twice as much, or an eighth more if large."""
    return nbytes + min(nbytes, max(nbytes // 8, _CHEAP_ROOM))


def make_room(needs: Mapping[Buffer, int]) -> bool:
    """Raise the capacities unless all suffice. Says whether offsets must be assigned again."""
    if all(buffer.capacity >= nbytes for buffer, nbytes in needs.items()):
        return False
    for buffer, nbytes in needs.items():
        buffer.capacity = max(buffer.capacity, with_room(nbytes))
    return True


def assign_offsets(plan: Plan, elsewhere: Iterable[Buffer] = ()) -> None:
    outside = {*plan.state, *plan.constants, *plan.invariant, *elsewhere}
    plan.arena_bytes = _pack(plan, lambda buffer: buffer not in outside)
    for step in flatten(plan.steps):
        for buffer in step.outputs if isinstance(step, Run) else ():
            if buffer.within:
                buffer.offset = (buffer.within[0].offset or 0) + buffer.within[1]


def pack(plan: Plan, buffers: Container[Buffer]) -> int:
    """Give some buffers offsets in a second arena, and return its size."""
    return _pack(plan, buffers.__contains__)


def _pack(plan: Plan, belongs: Callable[[Buffer], bool]) -> int:
    births: dict[int, list[Buffer]] = defaultdict(list)
    deaths: dict[int, list[Buffer]] = defaultdict(list)
    for buffer, (first, last) in lifetimes(plan).items():
        if belongs(buffer):
            births[first].append(buffer)
            deaths[last].append(buffer)
    heap = _Heap()
    for time in sorted({*births, *deaths}):
        for buffer in sorted(births[time], key=lambda buffer: -buffer.capacity):
            buffer.offset = heap.allocate(aligned(buffer.capacity, plan.alignment))
        for buffer in deaths[time]:
            heap.release(buffer.offset or 0, aligned(buffer.capacity, plan.alignment))
    return heap.size


def lifetimes(plan: Plan) -> dict[Buffer, tuple[int, int]]:
    """The first and last moment at which each buffer matters."""
    spans: dict[Buffer, tuple[int, int]] = {}
    now = 0

    def touch(buffers: Iterable[Buffer]) -> None:
        nonlocal now
        now += 1
        wholes = (buffer.within[0] if buffer.within else buffer for buffer in buffers)
        spans.update((buffer, (spans.get(buffer, (now,))[0], now)) for buffer in wholes)

    @contextmanager
    def looping() -> Iterator[None]:
        """What a loop inherits, it needs again on the next iteration."""
        start = now
        yield
        touch([buffer for buffer, (first, last) in spans.items() if first <= start < last])

    def visit(steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Run):
                touch([*step.inputs, *step.outputs])
            elif isinstance(step, Move):
                touch([step.source, step.target])
            elif isinstance(step, Branch):
                touch([step.flag])
                visit([*step.then, *step.otherwise])
            elif isinstance(step, Repeat):
                touch(step.wholes.values())
                with looping():
                    touch(step.sequences)
                    visit(step.body)
                    touch([*step.stacks, *step.wholes.values()])
            else:
                with looping():
                    visit(step.test)
                    touch([step.flag])
                    visit(step.body)

    touch(plan.inputs)
    visit(plan.steps)
    touch(plan.results)
    return spans


class _Heap:
    """Best-fit allocation that grows at the top."""

    def __init__(self) -> None:
        self.size = 0
        self._holes: list[tuple[int, int]] = []

    def allocate(self, nbytes: int) -> int:
        fitting = [(end - start, start, end) for start, end in self._holes if end - start >= nbytes]
        if fitting:
            _, start, end = min(fitting)
            self._holes.remove((start, end))
            self.release(start + nbytes, end - start - nbytes)
            return start
        at_top = self._holes and self._holes[-1][1] == self.size
        start = self._holes.pop()[0] if at_top else self.size
        self.size = start + nbytes
        return start

    def release(self, start: int, nbytes: int) -> None:
        if not nbytes:
            return
        end, place = start + nbytes, bisect.bisect(self._holes, (start, start))
        if place < len(self._holes) and self._holes[place][0] == end:
            end = self._holes.pop(place)[1]
        if place and self._holes[place - 1][1] == start:
            place -= 1
            start = self._holes.pop(place)[0]
        self._holes.insert(place, (start, end))
