"""Transforms that draw which other transforms to apply."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gradloom.frontends.common.script.location import bad_type
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.frontends.mindspore.dataset.transforms.transform_base import (
    Container,
    Operation,
    Transform,
)
from gradloom.frontends.mindspore.dataset.vision import utils
from gradloom.frontends.mindspore.dataset.vision.learned_policies import POLICIES
from gradloom.frontends.mindspore.dataset.vision.utils import AutoAugmentPolicy, Inter
from gradloom.runtime.data.images import color, geometry
from gradloom.runtime.data.images.pictures import Picture, size_of

__all__ = [
    "AutoAugment",
    "RandAugment",
    "RandomSelectSubpolicy",
    "TrivialAugmentWide",
    "UniformAugment",
]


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
            changes = self._changes(value, self._magnitude() / self._highest)
            value = self.random.choice(list(changes.values()))()
        return value

    def _magnitude(self) -> int:
        return self.magnitude

    def _reach(self, height: int, width: int) -> _Reach:
        return _Reach(0.3, (width * 150 / 331, height * 150 / 331), 30, 0.9, 4)

    def _changes(self, picture: Picture, level: float) -> dict[str, Callable[[], Picture]]:
        reach, signed = self._reach(*size_of(picture)), level * self.random.choice((-1, 1))
        slant, factor = (
            math.degrees(math.atan(reach.shear * signed)),
            1 + reach.enhancement * signed,
        )

        def warp(
            degrees: float = 0, shift: geometry.Point = (0, 0), shear: geometry.Point = (0, 0)
        ) -> Picture:
            return geometry.affine(picture, degrees, shift, 1, shear, self._filter, self._fill)

        changes: dict[str, Callable[[], Picture]] = {
            "none": lambda: picture,
            "shear_x": lambda: warp(shear=(slant, 0)),
            "shear_y": lambda: warp(shear=(0, slant)),
            "shift_x": lambda: warp(shift=(int(reach.shift[0] * signed), 0)),
            "shift_y": lambda: warp(shift=(0, int(reach.shift[1] * signed))),
            "rotate": lambda: warp(degrees=reach.degrees * signed),
            "brightness": lambda: color.brightness(picture, factor),
            "color": lambda: color.saturation(picture, factor),
            "contrast": lambda: color.contrast(picture, factor),
            "sharpness": lambda: color.sharpness(picture, factor),
            "posterize": lambda: color.posterize(picture, 8 - round(reach.dropped_bits * level)),
            "solarize": lambda: color.solarize(picture, 255 * (1 - level), 255),
            "auto_contrast": lambda: color.auto_contrast(picture, 0, None),
            "equalize": lambda: color.equalize(picture),
        }
        return changes


class AutoAugment(RandAugment):
    """A random one of a learned policy's pairs of changes."""

    def __init__(
        self,
        policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET,
        interpolation: Inter = Inter.NEAREST,
        fill_value: Any = 0,
    ) -> None:
        super().__init__(2, 0, 10, interpolation, fill_value)
        if not isinstance(policy, AutoAugmentPolicy):
            raise bad_type(f"policy must be a member of AutoAugmentPolicy, not {policy!r}")
        self.policy = policy

    def apply(self, value: Picture) -> Picture:
        for step in self.random.choice(POLICIES[self.policy]):
            if self.random.random() >= step.chance:
                continue
            if step.change == "invert":
                value = color.invert(value)
            else:
                value = self._changes(value, step.level / self._highest)[step.change]()
        return value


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
