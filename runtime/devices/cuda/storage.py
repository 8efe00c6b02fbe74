"""Where a plan's buffers lie on the GPU, and how their contents get there and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

from gradloom.compiler.errors import DeviceError
from gradloom.compiler.ir import Array
from gradloom.compiler.plan.arena import aligned
from gradloom.compiler.plan.steps import Buffer, Plan
from gradloom.runtime.devices.cuda.driver import Block, Gpu
from gradloom.runtime.state.state import State
from gradloom.runtime.system import memory


@dataclass
class Resident:
    """A State's copy on the GPU, which every graph there shares."""

    block: Block
    version: int = -1
    """That of the State when the two last agreed, or when the GPU last wrote."""


Residents = WeakKeyDictionary[State, Resident]


class Storage:
    def __init__(
        self,
        gpu: Gpu,
        plan: Plan,
        state: Sequence[State],
        residents: Residents,
        extra_bytes: int,
        on_host: Mapping[Buffer, Array],
    ) -> None:
        """One allocation holds the arena, the constants, what is prepared, and `extra`."""
        self._gpu, self._on_host = gpu, on_host
        own = {b: held for b, held in zip(plan.state, state, strict=True) if b not in on_host}
        state = list(own.values())
        prepared = (b for run in plan.preparation for b in run.outputs if b not in on_host)
        self._offsets, size = dict[Buffer, int](), plan.arena_bytes
        for buffer in (*plan.constants, *prepared):
            self._offsets[buffer], size = size, size + aligned(buffer.type.nbytes)
        start = -(-size // 256) * 256
        self._allocate(start + extra_bytes, [x for x in state if x not in residents], residents)
        self.extra: Block = self._arena[start:]
        self._state = {held: residents[held] for held in state}
        self._blocks = {b: residents[held].block for b, held in own.items()}
        self.write(list(plan.constants), list(plan.constants.values()))

    def _allocate(self, nbytes: int, new_state: Sequence[State], residents: Residents) -> None:
        try:
            self._arena = self._gpu.allocate(nbytes)
            blocks = [self._gpu.allocate(held.type.nbytes) for held in new_state]
        except MemoryError:
            self._arena = None
            state_bytes, (free, total) = sum(x.type.nbytes for x in new_state), self._gpu.memory()
            raise DeviceError(
                f"the plan needs {nbytes + state_bytes:,} bytes of GPU memory ({nbytes:,} for the "
                f"step and {state_bytes:,} for state), but {self._gpu.name} has {free:,} free of "
                f"{total:,}. Try a smaller batch"
            ) from None
        residents.update(zip(new_state, map(Resident, blocks), strict=True))

    def block(self, buffer: Buffer) -> Block:
        if buffer not in self._blocks:
            start = self._offsets.get(buffer, buffer.offset or 0)
            self._blocks[buffer] = self._arena[start : start + buffer.type.nbytes]
        return self._blocks[buffer]

    def read(self, buffers: Sequence[Buffer]) -> list[Array]:
        """Waits for the stream, unless all are on the host. Those are lent, and not copied."""
        copies = {b: memory.allocate(b.type.nbytes) for b in buffers if b not in self._on_host}
        for buffer, copy in copies.items():
            self._gpu.copy(copy, self.block(buffer))
        if copies or not buffers:
            self._gpu.stream.synchronize()
        views = {b: memory.view(copy, b.type, b.layout) for b, copy in copies.items()}
        return [views[b] if b in views else self._on_host[b] for b in buffers]

    def write(self, buffers: Sequence[Buffer], arrays: Sequence[Array]) -> None:
        copies = []
        for buffer, array in zip(buffers, arrays, strict=True):
            if buffer in self._on_host:
                self._on_host[buffer][...] = array
            else:
                copies.append(memory.stored(array, buffer.layout))
                self._gpu.copy(self.block(buffer), memory.as_bytes(copies[-1]))
        if copies:
            self._gpu.stream.synchronize()

    def send_state(self) -> None:
        """Copy over what the host, or another device, has written."""
        stale = [(held, copy) for held, copy in self._state.items() if held.version != copy.version]
        for held, resident in stale:
            self._gpu.copy(resident.block, memory.as_bytes(held.view))
            resident.version = held.version
        if stale:
            self._gpu.stream.synchronize()

    def claim(self, updated: Sequence[State]) -> None:
        """The GPU is about to write these. They come back only if someone reads them."""
        State.note_change(updated)
        for held in updated:
            if resident := self._state.get(held):
                resident.version = held.version
                held.leave(partial(_fetch, self._gpu, resident.block))


def _fetch(gpu: Gpu, block: Block, view: Array) -> None:
    with gpu.current():
        gpu.copy(memory.as_bytes(view), block)
        gpu.stream.synchronize()
