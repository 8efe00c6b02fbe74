"""The steps of a GPU kernel that are calls of NVIDIA's libraries. Distances are in elements."""

import math
from dataclasses import dataclass
from typing import Literal

from gradloom.compiler.codegen.loops.instructions import Place, Workspace
from gradloom.compiler.ir import DType, Shape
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
    """c = a b, for each of a batch. `c` has m rows and n columns."""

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

    @property
    def elements(self) -> int:
        return self.batch * (self.m * self.k + self.k * self.n + self.m * self.n)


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
    def elements(self) -> int:
        return sum(math.prod(x.shape) for x in (self.image, self.filter, self.result))


LibraryStep = Gemm | Convolve
