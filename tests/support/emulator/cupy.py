"""The part of CuPy that Gradloom calls, with more checks than the real one makes."""

import itertools
import os
from types import SimpleNamespace

import numpy as np

from support.emulator import GPUS, NO_NCCL, machine
from support.emulator.compiler import Module
from support.emulator.machine import empty

__all__ = ["RawModule", "cuda", "empty"]

_TO_DEVICE, _TO_HOST, _WITHIN = 1, 2, 3


class CUDARuntimeError(RuntimeError):
    pass


def getDeviceCount():
    if count := int(os.environ.get(GPUS, 1)):
        return count
    raise CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")


def memcpyAsync(dst, src, size, kind, stream):
    on_gpu = machine.is_on_gpu(dst, size), machine.is_on_gpu(src, size)
    assert on_gpu == (kind != _TO_HOST, kind != _TO_DEVICE), "a copy's kind or size is wrong"
    assert kind != _WITHIN or abs(dst - src) >= size, "a copy overlaps itself"
    host = src if kind == _TO_DEVICE else dst
    is_pinned = kind != _WITHIN and machine.is_pinned(host, size)
    assert kind == _WITHIN or is_pinned or machine.streams[stream].captured is None
    machine.calls[["", "bytes to the GPU", "bytes to the host", "bytes moved"][kind]] += size
    target, source = machine.host_view(dst, size), machine.host_view(src, size)

    def copy():
        still = machine.is_on_gpu(dst, size), machine.is_on_gpu(src, size)
        assert still == on_gpu, "GPU memory was freed while a copy was pending"
        assert not is_pinned or machine.is_pinned(host, size), "so was pinned memory"
        np.copyto(target, source)

    machine.streams[stream].enqueue(copy)


class Device:
    compute_capability = "90"

    def __init__(self, device):
        assert 0 <= device < getDeviceCount()
        self.id, self.pci_bus_id, self._process = device, f"0000:{device:02x}:00.0", os.getpid()

    def use(self):
        assert self._process == os.getpid(), "CUDA was called in a forked child"
        machine.thread.device = self.id
        machine.contexts.add(self.id)


def get_default_memory_pool():
    return SimpleNamespace(free_all_blocks=machine.free_all_blocks)


class RawModule:
    def __init__(self, *, path):
        self._module = Module(path)

    def get_function(self, name):
        assert name in self._module.table

        def launch(grid, block, args):
            machine.calls["kernel launch"] += 1
            machine.current[-1].enqueue(self._module.prepare(name, *grid, *block, args))

        return launch


_nccl_streams = set()


def after_nccl(wait):
    """A real GPU goes on while its host waits for another rank, which may be waiting for NCCL."""

    def finish(*args, **kwargs):
        for stream in _nccl_streams:
            stream.mark()()
        return wait(*args, **kwargs)

    return finish


class NcclCommunicator:
    """Over MPI, when its stream gets there."""

    def __init__(self, ndev, commId, rank):
        from mpi4py import MPI

        self._mpi, self._captured = MPI.COMM_WORLD.Dup(), itertools.count(1)
        assert (ndev, rank) == (self._mpi.size, self._mpi.rank)
        assert set(self._mpi.allgather(commId)) == {commId} and len(commId) == 128

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        from mpi4py import MPI

        nbytes = count * datatype.itemsize
        assert sendbuf == recvbuf and machine.is_on_gpu(sendbuf, nbytes)
        assert machine.streams[stream] is not machine.current[-1], "it would hold up the kernels"
        machine.calls["NCCL allreduce"] += 1
        data = machine.host_view(sendbuf, nbytes).view(datatype)
        _nccl_streams.add(machine.streams[stream])
        capture = machine.streams[stream].captured
        # Calls are numbered as they are captured, which all ranks must do together or not at all.
        occasion = next(self._captured) if capture else 0

        def reduce():
            assert set(self._mpi.allgather(occasion)) == {occasion}, "the ranks captured apart"
            machine.calls["NCCL allreduce in a graph"] += bool(occasion)
            self._mpi.Allreduce(MPI.IN_PLACE, data, getattr(MPI, op))

        machine.streams[stream].enqueue(reduce)


_TYPES = ["INT8", "UINT8", "INT32", "UINT32", "INT64", "UINT64", "FLOAT32", "FLOAT64"]
cuda = SimpleNamespace(
    Device=Device,
    Event=machine.Event,
    Stream=machine.Stream,
    alloc_pinned_memory=machine.pinned,
    get_elapsed_time=machine.get_elapsed_time,
    memory=SimpleNamespace(OutOfMemoryError=machine.OutOfMemoryError),
    nccl=SimpleNamespace(
        available=not os.environ.get(NO_NCCL),
        get_unique_id=lambda: os.urandom(128),
        NcclCommunicator=NcclCommunicator,
        **{f"NCCL_{name}": np.dtype(name.lower()) for name in _TYPES},
        **{f"NCCL_{name}": name for name in ("SUM", "PROD", "MAX", "MIN")},
    ),
    runtime=SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        getDeviceCount=getDeviceCount,
        getDeviceProperties=lambda device: {"name": b"the emulator"},
        memGetInfo=machine.memory_info,
        memcpyAsync=memcpyAsync,
        memcpyHostToDevice=_TO_DEVICE,
        memcpyDeviceToHost=_TO_HOST,
        memcpyDeviceToDevice=_WITHIN,
    ),
)
