"""Transforms that erase part of an image, or mix it with another."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.frontends.mindspore.dataset.transforms.transform_base import Transform
from gradloom.frontends.mindspore.dataset.vision import utils
from gradloom.frontends.mindspore.dataset.vision.utils import ImageBatchFormat
from gradloom.runtime.data.images import geometry
from gradloom.runtime.data.images.geometry import Box
from gradloom.runtime.data.images.pictures import like, size_of

__all__ = [
    "CutMixBatch",
    "CutOut",
    "Erase",
    "MixUp",
    "MixUpBatch",
    "RandomErasing",
]


class CutOut(Transform):
    """Zeroes squares, which may overhang the edges."""

    def __init__(self, length: int, num_patches: int = 1, is_hwc: bool = True) -> None:
        self.length = arguments.integer("length", length)
        self.num_patches = arguments.integer("num_patches", num_patches)
        self.is_hwc = arguments.flag("is_hwc", is_hwc)

    def apply(self, value: Any) -> Array:
        result = np.array(value)
        pixels = result if self.is_hwc else np.moveaxis(result, 0, -1)
        for _ in range(self.num_patches):
            top, left = (self.random.randrange(n) - self.length // 2 for n in size_of(pixels))
            pixels[Box(top, left, self.length, self.length).slices] = 0
        return result


class Erase(Transform):
    """Fills a box. It returns a new array, whatever `inplace` says."""

    def __init__(
        self, top: int, left: int, height: int, width: int, value: Any = 0, inplace: bool = False
    ) -> None:
        corner = utils.pair("top and left", (top, left), 0)
        self.box, self.value = Box(*corner, *utils.pair("height and width", (height, width))), value

    def apply(self, value: Any) -> Array:
        result = np.array(value)
        if not np.less_equal(self.box[2:], size_of(result)).all():
            raise bad_value(f"cannot erase {self.box} from an image of {size_of(result)}")
        result[self.box.slices] = self.value
        return result


class RandomErasing(Transform):
    """Fills a box of a channels-first array. It returns a new array, whatever `inplace` says."""

    needs_python = True

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
        max_attempts: int = 10,
    ) -> None:
        self.prob = arguments.probability(prob)
        self.scale = arguments.span("scale", scale, 0)
        least, most = arguments.span("ratio", ratio, 1e-9)
        self._width_over_height = 1 / most, 1 / least
        self.max_attempts = arguments.integer("max_attempts", max_attempts)
        if isinstance(value, str) and value != "random":
            raise bad_value(f"value must be a number, one for each channel, or 'random': {value}")
        self.value = value

    def apply(self, value: Any) -> Any:
        if self.random.random() >= self.prob:
            return value
        result = np.array(value)
        pixels = np.moveaxis(result, 0, -1)
        ranges = self.scale, self._width_over_height
        if box := geometry.random_area(size_of(pixels), *ranges, self.max_attempts, self.random):
            patch = pixels[box.slices]
            if isinstance(self.value, str):
                patch[:] = np.random.default_rng(self.random.getrandbits(64)).normal(
                    size=patch.shape
                )
            else:
                patch[:] = self.value
        return result


class _BatchMixer(Transform):
    """Takes a batch's images and one-hot labels, and mixes each sample with a random other."""

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = arguments.number("alpha", alpha, 1e-9)

    def __call__(self, *values: Any) -> Any:
        return self.apply(values)

    def apply(self, value: Any) -> tuple[Array, Array]:
        if len(value) != 2 or np.ndim(value[0]) != 4 or np.ndim(value[1]) not in (2, 3):
            raise bad_value(f"{type(self).__name__} takes a batch of images and one-hot labels")
        images, labels = map(np.asarray, value)
        others = self.random.sample(range(len(images)), len(images))
        mixed, kept = self._mix(images, images[others])
        kept = kept.reshape(-1, *[1] * (labels.ndim - 1))
        return mixed, (kept * labels + (1 - kept) * labels[others]).astype(np.float32)

    @abstractmethod
    def _mix(self, images: Array, others: Array) -> tuple[Array, Array]:
        """The mixed images, and the share of each that is still its own."""


class MixUp:
    """Mixes each sample with the next, or else with the mixed batch before, by a share of its own.

    It keeps state, so `map` treats it as it does a script's own code.
    """

    def __init__(self, batch_size: int, alpha: float, is_single: bool = True) -> None:
        self.batch_size = arguments.integer("batch_size", batch_size)
        self.alpha = arguments.number("alpha", alpha, 1e-9)
        self.is_single = arguments.flag("is_single", is_single)
        self._before: tuple[Array, Array] | None = None

    def __call__(self, image: Array, label: Array) -> tuple[Array, Array]:
        others = (np.roll(image, -1, 0), np.roll(label, -1, 0)) if self.is_single else self._before
        kept = np.random.beta(self.alpha, self.alpha, self.batch_size)
        if others is not None:
            image, label = (
                (kept * own.T + (1 - kept) * other.T).T
                for own, other in zip((image, label), others, strict=True)
            )
        self._before = image, label
        return image, label


class MixUpBatch(_BatchMixer):
    def _mix(self, images: Array, others: Array) -> tuple[Array, Array]:
        kept = np.float32(self.random.betavariate(self.alpha, self.alpha))
        return like(images, kept * images + (1 - kept) * others), np.array(kept)


class CutMixBatch(_BatchMixer):
    def __init__(
        self, image_batch_format: ImageBatchFormat, alpha: float = 1.0, prob: float = 1.0
    ) -> None:
        super().__init__(alpha)
        self.prob = arguments.probability(prob)
        channels_last = ImageBatchFormat(image_batch_format) is ImageBatchFormat.NHWC
        self._channel_axis = 3 if channels_last else 1

    def _mix(self, images: Array, others: Array) -> tuple[Array, Array]:
        mixed, kept = images.copy(), np.ones(len(images))
        own, foreign = (np.moveaxis(stack, self._channel_axis, 3) for stack in (mixed, others))
        for at, pixels in enumerate(own):
            if self.random.random() < self.prob:
                box = self._box(size_of(pixels)).slices
                pixels[box] = foreign[at][box]
                kept[at] -= pixels[box].size / pixels.size
        return mixed, kept

    def _box(self, size: tuple[int, int]) -> Box:
        share = math.sqrt(1 - self.random.betavariate(self.alpha, self.alpha))
        height, width = (int(side * share) for side in size)
        row, column = (self.random.randrange(side) for side in size)
        return Box(row - height // 2, column - width // 2, height, width)
