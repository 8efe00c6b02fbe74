"""MindSpore's API on Gradloom."""

from gradloom.frontends.mindspore.common import dtype
from gradloom.frontends.mindspore.common.dtype import *
from gradloom.frontends.mindspore.common.tensor import Tensor

_MOVED: dict[str, str] = {}
