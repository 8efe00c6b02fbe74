"""Brings host arrays to the GPU on a stream of their own, while earlier steps still run."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from gradloom.compiler.ir import Array, Layout
from gradloom.compiler.plan.arena import aligned, with_room
from gradloom.runtime.devices.cuda.driver import Block, Gpu
from gradloom.runtime.system import resources

_SLOT_BYTES = 256 << 20
"""A larger batch passes through the slots in parts."""
_CHUNK_BYTES = 4 << 20
_MOST_THREADS = 8
"""These fill pinned memory about as fast as the bus empties it."""
_SMALL_BYTES, _PAGE_BYTES = 256 << 10, 8 << 20
"""A small batch travels in less time than a second stream would cost the host."""


class Upload(NamedTuple):
    target: Block
    source: Array
    """Flat bytes."""

    @staticmethod
    def of(target: Block, array: Array, layout: Layout) -> "Upload":
        ordered = np.ascontiguousarray(array.transpose(layout))
        return Upload(target, ordered.reshape(-1).view(np.uint8))

    def parts(self, nbytes: int) -> Iterator["Upload"]:
        for start in range(0, len(self.source), nbytes):
            span = slice(start, min(start + nbytes, len(self.source)))
            yield Upload(self.target[span], self.source[span])


class _Slot:
    """Pinned memory, and as much on the GPU."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._nbytes = gpu, 0
        self.arrived, self.consumed = gpu.new_event(), gpu.new_event()

    def take(self, nbytes: int) -> None:
        """Waiting for its last transfer keeps the host only a few steps ahead of the GPU."""
        self.arrived.synchronize()
        if nbytes > self._nbytes:
            size = min(with_room(nbytes), _SLOT_BYTES)
            self.block, self.pinned = self._gpu.allocate(size), self._gpu.pinned(size)
            self._nbytes = size
            # Kernels that are still queued may be using the memory that it has got.
            self.consumed.record(self._gpu.stream)


class _Pages:
    """Two of pinned memory. Small batches are written one after another, and sent from there."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._used = gpu, 0
        self._pages = [(gpu.pinned(_PAGE_BYTES), gpu.new_event()) for _ in range(2)]

    def send(self, upload: Upload) -> None:
        if self._used + len(upload.source) > _PAGE_BYTES:
            (_, sent), (_, other_sent) = self._pages
            sent.record(self._gpu.stream)
            other_sent.synchronize()
            self._pages, self._used = self._pages[::-1], 0
        pinned = self._pages[0][0][self._used : self._used + len(upload.source)]
        self._used += aligned(len(pinned))
        pinned[:] = upload.source
        self._gpu.copy(upload.target, pinned)


class Feeder:
    """A large batch goes through one of two slots, since the arena is in use until a step ends."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._stream = gpu, gpu.new_stream()
        self._slots = [_Slot(gpu), _Slot(gpu)]

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(min(resources.thread_count(), _MOST_THREADS), "gradloom-feeder")

    @cached_property
    def _pages(self) -> _Pages:
        return _Pages(self._gpu)

    def send(self, uploads: Sequence[Upload]) -> None:
        """Have them in place before the next kernel runs. The arrays may change once it returns."""
        if sum([len(upload.source) for upload in uploads]) <= _SMALL_BYTES:
            for upload in uploads:
                self._pages.send(upload)
        else:
            for load in _slot_loads(uploads):
                self._send(load)
                self._slots.reverse()

    def _send(self, load: Sequence[Upload]) -> None:
        gpu, slot = self._gpu, self._slots[0]
        *starts, size = accumulate((aligned(len(x.source)) for x in load), initial=0)
        spans = [slice(at, at + len(x.source)) for at, x in zip(starts, load, strict=True)]
        slot.take(size)
        chunks = [
            (span.start + at, upload.source[at : at + _CHUNK_BYTES])
            for span, upload in zip(spans, load, strict=True)
            for at in range(0, len(upload.source), _CHUNK_BYTES)
        ]

        def pin(chunk: tuple[int, Array]) -> slice:
            span = slice(chunk[0], chunk[0] + len(chunk[1]))
            slot.pinned[span] = chunk[1]
            return span

        self._stream.wait_event(slot.consumed)
        try:
            # Each chunk travels while the threads fill the next ones.
            for span in self._threads.map(pin, chunks) if size > _CHUNK_BYTES else map(pin, chunks):
                gpu.copy(slot.block[span], slot.pinned[span], self._stream)
        finally:
            slot.arrived.record(self._stream)
            gpu.stream.wait_event(slot.arrived)
        for span, upload in zip(spans, load, strict=True):
            gpu.copy(upload.target, slot.block[span])
        slot.consumed.record(gpu.stream)


def _slot_loads(uploads: Iterable[Upload]) -> Iterator[list[Upload]]:
    load, size = list[Upload](), 0
    for part in (part for upload in uploads for part in upload.parts(_SLOT_BYTES)):
        nbytes = aligned(len(part.source))
        if size + nbytes > _SLOT_BYTES:
            yield load
            load, size = [], 0
        load.append(part)
        size += nbytes
    if load:
        yield load
