"""A pretended GPU's memory, streams and events.

A stream runs nothing until something waits for it. So a result that is read too early, or a buffer
that is reused too early, gives wrong values here, where a real GPU would mostly get away with it.
"""

import os
import threading
import time
import weakref
from collections import Counter, deque
from types import SimpleNamespace

import numpy as np

from support.emulator import MEMORY

calls = Counter()
"""How often each kind of thing was done, for tests to look at."""
streams = weakref.WeakValueDictionary()
current = []
contexts = set()
"""The GPUs that some thread has made its own."""
_allocations = {}


class _Thread(threading.local):
    device = 0


thread = _Thread()


class OutOfMemoryError(MemoryError):
    pass


def memory_info():
    total = int(os.environ.get(MEMORY, 8 << 30))
    return total - sum(_allocations.copy().values()), total


def is_on_gpu(address, nbytes):
    return any(x <= address and address + nbytes <= x + n for x, n in _allocations.copy().items())


def host_view(address, nbytes):
    shape = {"data": (address, False), "shape": (nbytes,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=shape))


class _Lease:
    """Lives for as long as any part of an allocation is in use by Python."""


class DeviceBytes:
    """It has no way to be read but by its address."""

    def __init__(self, array, lease=None):
        self._array, self._lease, self.nbytes = array, lease, array.nbytes
        self.data = SimpleNamespace(ptr=array.ctypes.data)

    def __getitem__(self, part):
        assert 0 <= (part.start or 0) <= (part.stop or self.nbytes) <= self.nbytes
        return DeviceBytes(self._array[part], self._lease)


def empty(nbytes, dtype):
    """As in CuPy's pool, dropped memory lasts for the work that its stream has by then."""
    assert dtype is np.uint8 and not any(stream.captured is not None for stream in current)
    if nbytes > memory_info()[0]:
        free_all_blocks()
    if nbytes > memory_info()[0]:
        raise OutOfMemoryError
    # All ones is NaN, which shows a read of what was never written.
    owner = np.full(nbytes + 256, 255, np.uint8)
    block = DeviceBytes(owner[-owner.ctypes.data % 256 :][:nbytes], _Lease())
    _allocations[block.data.ptr] = nbytes
    weakref.finalize(owner, _allocations.pop, block.data.ptr)
    weakref.finalize(block._lease, current[-1].hold, owner)
    return block


def free_all_blocks():
    """cudaFree waits for the GPU."""
    for stream in list(streams.values()):
        if stream._held:
            stream.mark()()


class Stream:
    def __init__(self, non_blocking=False):
        assert non_blocking
        self.ptr, self.captured = id(self), None
        self._pending, self._queued, self._done = deque(), 0, 0
        self._held, self._device = deque(), thread.device
        streams[self.ptr] = self

    def __enter__(self):
        assert thread.device == self._device, "the stream is not of this thread's device"
        current.append(self)

    def __exit__(self, *exception):
        current.pop()

    def enqueue(self, work):
        if self.captured is not None:
            self.captured.append(work)
        else:
            self._pending.append(work)
            self._queued += 1

    def hold(self, memory):
        if self._pending:
            self._held.append((self._queued, memory))

    def mark(self):
        """A function that runs the stream up to here."""
        assert self.captured is None, "waiting for a stream is not allowed while it is captured"
        count = self._queued

        def reach():
            while self._done < count:
                self._done += 1
                self._pending.popleft()()
            while self._held and self._held[0][0] <= self._done:
                self._held.popleft()

        return reach

    def synchronize(self):
        calls["synchronize"] += 1
        self.mark()()

    def wait_event(self, event):
        assert self.captured is None
        self.enqueue(event.reach)

    def begin_capture(self):
        assert self.captured is None
        self.captured = []

    def end_capture(self):
        work, self.captured = self.captured, None

        def launch(stream):
            calls["graph launch"] += 1
            for item in work:
                stream.enqueue(item)

        return SimpleNamespace(launch=launch)


class Event:
    def __init__(self, disable_timing=False):
        self.reach, self.is_timed, self.time = lambda: None, not disable_timing, None

    def record(self, stream):
        stream.enqueue(lambda: setattr(self, "time", time.perf_counter()))
        self.reach = stream.mark()

    def synchronize(self):
        self.reach()


def get_elapsed_time(start, end):
    assert start.is_timed and end.is_timed
    return 1e3 * (end.time - start.time)
