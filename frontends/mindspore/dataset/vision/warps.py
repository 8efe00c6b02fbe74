"""Transforms that turn, shear or tilt."""

from collections.abc import Sequence
from typing import Any

from PIL import Image

from gradloom.frontends.common.script.location import bad_type
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.frontends.mindspore.dataset.transforms.transform_base import Transform
from gradloom.frontends.mindspore.dataset.vision import utils
from gradloom.frontends.mindspore.dataset.vision.utils import Inter
from gradloom.runtime.data.images import geometry
from gradloom.runtime.data.images.geometry import Point
from gradloom.runtime.data.images.pictures import Picture, size_of

__all__ = ["Affine", "Perspective", "RandomAffine", "RandomPerspective", "RandomRotation", "Rotate"]


class RandomRotation(Transform):
    def __init__(
        self,
        degrees: Any,
        resample: Inter = Inter.NEAREST,
        expand: bool = False,
        center: Point | None = None,
        fill_value: Any = 0,
    ) -> None:
        self.degrees = self._range(degrees)
        self.expand, self.center = arguments.flag("expand", expand), center
        self._filter, self._fill = utils.warp_filter(resample), utils.fill(fill_value)

    def apply(self, value: Picture) -> Picture:
        angle = self.random.uniform(*self.degrees)
        return geometry.rotate(
            value, angle, self._filter, self._fill, expand=self.expand, center=self.center
        )

    def _range(self, degrees: Any) -> tuple[float, float]:
        return utils.around("degrees", degrees)


class Rotate(RandomRotation):
    def _range(self, degrees: Any) -> tuple[float, float]:
        return arguments.span("degrees", (degrees, degrees))


class RandomAffine(Transform):
    """`translate` is in shares of the image's sides.

    It and `shear` have a range along x and then one along y. Two numbers are the range along x,
    except that a Pillow image takes two in `translate` as the most to move along x and along y.
    """

    def __init__(
        self,
        degrees: Any,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Any = None,
        resample: Inter = Inter.NEAREST,
        fill_value: Any = 0,
    ) -> None:
        self.degrees = utils.around("degrees", degrees)
        self.translate = [arguments.number("translate", n, -1, 1) for n in translate or (0, 0)]
        self.scale = arguments.span("scale", scale or (1, 1), 0)
        self.shear = shear if isinstance(shear, list | tuple) else utils.around("shear", shear or 0)
        if len(self.translate) not in (2, 4) or len(self.shear) not in (2, 4):
            raise bad_type("translate and shear must have 2 or 4 numbers")
        self._filter, self._fill = utils.warp_filter(resample), utils.fill(fill_value)

    def apply(self, value: Picture) -> Picture:
        ranges = self.translate
        if isinstance(value, Image.Image) and len(ranges) == 2:
            ranges = [-ranges[0], ranges[0], -ranges[1], ranges[1]]
        (across, down), (height, width) = self._draw_pair(ranges), size_of(value)
        shift = across * width, down * height
        angle, scale = self.random.uniform(*self.degrees), self.random.uniform(*self.scale)
        shear = self._draw_pair(self.shear)
        return geometry.affine(value, angle, shift, scale, shear, self._filter, self._fill)

    def _draw_pair(self, ranges: Sequence[float]) -> tuple[float, float]:
        return self.random.uniform(*ranges[:2]), self.random.uniform(*(ranges[2:] or (0, 0)))


class Affine(RandomAffine):
    def __init__(
        self,
        degrees: float,
        translate: Sequence[float],
        scale: float,
        shear: Any,
        resample: Inter = Inter.NEAREST,
        fill_value: Any = 0,
    ) -> None:
        across, down = translate
        along_x, along_y = shear if isinstance(shear, list | tuple) else (shear, 0)
        shifts, shears = (across, across, down, down), (along_x, along_x, along_y, along_y)
        super().__init__((degrees, degrees), shifts, (scale, scale), shears, resample, fill_value)


class Perspective(Transform):
    def __init__(
        self,
        start_points: Sequence[Point],
        end_points: Sequence[Point],
        interpolation: Inter = Inter.BILINEAR,
    ) -> None:
        if len(start_points) != 4 or len(end_points) != 4:
            raise bad_type("start_points and end_points must have 4 points each")
        self.start_points, self.end_points = start_points, end_points
        self._filter = utils.warp_filter(interpolation)

    def apply(self, value: Picture) -> Picture:
        return geometry.perspective(value, self.start_points, self.end_points, self._filter)


class RandomPerspective(Transform):
    """Pulls each corner inwards, by up to `distortion_scale` of the way to the middle."""

    needs_python = True

    def __init__(
        self, distortion_scale: float = 0.5, prob: float = 0.5, interpolation: Inter = Inter.BICUBIC
    ) -> None:
        self.distortion_scale = arguments.number("distortion_scale", distortion_scale, 0, 1)
        self.prob = arguments.probability(prob)
        self._filter = utils.warp_filter(interpolation)

    def apply(self, value: Picture) -> Picture:
        if self.random.random() >= self.prob:
            return value
        height, width = size_of(value)
        corners = [(0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)]
        pulled = [(self._pull(x, width), self._pull(y, height)) for x, y in corners]
        return geometry.perspective(value, corners, pulled, self._filter)

    def _pull(self, edge: int, side: int) -> int:
        return abs(edge - self.random.randint(0, int(self.distortion_scale * side / 2)))
