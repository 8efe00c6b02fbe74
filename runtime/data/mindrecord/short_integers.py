"""Arrays of integers, each in as few of 1, 2, 4 or 8 bytes as it needs.

A 4-byte count comes first, then two bits for each one's width, and then the numbers.
"""

from collections.abc import Sequence

import numpy as np

from gradloom.compiler.ir import Array

_BITS = np.array([6, 4, 2, 0], np.uint8)
_WIDTHS = (1 << (np.arange(256)[:, np.newaxis] >> _BITS & 3)).astype(np.uint8)
"""The four widths that each byte of the map stands for."""
_AT_ONCE = 1 << 12
"""Numbers whose working arrays are small enough for the allocator to reuse."""
_LIMITS = np.array([2**7, 2**15, 2**31])
_BYTES_KEPT = np.arange(8) < np.array([[1], [2], [4], [8]])


def shorten(values: Array) -> bytes:
    wide = values.astype("<i8", order="C").ravel()
    codes = np.zeros(-(-len(wide) // 4) * 4, np.uint8)
    codes[: len(wide)] = _LIMITS.searchsorted(np.maximum(wide, ~wide), side="right")
    widths = (codes.reshape(-1, 4) << _BITS).sum(axis=1, dtype=np.uint8)
    numbers = wide.view(np.uint8).reshape(-1, 8)[_BYTES_KEPT[codes[: len(wide)]]]
    return b"".join([len(wide).to_bytes(4), widths.tobytes(), numbers.tobytes()])


def widen(arrays: Sequence[bytes | memoryview], dtype: np.dtype[np.generic]) -> Array:
    """A matrix of arrays that have one count. Many cost little more than one."""
    count = int.from_bytes(arrays[0][:4])
    start = 4 + -(-count // 4)
    if len(arrays[0]) < start + count:
        raise ValueError("an array of integers is cut short")
    maps = b"".join([array[4:start] for array in arrays])
    # Each number is read as the top of the word that ends with it, so a word goes before the first.
    numbers = b"".join([bytes(8), *[array[start:] for array in arrays]])
    if len(numbers) == 8 + count * len(arrays) and maps.count(0) == len(maps):
        return np.frombuffer(numbers, np.int8)[8:].astype(dtype).reshape(len(arrays), count)
    widths = _WIDTHS.take(np.frombuffer(maps, np.uint8), axis=0).reshape(len(arrays), -1)[:, :count]
    return _unpacked(numbers, widths.ravel(), dtype).reshape(widths.shape)


def _unpacked(numbers: bytes, widths: Array, dtype: np.dtype[np.generic]) -> Array:
    size, done = dtype.itemsize, 0
    words: Array = np.ndarray((len(numbers) - 7,), dtype, numbers, 8 - size, (1,))
    values: Array = np.empty(len(widths), dtype)
    for at in range(0, len(widths), _AT_ONCE):
        ends = widths[at : at + _AT_ONCE].astype(np.intp)
        last = int(ends.cumsum(out=ends)[-1])
        words[done : done + last + 1].take(ends, out=values[at : at + _AT_ONCE], mode="clip")
        done += last
    if done != len(numbers) - 8:
        raise ValueError("an array of integers does not fill its space")
    values >>= 8 * (size - widths)
    return values
