"""Products of u8 activations and i8 weights, summed exactly in i32."""

import numpy as np

from gradloom.compiler.errors import OpTypeError
from gradloom.compiler.ir import Array, DType, TensorType, register_op
from gradloom.compiler.ops.convolution import Conv
from gradloom.compiler.ops.matmul import Matmul


def _as_floats(activations: TensorType, weights: TensorType) -> list[TensorType]:
    if (activations.dtype, weights.dtype) != (DType.U8, DType.I8):
        raise OpTypeError("needs u8 activations and i8 weights")
    return [TensorType(DType.F64, x.shape) for x in (activations, weights)]


def _wrapped(exact: Array) -> Array:
    return exact.astype(np.int64).astype(np.int32)


@register_op("conv_integer")
class ConvInteger(Conv):
    """The padding holds the third operand, a u8 scalar: the level that stands for zero."""

    def infer(self, image: TensorType, filter: TensorType, fill: TensorType) -> TensorType:  # type: ignore[override]
        if fill != TensorType(DType.U8):
            raise OpTypeError("the padding's value must be u8[]")
        return TensorType(DType.I32, super().infer(*_as_floats(image, filter)).shape)

    def reference(self, image: Array, filter: Array, fill: Array) -> Array:  # type: ignore[override]
        weights = filter.astype(np.float64)
        centred = super().reference(image.astype(np.float64) - fill, weights)
        return _wrapped(centred + fill * weights.sum(axis=(1, 2, 3)).reshape(-1, 1, 1))


@register_op("matmul_integer")
class MatmulInteger(Matmul):
    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        return TensorType(DType.I32, super().infer(*_as_floats(a, b)).shape)

    def reference(self, a: Array, b: Array) -> Array:
        return _wrapped(super().reference(a.astype(np.float64), b.astype(np.float64)))
