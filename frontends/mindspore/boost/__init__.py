"""Of MindSpore's accelerations, gradient accumulation. The others change what is trained."""
# ruff: noqa: F403

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.boost.grad_accumulation import *

__getattr__ = refuse_others(__name__)
