"""The Python side of executor.ll: the thread pool and the call that runs commands."""

import ctypes
import os
import threading
import time
from importlib import resources

import numpy as np

from gradloom.compiler.codegen.cpu.target import Machine, Target
from gradloom.compiler.codegen.loops.index import round_up
from gradloom.runtime.devices.cpu.loader import Loader
from gradloom.runtime.devices.interface import Statistics
from gradloom.runtime.system import memory

_SCRATCH, _SCRATCH_STRIDE, _THREADS, _LAUNCHES, _SLOTS, _SLOT_WORDS = 3, 4, 5, 7, 80, 16
_SLICE_NS = 200_000_000
"""How long a loop may run before Python gets to see signals."""
_Entry = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 7)


def executor_source(target: Target) -> str:
    files = resources.files(__package__)
    return "".join((files / f"{name}.ll").read_text() for name in ("executor", target.architecture))


class Executor:
    """One pool, which runs one program at a time."""

    def __init__(self, loader: Loader, machine: Machine, statistics: Statistics) -> None:
        function = loader.load_one(executor_source(machine.target), machine)
        memory.keep_forever(function)
        self._entry = _Entry(function.address)
        self._threads = machine.threads
        self._statistics = statistics
        self._stride = 0
        self._scratch = memory.allocate(0)
        self._new_pool()
        # A forked child has none of the threads, and maybe a held lock.
        os.register_at_fork(after_in_child=self._new_pool)

    def _new_pool(self) -> None:
        self._lock = threading.Lock()
        self._pool = memory.allocate(8 * (_SLOTS + _SLOT_WORDS * self._threads)).view(np.int64)
        memory.keep_forever(self._pool)
        self._pool_address = memory.address(self._pool)
        self._pool[_THREADS] = self._threads
        self._publish_scratch()

    def _publish_scratch(self) -> None:
        self._pool[_SCRATCH] = memory.address(self._scratch)
        self._pool[_SCRATCH_STRIDE] = self._stride

    def reserve_scratch(self, nbytes: int) -> None:
        """Give each thread at least so much private memory."""
        with self._lock:
            if nbytes > self._stride:
                # A huge page makes the scratch's place in the physically indexed caches even.
                stride = round_up(nbytes, 4096 if nbytes < 64 << 10 else 2 << 20)
                self._scratch, self._stride = memory.allocate(stride * self._threads), stride
                self._publish_scratch()

    def run(self, program: int, start: int, ring: int) -> int:
        """Run commands without the interpreter's lock, up to one that needs Python."""
        clock = time.CLOCK_MONOTONIC
        with self._lock:
            deadline = time.clock_gettime_ns(clock) + _SLICE_NS
            stop: int = self._entry(self._pool_address, program, start, ring, clock, deadline)
            self._statistics.native_calls += 1
            self._statistics.kernels_launched += int(self._pool[_LAUNCHES])
            self._pool[_LAUNCHES] = 0
        return stop
