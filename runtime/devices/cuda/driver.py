"""Everything that touches CuPy and NCCL."""

import ctypes.util
import socket
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.errors import DeviceError
from gradloom.compiler.ir import Array, DType
from gradloom.runtime.devices import may_use_cuda, note_cuda_start

INSTALL = "Install Gradloom with its extra for CUDA: pip install '.[cuda]'"
Block = Any
"""Bytes of GPU memory, as a flat CuPy array. A slice of one is a block too."""
Stream = Any
Event = Any
Function = Any
_NCCL_TYPES = {
    **{DType.I8: "INT8", DType.U8: "UINT8", DType.I32: "INT32", DType.U32: "UINT32"},
    **{DType.I64: "INT64", DType.U64: "UINT64", DType.F32: "FLOAT32", DType.F64: "FLOAT64"},
}


class GpuMemoryError(MemoryError):
    pass


def has_driver() -> bool:
    return Path("/proc/driver/nvidia/version").exists() or bool(ctypes.util.find_library("cuda"))


def _require_unforked() -> None:
    if not may_use_cuda():
        raise DeviceError("this process was forked from one that had started CUDA")


def gpu_count() -> int:
    """Raises DeviceError, which says what to install, if there is none to use."""
    _require_unforked()
    try:
        import cupy
    except ImportError as error:
        driver = "" if has_driver() else ". This machine has no NVIDIA driver either"
        reason = str(error).strip().partition("\n")[0]
        raise DeviceError(f"CuPy cannot be imported ({reason}). {INSTALL}{driver}") from None
    try:
        count = int(cupy.cuda.runtime.getDeviceCount())
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise DeviceError(
            f"no GPU can be used ({error}). CUDA 13 needs an NVIDIA driver of version 580 or later"
        ) from None
    note_cuda_start()
    return count


def address(block: Block) -> int:
    return int(block.data.ptr)


class Gpu:
    """One GPU. Kernels run on `stream`, and every call must be made inside `current()`."""

    def __init__(self, number: int) -> None:
        if number >= (count := gpu_count()):
            raise DeviceError(f"there is no GPU {number}; this process can see {count}")
        import cupy

        self._cupy, self._cuda, self._runtime = cupy, cupy.cuda, cupy.cuda.runtime
        self._device, self.lock = cupy.cuda.Device(number), threading.RLock()
        self._cubins = tempfile.TemporaryDirectory(prefix="gradloom-cubins-")
        self.architecture = f"sm_{self._device.compute_capability}"
        self.identity = f"{socket.gethostname()} {self._device.pci_bus_id}"
        self.name = self._runtime.getDeviceProperties(number)["name"].decode()
        self.make_room: Callable[[], None] = lambda: None
        """Frees what need not lie on the GPU. It is called before an allocation fails."""
        self._device.use()
        self.stream = self.new_stream()

    @contextmanager
    def current(self) -> Iterator[None]:
        """CUDA's current device and stream belong to a thread, and a capture to a stream."""
        _require_unforked()
        # CuPy's `with` would go back to GPU 0 afterwards, and so make a context there.
        self._device.use()
        with self.lock, self.stream:
            yield

    @contextmanager
    def released(self) -> Iterator[None]:
        """Inside `current()`, around a wait for Python code that may need the GPU on any thread."""
        self.lock.release()
        try:
            yield
        finally:
            self.lock.acquire()

    def memory(self) -> tuple[int, int]:
        """Bytes free, and in all."""
        free, total = self._runtime.memGetInfo()
        return free, total

    def allocate(self, nbytes: int) -> Block:
        """It may be dropped while work on `stream` still uses it: only later work gets it again."""
        with suppress(self._cuda.memory.OutOfMemoryError):
            return self._cupy.empty(nbytes, np.uint8)
        self.make_room()
        try:
            return self._cupy.empty(nbytes, np.uint8)
        except self._cuda.memory.OutOfMemoryError:
            raise GpuMemoryError from None

    def allocate_arena(self, nbytes: int) -> Block:
        """The one that it replaces goes back to the driver, which the libraries allocate from."""
        self._cupy.get_default_memory_pool().free_all_blocks()
        return self.allocate(nbytes)

    def pinned(self, nbytes: int) -> Array:
        """Host bytes that the GPU can copy while the host goes on."""
        return np.frombuffer(self._cuda.alloc_pinned_memory(max(nbytes, 1)), np.uint8, nbytes)

    def copy(self, target: Block | Array, source: Block | Array, stream: Stream = None) -> None:
        """Queue a copy of all of `source`. A host array is flat bytes, and must outlive it."""
        runtime, hosts = self._runtime, [isinstance(x, np.ndarray) for x in (target, source)]
        kind = runtime.memcpyDeviceToDevice
        if any(hosts):
            kind = runtime.memcpyDeviceToHost if hosts[0] else runtime.memcpyHostToDevice
        ends = [
            x.ctypes.data if on else address(x)
            for x, on in zip((target, source), hosts, strict=True)
        ]
        if source.nbytes:
            runtime.memcpyAsync(*ends, source.nbytes, kind, (stream or self.stream).ptr)

    def new_stream(self) -> Stream:
        return self._cuda.Stream(non_blocking=True)

    def new_event(self, *, timed: bool = False) -> Event:
        return self._cuda.Event(disable_timing=not timed)

    def seconds_between(self, start: Event, end: Event) -> float:
        end.synchronize()
        return float(self._cuda.get_elapsed_time(start, end)) / 1e3

    def load(self, name: str, cubin: bytes) -> Callable[[str], Function]:
        """Gives a module's functions by name. CuPy tells modules apart by their paths."""
        path = Path(self._cubins.name) / f"{name}.cubin"
        if not path.exists():
            path.write_bytes(cubin)
        function: Callable[[str], Function] = self._cupy.RawModule(path=str(path)).get_function
        return function

    def launch(
        self, function: Function, blocks: int, threads: int, arguments: Sequence[Any]
    ) -> None:
        """An argument is a block or a NumPy scalar. Nothing checks them against the signature."""
        function((blocks,), (threads,), tuple(arguments))

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Record what a function queues, and run none of it. Gives one that queues it all."""
        self.stream.begin_capture()
        try:
            enqueue()
        finally:
            graph = self.stream.end_capture()
        return lambda: graph.launch(self.stream)


class Nccl:
    """All the ranks of the job, each with a GPU of its own."""

    def __init__(self, ranks: int, name: str, rank: int) -> None:
        self._module = _nccl()
        self._communicator = self._module.NcclCommunicator(ranks, bytes.fromhex(name), rank)
        # Never freed, even at exit: that would wait for ever on the graphs that have captured it.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._communicator))

    @staticmethod
    def new_name() -> str | None:
        """What one rank must tell the others. None if NCCL is not installed."""
        return bytes(_nccl().get_unique_id()).hex() if _nccl().available else None

    @staticmethod
    def reduces(dtype: DType) -> bool:
        return dtype in _NCCL_TYPES

    def reduce_in_place(self, block: Block, dtype: DType, reduction: str, stream: Stream) -> None:
        codes = [
            getattr(self._module, f"NCCL_{x}") for x in (_NCCL_TYPES[dtype], reduction.upper())
        ]
        start, count = address(block), block.nbytes // dtype.itemsize
        self._communicator.allReduce(start, start, count, *codes, stream.ptr)


def _nccl() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns if the library is absent.
        from cupy.cuda import nccl
    return nccl
