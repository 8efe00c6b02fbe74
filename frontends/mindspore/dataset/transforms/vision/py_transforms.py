"""`mindspore.dataset.vision.py_transforms`, at its import path before 1.0."""

from gradloom.frontends.mindspore.dataset.vision.py_transforms import *  # noqa: F403
from gradloom.frontends.mindspore.dataset.vision.py_transforms import __getattr__ as __getattr__
