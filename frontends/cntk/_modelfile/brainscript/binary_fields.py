"""The kinds of value in a CNTK 1 file. Each has a method to read it, and one to write it.

Numbers are little-endian, and text is UTF-16 that ends in a zero. Shapes and flags for each axis
are given in Python's order, which is the reverse of the file's.
"""

import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gradloom.compiler.errors import shortened
from gradloom.compiler.ir import Array, Shape
from gradloom.frontends.cntk._modelfile.dictionary import FormatError

_MOST_AXES, _LONGEST_TEXT = 12, 1 << 16
Cut = tuple[int, int, int, int]
"""An axis counted from 1, where a slice of it begins and ends, and its stride."""


class FieldReader:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0
        self.version = 1
        self.dtype: Any = None
        """The present node's. Early files tell it only by the size of a matrix's elements."""

    def _take(self, size: int) -> memoryview:
        if size > len(self._data) - self._at:
            raise FormatError("is cut short")
        self._at += size
        return memoryview(self._data)[self._at - size : self._at]

    def number(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self._take(struct.calcsize(f"<{code}")))[0]

    def _numbers(self, code: str, count: int) -> list[Any]:
        size = struct.calcsize(f"<{code}")
        return [x for (x,) in struct.iter_unpack(f"<{code}", self._take(size * count))]

    def text(self) -> str:
        end = self._data.find(b"\0\0", self._at)
        while end >= 0 and (end - self._at) % 2:
            end = self._data.find(b"\0\0", end + 1)
        if end < 0:
            raise FormatError("is cut short")
        if end - self._at > _LONGEST_TEXT:
            raise FormatError(f"is damaged: the name at byte {self._at} has no end")
        return str(self._take(end + 2 - self._at)[:-2], "utf-16-le", "replace")

    def texts(self) -> list[str]:
        return [self.text() for _ in range(self.number("Q"))]

    def skips(self, mark: str) -> bool:
        """Whether the mark came next."""
        encoded = f"{mark}\0".encode("utf-16-le")
        found = self._data.startswith(encoded, self._at)
        self._at += found * len(encoded)
        return found

    def at_a_node(self) -> bool:
        """Or at the end of them."""
        marks = (f"{mark}\0".encode("utf-16-le") for mark in ("float", "double", "ENodeList"))
        return self._data.startswith(tuple(marks), self._at)

    def expect(self, mark: str) -> None:
        place = self._at
        if (found := self.text()) != mark:
            raise FormatError(f"is damaged: byte {place} has {shortened(repr(found))}, not {mark}")

    def element(self) -> float:
        return float(self.number("d" if self.dtype is np.float64 else "f"))

    def shape(self) -> Shape:
        return tuple(self._numbers("I", self._rank(self.number("I"))))[::-1]

    def _rank(self, rank: int) -> int:
        if not 0 <= rank <= _MOST_AXES:
            raise FormatError(f"is damaged: it has a tensor of {rank} axes")
        return rank

    def shape_or_image(self) -> Shape:
        """The first files have a width, a height and channels of 64 bits each in its place."""
        if any(self._data[self._at + 4 : self._at + 8]) or not self._data[self._at]:
            return self.shape()
        width, height, channels = self._numbers("Q", 3)
        return height, width, channels

    def flags(self) -> list[bool]:
        return self._numbers("?", self._rank(self.number("Q")))[::-1]

    def sizes(self) -> list[int]:
        return self._numbers("Q", self.number("Q"))

    def axis_name(self) -> str:
        if (count := self.number("I")) > 1:
            raise FormatError(f"is damaged: an input has {count} sequence axes")
        return self.text() if count else ""

    def axes(self) -> list[int]:
        return self._numbers("i", self._rank(self.number("i")) if self.version >= 27 else 1)

    def swap_or_order(self) -> dict[str, list[int]]:
        swap = self._numbers("i", 2)
        return {"swap": swap} if any(swap) or self.version < 25 else {"order": self.sizes()}

    def cuts(self) -> list[Cut]:
        cuts = []
        for _ in range(self._rank(self.number("i")) if self.version >= 22 else 1):
            begin, length = self._numbers("q", 2)
            axis = self.number("i") if self.version >= 3 else 1
            cuts.append(
                (axis, begin, begin + length, self.number("i") if self.version >= 27 else 1)
            )
        return cuts

    def matrix(self) -> Array:
        """As (columns, rows), since the file has it column by column."""
        if self.number("c") != b"d":
            raise FormatError("is damaged, or holds a sparse matrix")
        self.expect("BMAT")
        if (size := self.number("Q")) not in (4, 8):
            raise FormatError(f"is damaged: a matrix has elements of {size} bytes")
        self.dtype = np.float32 if size == 4 else np.float64
        _name, _storage, rows, columns = self.text(), self.number("i"), *self._numbers("Q", 2)
        values = np.frombuffer(self._take(size * rows * columns), f"<f{size}")
        self.expect("EMAT")
        return values.reshape(columns, rows)


class FieldWriter:
    """Writes the newest form of each."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self.dtype: Any = np.float32

    def number(self, code: str, *values: Any) -> None:
        self.parts.append(struct.pack(f"<{len(values)}{code}", *values))

    def text(self, *texts: str) -> None:
        self.parts += [f"{text}\0".encode("utf-16-le") for text in texts]

    def texts(self, texts: Sequence[str]) -> None:
        self.number("Q", len(texts))
        self.text(*texts)

    def element(self, value: float) -> None:
        self.number("d" if self.dtype is np.float64 else "f", value)

    def shape(self, shape: Shape) -> None:
        self.number("I", len(shape), *shape[::-1])

    shape_or_image = shape

    def flags(self, flags: Sequence[bool]) -> None:
        self.number("Q", len(flags))
        self.number("?", *flags[::-1])

    def sizes(self, sizes: Sequence[int]) -> None:
        self.number("Q", len(sizes), *sizes)

    def axis_name(self, name: str) -> None:
        self.number("I", 1)
        self.text(name)

    def axes(self, axes: Sequence[int]) -> None:
        self.number("i", len(axes), *axes)

    def swap_or_order(self, axes: dict[str, list[int]]) -> None:
        self.number("i", *axes.get("swap", (0, 0)))
        if "order" in axes:
            self.sizes(axes["order"])

    def cuts(self, cuts: Iterable[Cut]) -> None:
        self.number("i", len(cuts := list(cuts)))
        for axis, begin, end, stride in cuts:
            self.number("q", begin, end - begin)
            self.number("i", axis, stride)

    def matrix(self, value: Array) -> None:
        rows = value.shape[-1] if value.ndim else 1
        self.parts.append(b"d")
        self.text("BMAT")
        self.number("Q", value.itemsize)
        self.text("unnamed")
        self.number("i", 0)
        self.number("Q", rows, value.size // rows)
        self.parts.append(value.astype(f"<f{value.itemsize}").tobytes())
        self.text("EMAT")
