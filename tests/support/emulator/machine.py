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
_allocations, _pinned = {}, {}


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


def pinned(nbytes):
    memory = np.empty(nbytes, np.uint8)
    _pinned[memory.ctypes.data] = nbytes
    weakref.finalize(memory, _pinned.pop, memory.ctypes.data)
    return memory


def is_pinned(address, nbytes):
    return any(x <= address and address + nbytes <= x + n for x, n in _pinned.copy().items())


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
            self.captured.add(self, work)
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
        if event.capture is None:
            assert self.captured is None, "a capture cannot wait for work from outside it"
            self.enqueue(event.reach)
            return
        assert event.capture.is_open, "the event was last recorded in a capture that has ended"
        assert self.captured in (None, event.capture)
        self.captured = event.capture
        self.captured.order(self, event.stream, event.mark)

    def begin_capture(self):
        assert self.captured is None
        self.captured = _Capture(self)

    def end_capture(self):
        return self.captured.end()


class _Capture:
    """Other streams join it by waiting for its events, and the first must wait for all they do."""

    def __init__(self, origin):
        self.origin, self.is_open, self._work, self._unjoined = origin, True, [], {origin: None}

    def add(self, stream, work):
        self._work.append((stream, lambda target: target.enqueue(work)))
        self._unjoined[stream] = True

    def record(self, stream):
        mark = Event(disable_timing=True)
        self._work.append((stream, mark.record))
        if self._unjoined.get(stream):
            self._unjoined[stream] = mark
        return mark

    def order(self, stream, other, mark):
        self._work.append((stream, lambda target: target.wait_event(mark)))
        self._unjoined.setdefault(stream, None)
        if stream is self.origin and self._unjoined[other] is mark:
            self._unjoined[other] = None

    def end(self):
        self.is_open = False
        for stream in self._unjoined:
            stream.captured = None
        forks = [x for x, last in self._unjoined.items() if last and x is not self.origin]
        assert not forks, "cudaErrorStreamCaptureUnjoined"
        return self

    def launch(self, stream):
        calls["graph launch"] += 1
        for captured_on, queue in self._work:
            queue(stream if captured_on is self.origin else captured_on)


class Event:
    def __init__(self, disable_timing=False):
        self.reach, self.is_timed, self.time = lambda: None, not disable_timing, None
        self.capture = None

    def record(self, stream):
        self.capture, self.stream = stream.captured, stream
        if self.capture:
            self.mark = self.capture.record(stream)
        else:
            stream.enqueue(lambda: setattr(self, "time", time.perf_counter()))
            self.reach = stream.mark()

    def synchronize(self):
        assert self.capture is None, "the event was last recorded in a capture"
        self.reach()
        calls["event wait"] += 1
        calls["event wait that left the GPU idle"] += not (current and current[-1]._pending)


def get_elapsed_time(start, end):
    assert start.is_timed and end.is_timed
    return 1e3 * (end.time - start.time)
