"""Transforms of an image together with its boxes: rows of (left, top, width, height, ...)."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_type, bad_usage
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.frontends.mindspore.dataset.transforms.transform_base import Transform
from gradloom.frontends.mindspore.dataset.vision import framing
from gradloom.frontends.mindspore.dataset.vision.framing import Size
from gradloom.frontends.mindspore.dataset.vision.utils import Border, Inter
from gradloom.runtime.data.images import geometry
from gradloom.runtime.data.images.geometry import Box
from gradloom.runtime.data.images.pictures import size_of
from gradloom.runtime.data.images.resize import resize

__all__ = [
    "BoundingBoxAugment",
    "RandomCropWithBBox",
    "RandomHorizontalFlipWithBBox",
    "RandomResizeWithBBox",
    "RandomResizedCropWithBBox",
    "RandomVerticalFlipWithBBox",
    "ResizeWithBBox",
]


class _WithBoxes(Transform):
    def __call__(self, *values: Any) -> tuple[Array, Array]:
        return self.apply(values)

    def apply(self, value: Any) -> tuple[Array, Array]:
        if len(value) != 2:
            raise bad_usage(f"{type(self).__name__} takes two columns, an image and its boxes")
        image = np.asarray(value[0])
        image, boxes = self._change(image, _checked(value[1], *size_of(image)))
        return np.array(image, order="C"), boxes

    @abstractmethod
    def _change(self, image: Array, boxes: Array) -> tuple[Any, Array]:
        """It may write to `boxes`."""


def _checked(given: Any, height: int, width: int) -> Array:
    boxes = np.array(given)
    if boxes.ndim != 2 or boxes.shape[1] < 4 or boxes.dtype != np.float32:
        raise DataError(
            "boxes must be float32 rows of (left, top, width, height, ...), "
            f"not {boxes.dtype} of shape {boxes.shape}"
        )
    starts, sides = boxes[:, :2], boxes[:, 2:4]
    inside = ((starts >= 0) & (sides >= 0) & (starts + sides <= (width, height))).all(axis=1)
    if not inside.all():
        raise DataError(
            f"the box {boxes[~inside][0, :4].tolist()} is not within an image "
            f"{width} wide and {height} high"
        )
    return boxes


def _scaled(boxes: Array, before: Any, after: Any) -> Array:
    down, across = np.divide(size_of(after), size_of(before), dtype=np.float32)
    boxes[:, :4] *= np.array([across, down, across, down])
    return boxes


def _cropped(boxes: Array, window: Box) -> Array:
    """Boxes are cut to the window, and those that do not even touch it are dropped."""
    corner, size = (window.left, window.top), (window.width, window.height)
    starts = np.maximum(boxes[:, :2] - corner, 0)
    ends = np.minimum(boxes[:, :2] + boxes[:, 2:4] - corner, size)
    boxes[:, :2], boxes[:, 2:4] = starts, ends - starts
    kept: Array = boxes[(ends >= starts).all(axis=1)]
    return kept


class RandomHorizontalFlipWithBBox(_WithBoxes):
    _horizontal = True

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = arguments.probability(prob)

    def _change(self, image: Array, boxes: Array) -> tuple[Any, Array]:
        if self.random.random() >= self.prob:
            return image, boxes
        start = 0 if self._horizontal else 1
        boxes[:, start] = image.shape[1 - start] - boxes[:, start] - boxes[:, start + 2]
        return geometry.flip(image, horizontal=self._horizontal), boxes


class RandomVerticalFlipWithBBox(RandomHorizontalFlipWithBBox):
    _horizontal = False


class ResizeWithBBox(_WithBoxes):
    def __init__(self, size: Size, interpolation: Inter = Inter.LINEAR) -> None:
        self._resize: Transform = framing.Resize(size, interpolation)

    def _change(self, image: Array, boxes: Array) -> tuple[Any, Array]:
        resized = self._resize.apply(image)
        return resized, _scaled(boxes, image, resized)


class RandomResizeWithBBox(ResizeWithBBox):
    def __init__(self, size: Size) -> None:
        self._resize = framing.RandomResize(size)


class RandomCropWithBBox(_WithBoxes):
    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill_value: Size = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:
        self._crop = framing.RandomCrop(size, padding, pad_if_needed, fill_value, padding_mode)

    def _change(self, image: Array, boxes: Array) -> tuple[Any, Array]:
        padded, corner = self._crop.padded(image)
        window = geometry.random_box(size_of(padded), *self._crop.size, self.random)
        boxes[:, :2] += corner
        return geometry.crop(padded, window), _cropped(boxes, window)


class RandomResizedCropWithBBox(_WithBoxes):
    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Inter = Inter.BILINEAR,
        max_attempts: int = 10,
    ) -> None:
        self._crop = framing.RandomResizedCrop(size, scale, ratio, interpolation, max_attempts)
        self._resize = framing.Resize(self._crop.size, interpolation)

    def _change(self, image: Array, boxes: Array) -> tuple[Any, Array]:
        window = self._crop.window(image)
        part = geometry.crop(image, window)
        resized = self._resize.apply(part)
        return resized, _scaled(_cropped(boxes, window), part, resized)


class BoundingBoxAugment(_WithBoxes):
    """Applies `transform` inside each box, with probability `ratio`."""

    def __init__(self, transform: Transform, ratio: float = 0.3) -> None:
        if not isinstance(transform, Transform):
            raise bad_type(f"transform must be a built-in transform, not {transform!r}")
        self.transform, self.ratio = transform, arguments.number("ratio", ratio, 0, 1)

    def _change(self, image: Array, boxes: Array) -> tuple[Any, Array]:
        image = image.copy()
        for left, top, width, height in boxes[:, :4].astype(int).tolist():
            if self.random.random() < self.ratio and width and height:
                place = Box(top, left, height, width).slices
                image[place] = resize(self.transform(image[place]), height, width, "linear")
        return image, boxes
