"""The enumerations of the image transforms, and the arguments that several of them share."""

import enum
from typing import Any

from PIL import Image

from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.runtime.data.images.pictures import Fill, Picture, size_of
from gradloom.runtime.data.images.resize import PILLOW_FILTERS, Method

__all__ = [
    "AutoAugmentPolicy",
    "Border",
    "ConvertMode",
    "ImageBatchFormat",
    "Inter",
    "SliceMode",
    "get_image_num_channels",
    "get_image_size",
]


class Inter(enum.IntEnum):
    NEAREST = 0
    ANTIALIAS = 1
    BILINEAR = LINEAR = 2
    BICUBIC = CUBIC = 3
    AREA = 4
    PILCUBIC = 5


class Border(enum.StrEnum):
    CONSTANT = "constant"
    EDGE = "edge"
    REFLECT = "reflect"
    SYMMETRIC = "symmetric"


class ImageBatchFormat(enum.IntEnum):
    NHWC = 0
    NCHW = 1


class SliceMode(enum.IntEnum):
    PAD = 0
    DROP = 1


class AutoAugmentPolicy(enum.StrEnum):
    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


class ConvertMode(enum.IntEnum):
    """With OpenCV's numbers, which are alike for changes that move the same channels."""

    COLOR_BGR2BGRA = COLOR_RGB2RGBA = 0
    COLOR_BGRA2BGR = COLOR_RGBA2RGB = 1
    COLOR_BGR2RGBA = COLOR_RGB2BGRA = 2
    COLOR_RGBA2BGR = COLOR_BGRA2RGB = 3
    COLOR_BGR2RGB = COLOR_RGB2BGR = 4
    COLOR_BGRA2RGBA = COLOR_RGBA2BGRA = 5
    COLOR_BGR2GRAY = 6
    COLOR_RGB2GRAY = 7
    COLOR_GRAY2BGR = COLOR_GRAY2RGB = 8
    COLOR_GRAY2BGRA = COLOR_GRAY2RGBA = 9
    COLOR_BGRA2GRAY = 10
    COLOR_RGBA2GRAY = 11


def get_image_size(image: Picture) -> list[int]:
    return list(size_of(image))


def get_image_num_channels(image: Picture) -> int:
    if isinstance(image, Image.Image):
        return len(image.getbands())
    return int(image.shape[-1]) if image.ndim > 2 else 1


_METHODS: tuple[Method, ...] = ("nearest", "lanczos", "linear", "cubic", "area", "pillow-cubic")


def resize_method(interpolation: Inter) -> Method:
    # A bare number is refused, because releases number the members differently.
    if not isinstance(interpolation, Inter):
        raise bad_type(f"interpolation must be a member of Inter, not {interpolation!r}")
    return _METHODS[interpolation]


def warp_filter(resample: Inter) -> Image.Resampling:
    method = resize_method(resample)
    if method == "lanczos":
        raise bad_value("Inter.ANTIALIAS is only for resizing")
    return PILLOW_FILTERS["linear" if method == "area" else method]


def pair(name: str, size: Any, low: int = 1) -> tuple[int, int]:
    """Two numbers, or one that stands for both."""
    values = list(size) if isinstance(size, list | tuple) else [size]
    if len(values) not in (1, 2):
        raise bad_type(f"{name} must be an int or a pair of them, not {size!r}")
    return arguments.integer(name, values[0], low), arguments.integer(name, values[-1], low)


def fill(value: Any) -> Fill:
    if isinstance(value, list | tuple):
        return tuple(arguments.integer("fill_value", part, 0, 255) for part in value)
    return arguments.integer("fill_value", value, 0, 255)


def around(
    name: str, value: Any, middle: float = 0, low: float | None = None
) -> tuple[float, float]:
    """A range, given as such or as a distance to either side of `middle`."""
    if isinstance(value, list | tuple):
        return arguments.span(name, value, low)
    least = middle - arguments.number(name, value, 0)
    return least if low is None else max(least, low), middle + value
