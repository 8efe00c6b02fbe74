"""The GPU's copies of inputs and results, which spare them the way through the host."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from gradloom.compiler.ir import Array, DType, Layout, TensorType
from gradloom.compiler.ir.types import row_major, same_memory
from gradloom.runtime.devices.cuda.driver import Block, Gpu
from gradloom.runtime.state.device_array import DeviceArray
from gradloom.runtime.system import memory

_SHARE_OF_MEMORY = 4


@dataclass(frozen=True)
class _GpuCopy:
    gpu: Gpu
    block: Block
    type: TensorType
    layout: Layout

    def read(self) -> Array:
        array = np.empty(self.type.shape, self.type.dtype.numpy)
        flat = array.reshape(-1).view(np.uint8)
        with self.gpu.current():
            self.gpu.copy(flat, self.block)
            self.gpu.stream.synchronize()
        is_plain = self.layout == row_major(array.ndim)
        return array if is_plain else memory.view(flat, self.type, self.layout)


class KeptTensors:
    """Past a quarter of the GPU's memory, the least recently used go to the host."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._budget = gpu, gpu.memory()[1] // _SHARE_OF_MEMORY
        self._sizes = WeakKeyDictionary[DeviceArray, int]()
        self._nbytes = 0
        """It counts those that have died, too, until the budget seems to be spent."""

    def find(self, tensor: DeviceArray, layout: Layout) -> Block | None:
        copy = tensor.copy
        if not (isinstance(copy, _GpuCopy) and copy.gpu is self._gpu):
            return None
        self._sizes[tensor] = self._sizes.pop(tensor)
        return copy.block if same_memory(tensor.shape, copy.layout, layout) else None

    def keep(self, tensor: DeviceArray, source: Block, layout: Layout) -> None:
        """Give it a copy of what `source` will hold once the stream has come this far."""
        if self._nbytes + source.nbytes > self._budget:
            self.evict(self._budget * 3 // 4 - source.nbytes)
        type = TensorType(DType.of(tensor.dtype), tensor.shape)
        copy = _GpuCopy(self._gpu, self._gpu.allocate(source.nbytes), type, layout)
        self._gpu.copy(copy.block, source)
        tensor.copy, self._sizes[tensor] = copy, source.nbytes
        self._nbytes += source.nbytes

    def evict(self, most_bytes: int = 0) -> None:
        kept = list(self._sizes.items())
        self._nbytes = sum(nbytes for _, nbytes in kept)
        for tensor, nbytes in kept:
            if self._nbytes <= most_bytes:
                break
            tensor.read()
            tensor.copy = None
            self._nbytes -= self._sizes.pop(tensor, nbytes)

    def bring_home(self) -> None:
        for tensor in list(self._sizes):
            tensor.read()
