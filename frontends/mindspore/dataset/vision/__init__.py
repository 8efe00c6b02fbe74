"""Image transforms, at the import paths of every release."""

from gradloom.frontends.mindspore.dataset import refused
from gradloom.frontends.mindspore.dataset.vision import c_transforms, py_transforms, transforms
from gradloom.frontends.mindspore.dataset.vision.transforms import *  # noqa: F403

__all__ = ["c_transforms", "py_transforms"]
__all__ += transforms.__all__

__getattr__ = refused.image_transforms(__name__)
