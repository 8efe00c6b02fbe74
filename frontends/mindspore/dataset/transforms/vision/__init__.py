"""The import path of the image transforms before 1.0."""

from gradloom.frontends.mindspore.dataset.transforms.vision import c_transforms, py_transforms
from gradloom.frontends.mindspore.dataset.vision.utils import Border, Inter

__all__ = ["Border", "Inter", "c_transforms", "py_transforms"]
