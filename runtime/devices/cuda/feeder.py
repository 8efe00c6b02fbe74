"""Brings inputs to the GPU on a stream of their own, while the step before them still runs."""

from collections.abc import Callable, Sequence
from itertools import accumulate

from gradloom.compiler.ir import Array, TensorType
from gradloom.compiler.plan.arena import aligned
from gradloom.compiler.plan.steps import Buffer
from gradloom.runtime.devices.cuda.driver import Block, Gpu, Stream
from gradloom.runtime.system import memory


def feeder_bytes(buffers: Sequence[Buffer]) -> int:
    return 2 * sum(aligned(buffer.capacity) for buffer in buffers)


def _starts(batch: Sequence[Array]) -> list[int]:
    """Of each array in a slot, and then their end."""
    return list(accumulate((aligned(array.nbytes) for array in batch), initial=0))


class _Slot:
    def __init__(self, gpu: Gpu, block: Block) -> None:
        self.pinned, self.block = gpu.pinned(block.nbytes), block
        self.arrived, self.consumed = gpu.new_event(), gpu.new_event()
        self.batch: Sequence[Array] | None = None
        """What it holds, or soon will."""


class Feeder:
    """A batch goes through one of two slots, because the arena is in use until the step ends."""

    def __init__(self, gpu: Gpu, stream: Stream, buffers: Sequence[Buffer], room: Block) -> None:
        """`room` has `feeder_bytes` for the slots. It is no arena: a batch stays between runs."""
        self._gpu, self._stream, self._buffers = gpu, stream, buffers
        self.nbytes = feeder_bytes(buffers)
        size = self.nbytes // 2
        self._slots = [_Slot(gpu, room[start : start + size]) for start in (0, size)]

    def send(self, batch: Sequence[Array]) -> None:
        """Start to copy the batch that `deliver` will be asked for next."""
        slot = self._slots[0]
        if slot.batch is batch:
            return
        slot.arrived.synchronize()
        *starts, size = _starts(batch)
        for buffer, start, array in zip(self._buffers, starts, batch, strict=True):
            memory.view(slot.pinned, TensorType.of(array), buffer.layout, start)[...] = array
        self._stream.wait_event(slot.consumed)
        self._gpu.copy(slot.block, slot.pinned[:size], self._stream)
        slot.arrived.record(self._stream)
        slot.batch = batch

    def deliver(self, batch: Sequence[Array], block: Callable[[Buffer], Block]) -> None:
        """Have the batch in its buffers before the next kernel runs."""
        self.send(batch)
        slot, gpu = self._slots[0], self._gpu
        gpu.stream.wait_event(slot.arrived)
        for target, start in zip(map(block, self._buffers), _starts(batch), strict=False):
            gpu.copy(target, slot.block[start : start + target.nbytes])
        slot.consumed.record(gpu.stream)
        slot.batch = None
        self._slots.reverse()
