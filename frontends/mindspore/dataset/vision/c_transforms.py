"""The image transforms on arrays, before 2.0. Those that have changed since are defined here."""

from typing import Any

from gradloom.frontends.mindspore.dataset import arguments, refused
from gradloom.frontends.mindspore.dataset.vision import conversions, framing
from gradloom.frontends.mindspore.dataset.vision.transforms import *  # noqa: F403

__getattr__ = refused.image_transforms(__name__)


class Decode(conversions.Decode):
    def __init__(self, rgb: bool = True) -> None:
        super().__init__()
        self.rgb = arguments.flag("rgb", rgb)

    def apply(self, value: Any) -> Any:
        pixels: Any = super().apply(value)
        return pixels if self.rgb else pixels[..., ::-1]


class Resize(framing.Resize):
    _round_longer_side = True


class Pad(framing.Pad):
    _pair_is_before_and_after = True


class RandomCrop(framing.RandomCrop):
    _pair_is_before_and_after = True
