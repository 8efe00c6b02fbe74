"""Functions over functions, with the functional forms. Scripts import this as `C`."""
# ruff: noqa: F403

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.ops.composite.base import *
from gradloom.frontends.mindspore.ops.function import *

__getattr__ = refuse_others(__name__)
