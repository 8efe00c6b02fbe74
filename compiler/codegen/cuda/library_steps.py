"""The steps of a GPU kernel that are calls of NVIDIA's libraries. Distances are in elements."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Literal

from gradloom.compiler.codegen.loops.instructions import Place, Workspace
from gradloom.compiler.ir import DType, Shape
from gradloom.compiler.ir.types import CHANNELS_LAST, strides_of
from gradloom.compiler.ops.window import Padding, Pair

OPERAND_ALIGNMENT = 16
"""Bytes. cuDNN requires it of every address, and tensor cores of every pixel."""


@dataclass(frozen=True)
class Matrices:
    """A batch of column-major matrices, as cuBLAS takes them."""

    place: Place
    start: int
    transposed: bool
    leading: int
    batch_stride: int


@dataclass(frozen=True)
class Gemm:
    """c = a b + addend + bias, for each of a batch. `c` has m rows and n columns."""

    dtype: DType
    m: int
    n: int
    k: int
    batch: int
    a: Matrices
    b: Matrices
    c: Matrices
    widens: bool = False
    """Whether `c` is float32, although the factors have 16 bits."""
    addend: Matrices | None = None
    bias: Place | None = None
    """An element for each row, from its start. Like the addend, it has the type of `c`."""

    @property
    def result_dtype(self) -> DType:
        return DType.F32 if self.widens else self.dtype

    @property
    def is_plain(self) -> bool:
        return not (self.addend or self.bias)

    @property
    def elements(self) -> int:
        """Read and written, counted in the size of the factors'."""
        results = self.m * self.n * (1 + self.widens) * (1 + bool(self.addend))
        return self.batch * (self.m * self.k + self.k * self.n + results)


@dataclass(frozen=True)
class Interleaved:
    """A dense tensor of rank 4 whose second axis, the channels, lies last."""

    place: Place
    start: int
    shape: Shape


@dataclass(frozen=True)
class Convolve:
    """One of a convolution's three tensors, or its gradient, from the other two."""

    dtype: DType
    computes: Literal["image", "filter", "result"]
    image: Interleaved
    filter: Interleaved
    result: Interleaved
    stride: Pair
    padding: Padding
    dilation: Pair
    scratch: Workspace

    @property
    def tensors(self) -> tuple["Strided", ...]:
        return tuple(
            Strided(x.place, x.start, self.dtype, x.shape, strides_of(x.shape, CHANNELS_LAST))
            for x in (self.image, self.filter, self.result)
        )

    @property
    def elements(self) -> int:
        return sum(math.prod(x.shape) for x in (self.image, self.filter, self.result))


@dataclass(frozen=True)
class Strided:
    place: Place
    start: int
    dtype: DType
    shape: Shape
    strides: tuple[int, ...]


@dataclass(frozen=True)
class Attend:
    """Attention, or its gradients."""

    dtype: DType
    scale: float
    is_causal: bool
    tensors: tuple[Strided, ...]
    """The op's operands, and then its results."""
    scratch: Workspace

    @property
    def elements(self) -> int:
        return sum(math.prod(x.shape) for x in self.tensors)


LibraryStep = Gemm | Convolve | Attend


def mapped(item: Any, function: Callable[[Any], Any]) -> Any:
    """A library's step with the function applied to each of its places and numbers."""
    if type(item) is tuple:
        return tuple(mapped(part, function) for part in item)
    if is_dataclass(item) and not isinstance(item, Place | type):
        return replace(
            item, **{x.name: mapped(getattr(item, x.name), function) for x in fields(item)}
        )
    return function(item)
