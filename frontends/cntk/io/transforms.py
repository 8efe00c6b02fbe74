"""`cntk.io.transforms`: what an ImageDeserializer does to each image, in the order given."""

import math
import os
import random
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_value, unsupported
from gradloom.runtime.data import draws
from gradloom.runtime.data.images import geometry
from gradloom.runtime.data.images.geometry import Box, Margins
from gradloom.runtime.data.images.resize import Method, resize
from gradloom.runtime.data.readers.mean_image import read_mean_image

__all__ = ["color", "crop", "mean", "scale"]

_Range = tuple[float, float]
VIEWS = 10
"""The corners and the centre, and then their mirror images."""
_ATTEMPTS = 10


def crop(
    crop_type: str = "center",
    crop_size: Any = 0,
    side_ratio: Any = 0.0,
    area_ratio: Any = 0.0,
    aspect_ratio: Any = 1.0,
    jitter_type: str = "none",
    *,
    ratio: Any = None,
) -> "CropTransform":
    """`ratio` and the type "random" are older names for `side_ratio` and "randomside"."""
    kind = _choice("crop_type", crop_type, "center randomside randomarea multiview10 random")
    jitters = _choice("jitter_type", jitter_type, "none uniratio") == "uniratio"
    sides = _range("side_ratio", side_ratio if ratio is None else ratio, 1, jitters)
    areas = _range("area_ratio", area_ratio, 1, jitters)
    aspects = _range("aspect_ratio", aspect_ratio, math.inf, jitters)
    if not aspects[0]:
        raise bad_value("aspect_ratio must be above 0")
    width, height = map(int, _pair("crop_size", crop_size))
    if min(width, height) < 0 or bool(width) != bool(height):
        raise bad_value(f"crop_size must be positive, not {crop_size}")
    return CropTransform(
        "randomside" if kind == "random" else kind, (height, width), sides, areas, aspects, jitters
    )


def scale(
    width: int,
    height: int,
    channels: int,
    interpolations: str = "linear",
    scale_mode: str = "fill",
    pad_value: int = -1,
) -> "Scale":
    if width < 1 or height < 1:
        raise bad_value(f"cannot scale to a width of {width} and a height of {height}")
    if channels not in (1, 3):
        raise unsupported(f"scale(channels={channels}): images have 1 or 3")
    if not -1 <= pad_value <= 255:
        raise bad_value(f"pad_value must be from 0 to 255, or -1 for the edge, not {pad_value}")
    method = _choice("interpolations", interpolations, "nearest linear cubic lanczos")
    mode = _choice("scale_mode", scale_mode, "fill crop pad")
    return Scale(int(height), int(width), channels, cast(Method, method), mode, int(pad_value))


def mean(filename: str | os.PathLike[str]) -> "Mean":
    return Mean(Path(filename) if filename else None)


def color(
    brightness_radius: float = 0.0, contrast_radius: float = 0.0, saturation_radius: float = 0.0
) -> "Color":
    radii = brightness_radius, contrast_radius, saturation_radius
    if not all(0 <= radius <= 1 for radius in radii):
        raise bad_value(f"the radii of color must be from 0 to 1, not {radii}")
    return Color(*radii)


class Transform(ABC):
    def prepare(self) -> None:  # noqa: B027
        """A source does this when it is made, which is when CNTK finds these faults."""

    @abstractmethod
    def entries(self) -> dict[str, Any]:
        """Its settings, as a deserializer's dictionary shows them."""

    @abstractmethod
    def __call__(self, pixels: Array, view: int) -> Array: ...


@dataclass(frozen=True)
class CropTransform(Transform):
    kind: str
    size: tuple[int, int]
    sides: _Range
    areas: _Range
    aspects: _Range
    jitters: bool = False

    @property
    def views(self) -> int:
        return VIEWS if self.kind == "multiview10" else 1

    def prepare(self) -> None:
        if self.sides[1] and self.areas[1]:
            raise bad_value("crop takes side_ratio or area_ratio, not both")

    def entries(self) -> dict[str, Any]:
        pairs = {"cropSize": self.size[::-1], "sideRatio": self.sides}
        pairs |= {"areaRatio": self.areas, "aspectRatio": self.aspects}
        jitter = "uniratio" if self.jitters else "none"
        spelled = {name: f"{first:g}:{second:g}" for name, (first, second) in pairs.items()}
        return {"type": "Crop", "cropType": self.kind, "jitterType": jitter, **spelled}

    def __call__(self, pixels: Array, view: int) -> Array:
        draw = draws.generator("crop")
        within = pixels.shape[0], pixels.shape[1]
        height, width = self._fitting_size(within, draw)
        down, across = within[0] - height, within[1] - width
        if self.kind.startswith("random"):
            box, mirrored = geometry.random_box(within, height, width, draw), draw.random() < 0.5
        else:
            places = [(0, 0), (0, across), (down, 0), (down, across), (down // 2, across // 2)]
            top, left = places[view % 5 if self.views > 1 else -1]
            box, mirrored = Box(top, left, height, width), view >= 5
        window = np.asarray(geometry.crop(pixels, box))
        return window[:, ::-1] if mirrored else window

    def _fitting_size(self, within: tuple[int, int], draw: random.Random) -> tuple[int, int]:
        """If no draw fits, the whole image is kept."""
        if all(self.size):
            return min(self.size[0], within[0]), min(self.size[1], within[1])
        for _ in range(_ATTEMPTS):
            height, width = self._drawn_size(within, draw)
            if height <= within[0] and width <= within[1]:
                return height, width
        return within

    def _drawn_size(self, within: tuple[int, int], draw: random.Random) -> tuple[int, int]:
        height, width = within
        if self.areas[1]:
            height = width = _whole(math.sqrt(draw.uniform(*self.areas) * height * width))
        elif self.sides[1]:
            height = width = _whole(min(within) * draw.uniform(*self.sides))
        aspect, area = draw.uniform(*self.aspects), height * width
        direction = draw.choice((1, -1))
        if aspect != 1:
            sides = [max(int(math.sqrt(x)), 1) for x in (area / aspect, area * aspect)]
            height, width = sides[::direction]
        return height, width


@dataclass(frozen=True)
class Scale(Transform):
    height: int
    width: int
    channels: int
    method: Method
    mode: str
    pad_value: int

    def entries(self) -> dict[str, Any]:
        shape = {"width": self.width, "height": self.height, "channels": self.channels}
        ways = {"interpolations": self.method, "scaleMode": self.mode, "padValue": self.pad_value}
        return {"type": "Scale", **shape, **ways}

    def __call__(self, pixels: Array, view: int) -> Array:
        if self.mode == "fill":
            return np.asarray(resize(pixels, self.height, self.width, self.method))
        factors = self.height / pixels.shape[0], self.width / pixels.shape[1]
        factor = max(factors) if self.mode == "crop" else min(factors)
        height, width = (_whole(size * factor) for size in pixels.shape[:2])
        resized = resize(pixels, height, width, self.method)
        down, across = abs(height - self.height), abs(width - self.width)
        top, left = down // 2, across // 2
        if self.mode == "crop":
            return np.asarray(geometry.crop(resized, Box(top, left, self.height, self.width)))
        margins = Margins(left, top, across - left, down - top)
        border: geometry.Border = "edge" if self.pad_value < 0 else "constant"
        return np.asarray(geometry.pad(resized, margins, border, self.pad_value))


@dataclass(frozen=True)
class Mean(Transform):
    path: Path | None

    @cached_property
    def image(self) -> Array | None:
        return None if self.path is None else read_mean_image(self.path)

    def prepare(self) -> None:
        _ = self.image

    def entries(self) -> dict[str, Any]:
        return {"type": "Mean", "meanFile": str(self.path or "")}

    def __call__(self, pixels: Array, view: int) -> Array:
        if self.image is None:
            return pixels
        if pixels.shape != self.image.shape:
            raise DataError(
                f"its height, width and channels are {pixels.shape}, "
                f"but those of the mean in {self.path} are {self.image.shape}"
            )
        centred: Array = pixels - self.image
        return centred


@dataclass(frozen=True)
class Color(Transform):
    brightness: float
    contrast: float
    saturation: float

    def entries(self) -> dict[str, Any]:
        return {"type": "Color"} | {f"{name}Radius": x for name, x in asdict(self).items()}

    def __call__(self, pixels: Array, view: int) -> Array:
        draw = draws.generator("color")
        values = pixels.astype(np.float32)
        if self.brightness or self.contrast:
            shift = draw.uniform(-self.brightness, self.brightness) * float(values.mean())
            gain = 1 + draw.uniform(-self.contrast, self.contrast)
            values = (values * gain + shift).clip(0, 255)
        if self.saturation and values.shape[2] == 3:
            values = _saturated(values, 1 + draw.uniform(-self.saturation, self.saturation))
        return values


def _saturated(values: Array, factor: float) -> Array:
    """Scales the saturation of HSV, up to 1. Hue and value stay, so no conversion is needed."""
    planes = values.transpose(2, 0, 1).copy()
    top = planes.max(axis=0)
    most = top / np.maximum(top - planes.min(axis=0), 1e-6)
    changed: Array = top - (top - planes) * np.minimum(factor, most)
    return changed.transpose(1, 2, 0)


def _whole(size: float) -> int:
    return max(int(size + 0.5), 1)


def _choice(name: str, given: str, choices: str) -> str:
    if str(given).lower() not in choices.split():
        raise unsupported(f"{name}={given!r}; the choices are {', '.join(choices.split())}")
    return given.lower()


def _pair(name: str, given: Any) -> _Range:
    """From a number, two numbers or "first:second"."""
    parts = given.split(":") if isinstance(given, str) else list(np.atleast_1d(given))
    try:
        first, second = map(float, parts * 2 if len(parts) == 1 else parts)
    except (TypeError, ValueError):
        raise bad_value(f"{name} must be one number or two, not {given!r}") from None
    return first, second


def _range(name: str, given: Any, most: float, jitters: bool) -> _Range:
    low, high = _pair(name, given)
    if not 0 <= low <= high <= most:
        raise bad_value(f"{name} must be from 0 to {most}, the lower bound first, not {given!r}")
    return low, high if jitters else low


Crop = CropTransform
"""Its name in pickles made by release 0.1."""
