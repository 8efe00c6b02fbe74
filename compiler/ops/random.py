"""Counter-based random numbers: pure functions of a key, which the caller keeps as state."""

import math
from typing import Any

import numpy as np

from gradloom.compiler.ir import (
    Array,
    CompositeOp,
    DType,
    Gradients,
    Node,
    Shape,
    TensorType,
    Value,
    register_op,
)
from gradloom.compiler.ops.constants import Iota
from gradloom.compiler.ops.elementwise import cast
from gradloom.compiler.ops.shape import reshape
from gradloom.compiler.ops.type_rules import require, require_shape


def _mix(x: Any) -> Any:
    """A bijection on 32 bits in which every input bit affects every output bit.

    The multipliers are those of Chris Wellons's public-domain `lowbias32`.
    """
    x = (x ^ (x >> 16)) * 0x7FEB352D
    x = (x ^ (x >> 15)) * 0x846CA68B
    return x ^ (x >> 16)


def _random_bits(position: Any, seed: Any, counter: Any) -> Any:
    """24 bits. The same expression serves arrays and graph values."""
    first = _mix(_mix(counter) ^ seed)
    second = _mix(first + seed + 0x9E3779B9)
    return _mix(_mix(position + first) ^ second) >> 8


@register_op("random_uniform")
class RandomUniform(CompositeOp):
    """float32 values in [0, 1), fixed by two u32 scalars: a seed and a counter."""

    shape: Shape

    def infer(self, seed: TensorType, counter: TensorType) -> TensorType:
        require(seed == counter == TensorType(DType.U32), "the seed and counter must be u32[]")
        require_shape(self.shape)
        return TensorType(DType.F32, self.shape)

    def reference(self, seed: Array, counter: Array) -> Array:
        position = np.arange(math.prod(self.shape), dtype=np.uint32)
        bits = _random_bits(position, seed.reshape(1), counter.reshape(1))
        return np.asarray(bits * 2.0**-24, np.float32).reshape(self.shape)

    def decompose(self, seed: Value, counter: Value) -> Value:
        return self.at(reshape(Iota(math.prod(self.shape), DType.U32)(), self.shape), seed, counter)

    @staticmethod
    def at(position: Value, seed: Value, counter: Value) -> Value:
        """Only the elements at these places in the flattened result."""
        return cast(cast(_random_bits(position, seed, counter), DType.I32), DType.F32) * 2.0**-24

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return None, None
