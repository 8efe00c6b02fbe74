"""Transforms for any column, at the import paths of every release."""

from gradloom.frontends.mindspore.dataset.transforms import c_transforms, py_transforms, transforms
from gradloom.frontends.mindspore.dataset.transforms.transforms import *  # noqa: F403

__all__ = ["c_transforms", "py_transforms"]
__all__ += transforms.__all__
