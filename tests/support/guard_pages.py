"""Runs the CPU device with every buffer against a page that cannot be touched.

A kernel that strays by one byte then ends the process, so only a child process should use this.
"""

import ctypes
import math
import mmap
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np

from gradloom.compiler.codegen.loops.instructions import Workspace
from gradloom.compiler.ir.sizing import substituted
from gradloom.runtime.devices import get_device
from gradloom.runtime.devices.cpu import executor, processor
from gradloom.runtime.devices.cpu.command_list import CommandList
from gradloom.runtime.devices.cpu.device import BufferViews, CpuDevice, CpuExecutable
from gradloom.runtime.system import memory, recycling

_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def guarded(nbytes, side):
    """Bytes whose "start" or "end" lies against a forbidden page."""
    page = mmap.PAGESIZE
    inner = -(-nbytes // page) * page
    block = np.frombuffer(mmap.mmap(-1, inner + 2 * page, mmap.MAP_PRIVATE), np.uint8)
    for start in (0, page + inner):
        assert _libc.mprotect(block.ctypes.data + start, page, 0) == 0
    return block[page if side == "start" else page + inner - nbytes :][:nbytes]


@cache
def _lone_executor():
    """With one thread, whose scratch has no neighbour. The tasks are still those for several."""
    device = get_device("cpu")
    return executor.Executor(
        device.loader, replace(processor.machine(), threads=1), device.statistics
    )


_sizes = {}
"""Those of the graph that is being loaded or run."""


def _dirty(nbytes):
    """An arena holds what another graph left in it. All ones is NaN, and shows."""
    block = memory.allocate(nbytes)
    block[:] = 255
    return block


def _own_view(self, buffer):
    type = substituted(buffer.type, _sizes)
    self[buffer] = memory.view(_dirty(type.nbytes), type, buffer.layout)
    return self[buffer]


def _own_workspace(self, argument, step, resolve=CommandList._resolve):
    kept = self._packed[step.node][0].nbytes if step.node in self._packed else 0
    if not isinstance(argument, Workspace) or substituted(argument.offset, _sizes) < kept:
        return resolve(self, argument, step)
    blocks = vars(self).setdefault("workspaces", {})
    if step.node not in blocks:
        blocks[step.node] = _dirty(substituted(self._kernels[step.node].workspace_bytes, _sizes))
    return memory.address(blocks[step.node]) + argument.offset


def _rebinding(self, sizes, resize=CpuExecutable.resize):
    """Each size gets blocks, and scratch, of just its own lengths."""
    _sizes.update(sizes)
    self._bindings.clear()
    self._roomy.clear()
    self._executor._stride = 0
    self.sizes = {}
    resize(self, sizes)


def _loading(self, device, graph, state, load=CpuExecutable.__init__):
    _sizes.update(graph.sizes)
    load(self, device, graph, state)


@contextmanager
def guard_pages(side):
    """State, constants, values, workspaces and scratch each get pages of their own."""
    lone = _lone_executor()
    lone._stride = 0
    patches = [
        patch.object(memory, "allocate", lambda nbytes: guarded(nbytes, side)),
        patch.object(recycling, "LEAST_BYTES", math.inf),
        patch.object(executor, "round_up", lambda nbytes, _: nbytes),
        patch.object(CpuDevice, "executor", lambda *_: lone),
        patch.object(BufferViews, "__missing__", _own_view),
        patch.object(BufferViews, "address", lambda self, x: memory.address(self[x])),
        patch.object(CpuExecutable, "resize", _rebinding),
        patch.object(CpuExecutable, "__init__", _loading),
        patch.object(CommandList, "_resolve", _own_workspace),
    ]
    with ExitStack() as stack:
        for each in patches:
            stack.enter_context(each)
        yield
