"""Host memory that generated kernels may read and write."""

import ctypes
import mmap
from contextlib import suppress

import numpy as np

from gradloom.compiler.errors import TooLargeError
from gradloom.compiler.ir import Array, Layout, TensorType
from gradloom.compiler.ir.types import ALIGNMENT, other_axes, row_major, strides_of
from gradloom.runtime.system import resources

SLACK = 256
"""Bytes past the end, because a vector load at the end of a tensor may run over it."""
_HUGE_PAGE = 2 << 20


def require(nbytes: int, what: str) -> None:
    """Linux lends memory that it lacks, and kills the process when that is used. So ask first."""
    if nbytes > (limit := resources.memory_limit()):
        raise TooLargeError(
            f"{what} needs {nbytes:,} bytes of memory, but this process can have {limit:,}. "
            "Try a smaller batch"
        )


def allocate(nbytes: int) -> Array:
    """Zeroed, aligned bytes. Large blocks ask for huge pages, and cost nothing until touched."""
    if nbytes < _HUGE_PAGE:
        block, alignment = np.zeros(nbytes + ALIGNMENT + SLACK, np.uint8), ALIGNMENT
        start = -block.ctypes.data % alignment
        return block[start : start + nbytes]
    try:
        pages = mmap.mmap(-1, nbytes + _HUGE_PAGE + SLACK, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except (OSError, OverflowError):
        raise TooLargeError(f"cannot allocate {nbytes:,} bytes") from None
    block = np.frombuffer(pages, np.uint8)
    start = -block.ctypes.data % _HUGE_PAGE
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE, start, nbytes - nbytes % _HUGE_PAGE)
    return block[start : start + nbytes]


def view(memory: Array, type: TensorType, layout: Layout, offset: int = 0) -> Array:
    """A tensor in logical axis order, over bytes that hold it in the given layout."""
    strides = [step * type.dtype.itemsize for step in strides_of(type.shape, layout)]
    return np.ndarray(type.shape, type.dtype.numpy, memory, offset, strides)


def layout_of(array: Array) -> Layout:
    """The order in which its axes lie. Row-major for one that repeats or reverses elements."""
    moving = [axis for axis, extent in enumerate(array.shape) if extent != 1]
    ordered = sorted(moving, key=lambda axis: -array.strides[axis])
    if ordered == moving or array.strides[ordered[-1]] <= 0:
        return row_major(array.ndim)
    return (*other_axes(array.ndim, *moving), *ordered)


def is_dense(array: Array) -> bool:
    """Whether its elements lie side by side in some layout."""
    return array.flags.c_contiguous or array.transpose(layout_of(array)).flags.c_contiguous


def stored(array: Array, layout: Layout) -> Array:
    """A copy in memory of its own."""
    type = TensorType.of(array)
    copy = view(allocate(type.nbytes), type, layout)
    copy[...] = array
    return copy


def as_bytes(array: Array) -> Array:
    """The bytes under a `view`, in the order in which they lie."""
    return np.ravel(array, "K").view(np.uint8)


def address(array: Array) -> int:
    return array.ctypes.data


def keep_forever(thing: object) -> None:
    """For what native threads use until the process ends, after the interpreter has."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
