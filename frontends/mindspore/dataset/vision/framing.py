"""Transforms that resize, crop, pad or flip."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.frontends.mindspore.dataset.transforms.transform_base import (
    Sometimes,
    StackTransform,
    Transform,
)
from gradloom.frontends.mindspore.dataset.vision import utils
from gradloom.frontends.mindspore.dataset.vision.utils import Border, Inter, SliceMode
from gradloom.runtime.data.images import geometry
from gradloom.runtime.data.images.decode import decode
from gradloom.runtime.data.images.geometry import Box, Margins
from gradloom.runtime.data.images.pictures import Picture, size_of
from gradloom.runtime.data.images.resize import resize, resize_stack

__all__ = [
    "CenterCrop",
    "Crop",
    "FiveCrop",
    "HorizontalFlip",
    "Pad",
    "PadToSize",
    "RandomCrop",
    "RandomCropDecodeResize",
    "RandomHorizontalFlip",
    "RandomResize",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "ResizedCrop",
    "SlicePatches",
    "TenCrop",
    "VerticalFlip",
]

Size = int | Sequence[int]


class Resize(StackTransform):
    """To (height, width), or so that the shorter side has the one size given."""

    takes_frames = True
    _round_longer_side = False

    def __init__(self, size: Size, interpolation: Inter = Inter.LINEAR) -> None:
        self.size = utils.pair("size", size)
        self._keeps_aspect = np.size(size) == 1
        self._method = utils.resize_method(interpolation)

    def apply(self, value: Picture) -> Picture:
        return resize(value, *self._target(value), self._method)

    def on_stack(self, stack: Array) -> Array:
        return resize_stack(stack, *self._target(stack[0]), self._method)

    def _target(self, picture: Picture) -> tuple[int, int]:
        if not self._keeps_aspect:
            return self.size
        sides = size_of(picture)
        bias = min(sides) // 2 if self._round_longer_side else 0
        height, width = ((side * self.size[0] + bias) // min(sides) for side in sides)
        return height, width


class RandomResize(Transform):
    """Resizes by a method that is drawn for each image."""

    def __init__(self, size: Size) -> None:
        methods = Inter.NEAREST, Inter.LINEAR, Inter.CUBIC, Inter.AREA
        self._choices = [Resize(size, method) for method in methods]

    def apply(self, value: Picture) -> Picture:
        return self.random.choice(self._choices).apply(value)


class Crop(Transform):
    def __init__(self, coordinates: Sequence[int], size: Size) -> None:
        self.box = Box(*utils.pair("coordinates", coordinates, 0), *utils.pair("size", size))

    def apply(self, value: Picture) -> Picture:
        return geometry.crop(value, self.box)


class ResizedCrop(Crop):
    def __init__(
        self,
        top: int,
        left: int,
        height: int,
        width: int,
        size: Size,
        interpolation: Inter = Inter.BILINEAR,
    ) -> None:
        super().__init__((top, left), (height, width))
        self._resize = Resize(utils.pair("size", size), interpolation)

    def apply(self, value: Picture) -> Picture:
        return self._resize.apply(super().apply(value))


class CenterCrop(Transform):
    """An image that is too small is padded with zeros."""

    takes_frames = True

    def __init__(self, size: Size) -> None:
        self.size = utils.pair("size", size)

    def apply(self, value: Picture) -> Picture:
        spare = [old - new for old, new in zip(size_of(value), self.size, strict=True)]
        if isinstance(value, Image.Image):
            top, left = (round(amount / 2) for amount in spare)
            return value.crop((left, top, left + self.size[1], top + self.size[0]))
        if min(spare) < 0:
            rows, columns = (max(-amount, 0) for amount in spare)
            margins = Margins((columns + 1) // 2, (rows + 1) // 2, columns // 2, rows // 2)
            value = geometry.pad(value, margins)
        top, left = (max(amount, 0) // 2 for amount in spare)
        return geometry.crop(value, Box(top, left, *self.size))


class FiveCrop(CenterCrop):
    """The four corners and the centre, as five columns."""

    def apply(self, value: Picture) -> Any:
        bottom, right = (old - new for old, new in zip(size_of(value), self.size, strict=True))
        corners = (Box(top, left, *self.size) for top in (0, bottom) for left in (0, right))
        return *(geometry.crop(value, box) for box in corners), super().apply(value)


class TenCrop(FiveCrop):
    def __init__(self, size: Size, use_vertical_flip: bool = False) -> None:
        super().__init__(size)
        self.use_vertical_flip = arguments.flag("use_vertical_flip", use_vertical_flip)

    def apply(self, value: Picture) -> Any:
        flipped = geometry.flip(value, horizontal=not self.use_vertical_flip)
        return super().apply(value) + super().apply(flipped)


class Pad(Transform):
    """By one number, by (left and right, top and bottom), or by (left, top, right, bottom)."""

    _pair_is_before_and_after = False

    def __init__(
        self, padding: Size, fill_value: Size = 0, padding_mode: Border = Border.CONSTANT
    ) -> None:
        amounts = list(padding) if isinstance(padding, list | tuple) else [padding]
        if len(amounts) not in (1, 2, 4):
            raise bad_value(f"padding must have 1, 2 or 4 numbers, not {padding}")
        if len(amounts) == 2 and self._pair_is_before_and_after:
            amounts = [amounts[0], *amounts, amounts[1]]
        self.margins = Margins(*(arguments.integer("padding", n, 0) for n in (amounts * 4)[:4]))
        self._fill = utils.fill(fill_value)
        self._border: geometry.Border = Border(padding_mode).value

    def apply(self, value: Picture) -> Picture:
        return self._pad(value, self.margins)

    def _pad(self, picture: Picture, margins: Margins) -> Picture:
        return geometry.pad(picture, margins, self._border, self._fill) if any(margins) else picture


class PadToSize(Pad):
    """`offset` is the (top, left) of the image, which is otherwise centred."""

    def __init__(
        self,
        size: Size,
        offset: Size | None = None,
        fill_value: Size = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:
        super().__init__(0, fill_value, padding_mode)
        self.size = utils.pair("size", size)
        self.offset = None if offset in (None, [], ()) else utils.pair("offset", offset, 0)

    def apply(self, value: Picture) -> Picture:
        rows, columns = (new - old for old, new in zip(size_of(value), self.size, strict=True))
        top, left = self.offset or (rows // 2, columns // 2)
        margins = Margins(left, top, columns - left, rows - top)
        if min(margins) < 0:
            raise bad_value(f"an image of {size_of(value)} at {top, left} exceeds {self.size}")
        return self._pad(value, margins)


class SlicePatches(Transform):
    """A grid of patches, each as a column. The image is first padded or cut to a multiple."""

    def __init__(
        self,
        num_height: int = 1,
        num_width: int = 1,
        slice_mode: SliceMode = SliceMode.PAD,
        fill_value: int = 0,
    ) -> None:
        self.rows = arguments.integer("num_height", num_height)
        self.columns = arguments.integer("num_width", num_width)
        self.slice_mode, self._fill = SliceMode(slice_mode), utils.fill(fill_value)

    def apply(self, value: Picture) -> Any:
        height, width = size_of(value)
        if self.rows > height or self.columns > width:
            raise bad_value(f"{height} by {width} pixels are too few for {self.rows, self.columns}")
        if self.slice_mode is SliceMode.PAD:
            margins = Margins(0, 0, -width % self.columns, -height % self.rows)
            value = geometry.pad(value, margins, fill=self._fill)
        height, width = size_of(value)[0] // self.rows, size_of(value)[1] // self.columns
        patches = tuple(
            np.array(geometry.crop(value, Box(row * height, column * width, height, width)))
            for row, column in np.ndindex(self.rows, self.columns)
        )
        return patches if len(patches) > 1 else patches[0]


class RandomCrop(Pad):
    takes_frames = True

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill_value: Size = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:
        super().__init__(padding or 0, fill_value, padding_mode)
        self.size = utils.pair("size", size)
        self.pad_if_needed = arguments.flag("pad_if_needed", pad_if_needed)

    def apply(self, value: Picture) -> Picture:
        value, _ = self.padded(value)
        return geometry.crop(value, geometry.random_box(size_of(value), *self.size, self.random))

    def padded(self, picture: Picture) -> tuple[Picture, tuple[int, int]]:
        """What is cropped from, and the (left, top) of the picture in it."""
        picture, rows, columns = super().apply(picture), 0, 0
        if self.pad_if_needed:
            sides = zip(size_of(picture), self.size, strict=True)
            rows, columns = (max(new - old, 0) for old, new in sides)
            picture = self._pad(picture, Margins(columns, rows, columns, rows))
        return picture, (self.margins.left + columns, self.margins.top + rows)


class RandomResizedCrop(Transform):
    takes_frames = True

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Inter = Inter.BILINEAR,
        max_attempts: int = 10,
    ) -> None:
        self.size = utils.pair("size", size)
        self.scale = arguments.span("scale", scale, 0)
        self.ratio = arguments.span("ratio", ratio, 1e-9)
        self.max_attempts = arguments.integer("max_attempts", max_attempts)
        self._method = utils.resize_method(interpolation)

    def apply(self, value: Picture) -> Picture:
        return resize(self._crop(value), *self.size, self._method)

    def _crop(self, picture: Picture) -> Picture:
        return geometry.crop(picture, self.window(picture))

    def window(self, picture: Picture) -> Box:
        size = size_of(picture)
        box = geometry.random_area(size, self.scale, self.ratio, self.max_attempts, self.random)
        return box or geometry.central_area(size, self.ratio, isinstance(picture, np.ndarray))


class RandomCropDecodeResize(RandomResizedCrop):
    """Takes a file's bytes."""

    def apply(self, value: Any) -> Picture:
        return resize(np.asarray(self._crop(decode(value))), *self.size, self._method)


class HorizontalFlip(Transform):
    takes_frames = True

    def apply(self, value: Picture) -> Picture:
        return geometry.flip(value, horizontal=True)


class VerticalFlip(Transform):
    takes_frames = True

    def apply(self, value: Picture) -> Picture:
        return geometry.flip(value, horizontal=False)


class RandomHorizontalFlip(Sometimes, HorizontalFlip):
    """Mirrors left and right."""


class RandomVerticalFlip(Sometimes, VerticalFlip):
    """Mirrors top and bottom."""
