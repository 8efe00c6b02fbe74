"""Transforms that draw which other transforms to apply."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gradloom.frontends.mindspore.dataset import arguments
from gradloom.frontends.mindspore.dataset.transforms.transform_base import (
    Container,
    Operation,
    Transform,
)
from gradloom.frontends.mindspore.dataset.vision import utils
from gradloom.frontends.mindspore.dataset.vision.utils import Inter
from gradloom.runtime.data.images import color, geometry
from gradloom.runtime.data.images.pictures import Picture, size_of

__all__ = ["RandAugment", "RandomSelectSubpolicy", "TrivialAugmentWide", "UniformAugment"]


class UniformAugment(Container):
    """Picks `num_ops` transforms, and applies each half of the time."""

    def __init__(self, transforms: Sequence[Operation], num_ops: int = 2) -> None:
        super().__init__(transforms)
        self.num_ops = arguments.integer("num_ops", num_ops, 1, len(transforms))

    def choose(self) -> Sequence[Operation]:
        picked = self.random.sample(self.transforms, self.num_ops)
        return [transform for transform in picked if self.random.random() < 0.5]


class RandomSelectSubpolicy(Container):
    """Picks one list of (transform, probability) pairs."""

    def __init__(self, policy: Sequence[Sequence[tuple[Operation, float]]]) -> None:
        super().__init__([transform for steps in policy for transform, _ in steps])
        self.policy = [[(t, arguments.probability(prob)) for t, prob in steps] for steps in policy]

    def choose(self) -> Sequence[Operation]:
        steps = self.random.choice(self.policy)
        return [transform for transform, prob in steps if self.random.random() < prob]


class _Reach(NamedTuple):
    """How far each kind of change goes at the highest magnitude."""

    shear: float
    shift: tuple[float, float]
    degrees: float
    enhancement: float
    dropped_bits: int


class RandAugment(Transform):
    """`num_ops` draws from fourteen changes, each at one magnitude and in either direction."""

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Inter = Inter.NEAREST,
        fill_value: Any = 0,
    ) -> None:
        self.num_ops = arguments.integer("num_ops", num_ops, 0)
        self._highest = arguments.integer("num_magnitude_bins", num_magnitude_bins, 2) - 1
        self.magnitude = arguments.integer("magnitude", magnitude, 0, self._highest)
        self._filter, self._fill = utils.warp_filter(interpolation), utils.fill(fill_value)

    def apply(self, value: Picture) -> Picture:
        for _ in range(self.num_ops):
            value = self._change(value, self._magnitude() / self._highest)
        return value

    def _magnitude(self) -> int:
        return self.magnitude

    def _reach(self, height: int, width: int) -> _Reach:
        return _Reach(0.3, (width * 150 / 331, height * 150 / 331), 30, 0.9, 4)

    def _change(self, picture: Picture, level: float) -> Picture:
        reach, signed = self._reach(*size_of(picture)), level * self.random.choice((-1, 1))
        slant, factor = (
            math.degrees(math.atan(reach.shear * signed)),
            1 + reach.enhancement * signed,
        )

        def warp(
            degrees: float = 0, shift: geometry.Point = (0, 0), shear: geometry.Point = (0, 0)
        ) -> Picture:
            return geometry.affine(picture, degrees, shift, 1, shear, self._filter, self._fill)

        changes: list[Callable[[], Picture]] = [
            lambda: picture,
            lambda: warp(shear=(slant, 0)),
            lambda: warp(shear=(0, slant)),
            lambda: warp(shift=(int(reach.shift[0] * signed), 0)),
            lambda: warp(shift=(0, int(reach.shift[1] * signed))),
            lambda: warp(degrees=reach.degrees * signed),
            lambda: color.brightness(picture, factor),
            lambda: color.saturation(picture, factor),
            lambda: color.contrast(picture, factor),
            lambda: color.sharpness(picture, factor),
            lambda: color.posterize(picture, 8 - round(reach.dropped_bits * level)),
            lambda: color.solarize(picture, 255 * (1 - level), 255),
            lambda: color.auto_contrast(picture, 0, None),
            lambda: color.equalize(picture),
        ]
        return self.random.choice(changes)()


class TrivialAugmentWide(RandAugment):
    """One of the same changes, at a random magnitude and with a longer reach."""

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Inter = Inter.NEAREST,
        fill_value: Any = 0,
    ) -> None:
        super().__init__(1, 0, num_magnitude_bins, interpolation, fill_value)

    def _magnitude(self) -> int:
        return self.random.randint(0, self._highest)

    def _reach(self, height: int, width: int) -> _Reach:
        return _Reach(0.99, (32, 32), 135, 0.99, 6)
