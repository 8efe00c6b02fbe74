"""How a run's inputs and results reach its buffers and leave them. The host waits for neither."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from gradloom.compiler.plan.steps import Buffer
from gradloom.runtime.devices.cuda.driver import Gpu, GpuMemoryError
from gradloom.runtime.devices.cuda.feeder import Feeder, Upload
from gradloom.runtime.devices.cuda.kept_tensors import KeptTensors
from gradloom.runtime.devices.cuda.storage import Storage
from gradloom.runtime.state.device_array import DeviceArray, Stored, on_host


class Transfers:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._feeder, self.kept = gpu, Feeder(gpu), KeptTensors(gpu)

    def deliver(
        self, storage: Storage, buffers: Sequence[Buffer], tensors: Sequence[Stored]
    ) -> None:
        uploads, arrivals = list[Upload](), list[tuple[DeviceArray, Buffer]]()
        for buffer, tensor in zip(buffers, tensors, strict=True):
            if storage.is_on_host(buffer):
                storage.write([buffer], on_host([tensor]))
                continue
            block = storage.block(buffer)
            if not isinstance(tensor, DeviceArray):
                uploads.append(Upload.of(block, tensor, buffer.layout))
            elif (copy := self.kept.find(tensor, buffer.layout)) is not None:
                self._gpu.copy(block, copy)
            else:
                uploads.append(Upload.of(block, tensor.read(), buffer.layout))
                arrivals.append((tensor, buffer))
        self._feeder.send(uploads)
        for tensor, buffer in arrivals:
            with suppress(GpuMemoryError):  # It is sent again next time.
                self.kept.keep(tensor, storage.block(buffer), buffer.layout)

    def collect(self, storage: Storage, buffer: Buffer) -> Stored:
        """What the buffer will hold once the stream has come this far."""
        if not storage.is_on_host(buffer):
            type = storage.type(buffer)
            with suppress(GpuMemoryError):
                tensor = DeviceArray(type.dtype.numpy, type.shape)
                self.kept.keep(tensor, storage.block(buffer), buffer.layout)
                return tensor
        return np.array(storage.read([buffer])[0], order="C")
