"""2-D convolution of NCHW images with OIHW filters, and its two gradients.

The three ops are the partial derivatives of one trilinear form, so the gradient of each is made of
the other two.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array, Gradients, Node, Shape, TensorType, Value, register_op
from gradloom.compiler.ops.product import Product
from gradloom.compiler.ops.type_rules import float_dtype, require, widened
from gradloom.compiler.ops.window import NO_PADDING, Padding, Pair, Window


@dataclass(frozen=True)
class Convolution(Product):
    stride: Pair = (1, 1)
    padding: Padding = NO_PADDING
    dilation: Pair = (1, 1)
    groups: int = 1

    def window(self, filter_shape: Shape) -> Window:
        return Window((filter_shape[2], filter_shape[3]), self.stride, self.padding, self.dilation)

    def _output_shape(self, image: Shape, filter: Shape) -> Shape:
        require(filter[0] % self.groups == 0, f"{self.groups} groups do not divide the filters")
        wanted = filter[1] * self.groups
        require(image[1] == wanted, f"the input has {image[1]} channels; the filter takes {wanted}")
        return (image[0], filter[0], *self.window(filter).output_size(image[2:]))

    def _check(self, first: TensorType, second: TensorType) -> None:
        require(first.rank == second.rank == 4, "needs operands of rank 4")
        require(self.groups > 0, "the number of groups must be positive")
        self._check_precision()
        float_dtype(first, second)

    def _check_gradient(self, grad: TensorType, image: Shape, filter: Shape) -> None:
        expected = self._output_shape(image, filter)
        require(grad.shape == expected, f"the convolution's result has shape {list(expected)}")

    def geometry(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("stride", "padding", "dilation", "groups")}

    def forward(self, image: Value, filter: Value) -> Value:
        return Conv(**self.geometry())(image, filter)

    def to_image(self, grad: Value, filter: Value, like: Value) -> Value:
        size = like.shape[2], like.shape[3]
        return ConvGradInput(size=size, **self.geometry())(grad, filter)

    def to_filter(self, image: Value, grad: Value, like: Value) -> Value:
        kernel = like.shape[2], like.shape[3]
        return ConvGradFilter(kernel=kernel, **self.geometry())(image, grad)

    def _grouped(self, image: Array) -> Array:
        """(batch, group, channel within it, pixel)."""
        n, c, h, w = image.shape
        return image.reshape(n, self.groups, c // self.groups, h * w)

    def _tap(self, filter: Array, tap: Pair) -> Array:
        """(group, output channel, input channel)."""
        outputs, inputs = filter.shape[:2]
        return widened(filter[:, :, *tap]).reshape(self.groups, outputs // self.groups, inputs)


@register_op("conv")
class Conv(Convolution):
    def infer(self, image: TensorType, filter: TensorType) -> TensorType:
        self._check(image, filter)
        return image.with_shape(self._output_shape(image.shape, filter.shape))

    def reference(self, image: Array, filter: Array) -> Array:
        window = self.window(filter.shape)
        taps = window.taps(window.padded(widened(image)))
        total = sum(self._tap(filter, tap) @ self._grouped(view) for tap, view in taps)
        return np.asarray(total, image.dtype).reshape(self._output_shape(image.shape, filter.shape))

    def gradient(self, node: Node, grad: Value) -> Gradients:
        image, filter = node.inputs
        return self.to_image(grad, filter, image), self.to_filter(image, grad, filter)


@register_op("conv_grad_input")
class ConvGradInput(Convolution):
    """The gradient for an image of the given size, also known as transposed convolution."""

    size: Pair = (0, 0)

    def _image_shape(self, grad: Shape, filter: Shape) -> Shape:
        return (grad[0], filter[1] * self.groups, *self.size)

    def infer(self, grad: TensorType, filter: TensorType) -> TensorType:
        self._check(grad, filter)
        require(all(n >= 0 for n in self.size), "the size is negative")
        image = self._image_shape(grad.shape, filter.shape)
        self._check_gradient(grad, image, filter.shape)
        return grad.with_shape(image)

    def reference(self, grad: Array, filter: Array) -> Array:
        window, rows = self.window(filter.shape), self._grouped(widened(grad))
        padded = window.padded(np.zeros(self._image_shape(grad.shape, filter.shape)))
        for tap, view in window.taps(padded):
            view += (self._tap(filter, tap).swapaxes(1, 2) @ rows).reshape(view.shape)
        return window.cropped(padded).astype(grad.dtype)

    def gradient(self, node: Node, grad: Value) -> Gradients:
        source, filter = node.inputs
        return self.forward(grad, filter), self.to_filter(grad, source, filter)


@register_op("conv_grad_filter")
class ConvGradFilter(Convolution):
    """The gradient for a filter of the given kernel size."""

    kernel: Pair = (0, 0)

    def _filter_shape(self, image: Shape, grad: Shape) -> Shape:
        return (grad[1], image[1] // self.groups, *self.kernel)

    def infer(self, image: TensorType, grad: TensorType) -> TensorType:
        self._check(image, grad)
        filter = self._filter_shape(image.shape, grad.shape)
        self._check_gradient(grad, image.shape, filter)
        return image.with_shape(filter)

    def reference(self, image: Array, grad: Array) -> Array:
        result = np.zeros(self._filter_shape(image.shape, grad.shape), image.dtype)
        window, rows = self.window(result.shape), self._grouped(widened(grad))
        for tap, view in window.taps(window.padded(widened(image))):
            products = rows @ self._grouped(view).swapaxes(2, 3)
            result[:, :, *tap] = products.sum(axis=0).reshape(result.shape[:2])
        return result

    def gradient(self, node: Node, grad: Value) -> Gradients:
        image, source = node.inputs
        return self.to_image(source, grad, image), self.forward(image, grad)
