"""Transforms that change how an image is held: its encoding, type, scale and order of axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.frontends.mindspore.dataset.transforms.transform_base import StackTransform, Transform
from gradloom.frontends.mindspore.dataset.transforms.transforms import TypeCast, numpy_type
from gradloom.frontends.mindspore.dataset.vision.utils import ConvertMode
from gradloom.runtime.data.images import color
from gradloom.runtime.data.images.decode import decode
from gradloom.runtime.data.images.pictures import Picture, like, size_of, to_pillow

__all__ = [
    "HWC2CHW",
    "ConvertColor",
    "Decode",
    "HsvToRgb",
    "LinearTransformation",
    "Normalize",
    "NormalizePad",
    "Rescale",
    "RgbToHsv",
    "ToNumpy",
    "ToPIL",
    "ToTensor",
    "ToType",
]


class Decode(Transform):
    def __init__(self, to_pil: bool = False) -> None:
        self.to_pil = self.needs_python = arguments.flag("to_pil", to_pil)

    def apply(self, value: Any) -> Picture:
        return decode(value, whole=True) if self.to_pil else np.array(decode(value))


class ToPIL(Transform):
    needs_python = True

    def apply(self, value: Picture) -> Image.Image:
        return to_pillow(value)


class ToNumpy(StackTransform):
    needs_python = True

    def on_stack(self, stack: Array) -> Array:
        return stack


class ToType(TypeCast):
    """`TypeCast`, under its name among the image transforms."""


class Rescale(StackTransform):
    def __init__(self, rescale: float, shift: float) -> None:
        self.rescale = float(arguments.number("rescale", rescale))
        self.shift = float(arguments.number("shift", shift))

    def on_stack(self, stack: Array) -> Array:
        values = stack.astype(np.float32)
        values *= self.rescale
        values += self.shift
        return values


class Normalize(StackTransform):
    takes_frames = True

    def __init__(self, mean: Sequence[float], std: Sequence[float], is_hwc: bool = True) -> None:
        self.mean = np.array(mean, np.float32, ndmin=1)
        self.std = np.array(std, np.float32, ndmin=1)
        self.is_hwc = arguments.flag("is_hwc", is_hwc)
        if self.mean.shape != self.std.shape or not (self.std > 0).all():
            raise bad_value(f"std must have a positive number for each of the means {mean}")

    def on_stack(self, stack: Array) -> Array:
        return color.normalize(stack, self.mean, self.std, channels_last=self.is_hwc)


class NormalizePad(Normalize):
    """Also adds a channel of zeros."""

    def __init__(
        self,
        mean: Sequence[float],
        std: Sequence[float],
        dtype: str = "float32",
        is_hwc: bool = True,
    ) -> None:
        super().__init__(mean, std, is_hwc)
        self.dtype = np.dtype(dtype)

    def on_stack(self, stack: Array) -> Array:
        axis = 3 if self.is_hwc else 1
        values = super().on_stack(stack if stack.ndim == 4 else np.expand_dims(stack, axis))
        return np.insert(values.astype(self.dtype), values.shape[axis], 0, axis)


class HWC2CHW(StackTransform):
    def on_stack(self, stack: Array) -> Array:
        size_of(stack[0])
        return stack if stack.ndim == 3 else stack.transpose(0, 3, 1, 2)


class ToTensor(StackTransform):
    """Channels first, and divided by 255."""

    def __init__(self, output_type: Any = np.float32) -> None:
        self.output_type = numpy_type(output_type)

    def on_stack(self, stack: Array) -> Array:
        planes = stack.reshape(len(stack), *size_of(stack[0]), -1).transpose(0, 3, 1, 2)
        values = planes.astype(np.result_type(self.output_type, np.float32), order="C")
        values /= 255
        return values.astype(self.output_type, copy=False)


class LinearTransformation(Transform):
    """Flattens an image, subtracts a mean and multiplies by a matrix, as whitening does."""

    needs_python = True

    def __init__(self, transformation_matrix: Array, mean_vector: Array) -> None:
        self.matrix, self.mean = np.asarray(transformation_matrix), np.asarray(mean_vector)
        if self.matrix.shape != (self.mean.size,) * 2:
            raise bad_value(f"a matrix of {self.matrix.shape} does not fit {self.mean.size} means")

    def apply(self, value: Any) -> Array:
        return np.reshape((np.ravel(value) - self.mean) @ self.matrix, np.shape(value))


class ConvertColor(Transform):
    def __init__(self, convert_mode: ConvertMode) -> None:
        self.convert_mode = ConvertMode(convert_mode)
        before, self._after = self.convert_mode.name.removeprefix("COLOR_").split("2")
        self._before = "Y" if before == "GRAY" else before

    def apply(self, value: Any) -> Array:
        pixels = np.asarray(value).reshape(*size_of(value), -1)
        if pixels.shape[2] != len(self._before):
            raise bad_value(f"{self.convert_mode.name} cannot take an image of {pixels.shape}")
        planes = dict(zip(self._before, np.moveaxis(pixels, 2, 0), strict=True))
        if self._after == "GRAY":
            return like(pixels, 0.299 * planes["R"] + 0.587 * planes["G"] + 0.114 * planes["B"])
        opaque = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
        planes.setdefault("A", np.full_like(pixels[..., 0], opaque))
        return np.dstack([planes[name if name in planes else "Y"] for name in self._after])


class RgbToHsv(StackTransform):
    """For an image or a batch of them, with values from 0 to 1."""

    needs_python = True
    _convert = staticmethod(color.rgb_to_hsv)

    def __init__(self, is_hwc: bool = False) -> None:
        self.is_hwc = arguments.flag("is_hwc", is_hwc)

    def on_stack(self, stack: Array) -> Array:
        axis = -1 if self.is_hwc else -3
        return np.moveaxis(self._convert(np.moveaxis(stack, axis, -1)), -1, axis)


class HsvToRgb(RgbToHsv):
    _convert = staticmethod(color.hsv_to_rgb)
