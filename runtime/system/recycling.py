"""Memory for large results, which is used again once nothing looks at it.

The C library hands freed blocks back to the system, and a new page costs more to touch than a
kernel takes to fill it. Each change here is one operation on a list or a dict, so there is no lock
for a fork or a finalizer to find held.
"""

import ctypes
import mmap
import weakref
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.runtime.system import memory, resources

LEAST_BYTES = 32 << 10
"""Copying a smaller tensor is quicker than finding it memory and telling a kernel of that."""
_MOST_IDLE_BYTES, _SHARE_OF_MEMORY = 256 << 20, 32


class _Block(NamedTuple):
    bytes: Any
    """No array, so that NumPy makes the array over it the base of all that array's views."""
    address: int
    size: int


class _Lease(weakref.ref[Array]):
    __slots__ = ("block", "key")
    block: _Block
    key: int


class Recycler:
    def __init__(self, most_idle_bytes: int) -> None:
        self.idle_bytes, self._most_idle_bytes = 0, most_idle_bytes
        self._idle: dict[int, list[_Block]] = {}
        self._leases: dict[int, _Lease] = {}
        """By the id of each array."""

    def like(self, model: Array) -> tuple[Array, int]:
        """An unfilled array with a dense one's type and layout, and its address."""
        block = self._take(_size_class(model.nbytes))
        array: Array = np.ndarray(model.shape, model.dtype, block.bytes, 0, model.strides)
        lease = self._leases[id(array)] = _Lease(array, self._give_back)
        lease.block, lease.key = block, id(array)
        return array, block.address

    def readable_address(self, array: Array) -> int | None:
        """Of a dense array, if a kernel may read it where it is, and a little past its end."""
        if lease := self._leases.get(id(array)):
            return lease.block.address
        start = memory.address(array)
        is_safe = -(start + array.nbytes) % mmap.PAGESIZE >= memory.SLACK
        return (
            start if array.flags.aligned and (is_safe or id(array.base) in self._leases) else None
        )

    def _take(self, size: int) -> _Block:
        try:
            block = self._idle[size].pop()
        except (KeyError, IndexError):
            fresh = memory.allocate(size)
            return _Block(
                (ctypes.c_char * size).from_buffer(fresh.data), memory.address(fresh), size
            )
        self.idle_bytes -= size
        return block

    def _give_back(self, lease: _Lease) -> None:
        block = self._leases.pop(lease.key).block
        if block.size <= self._most_idle_bytes:
            if self.idle_bytes + block.size > self._most_idle_bytes:
                self._idle, self.idle_bytes = {}, 0
            self._idle.setdefault(block.size, []).append(block)
            self.idle_bytes += block.size


def _size_class(nbytes: int) -> int:
    """Four to an octave, so that tensors whose sizes vary share blocks."""
    step = 1 << max(nbytes.bit_length() - 3, 0)
    return -(-nbytes // step) * step


@cache
def recycler() -> Recycler:
    return Recycler(min(_MOST_IDLE_BYTES, resources.memory_limit() // _SHARE_OF_MEMORY))
