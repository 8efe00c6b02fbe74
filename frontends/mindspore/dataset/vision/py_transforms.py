"""The image transforms on Pillow images, before 2.0. Those that have changed since are here."""

from collections.abc import Sequence
from typing import Any

from gradloom.frontends.mindspore.dataset import refused
from gradloom.frontends.mindspore.dataset.transforms.py_transforms import *  # noqa: F403
from gradloom.frontends.mindspore.dataset.transforms.py_transforms import Compose
from gradloom.frontends.mindspore.dataset.vision import augment, conversions
from gradloom.frontends.mindspore.dataset.vision.transforms import *  # noqa: F403

__getattr__ = refused.image_transforms(__name__)

ComposeOp = Compose


class Decode(conversions.Decode):
    def __init__(self) -> None:
        super().__init__(to_pil=True)


class Normalize(conversions.Normalize):
    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__(mean, std, is_hwc=False)


class NormalizePad(conversions.NormalizePad):
    def __init__(self, mean: Sequence[float], std: Sequence[float], dtype: str = "float32") -> None:
        super().__init__(mean, std, dtype, is_hwc=False)


class ToType(conversions.ToType):
    def __init__(self, output_type: Any) -> None:
        super().__init__(output_type)


class Cutout(augment.CutOut):
    def __init__(self, length: int, num_patches: int = 1) -> None:
        super().__init__(length, num_patches, is_hwc=False)
