"""Parts of MindSpore that follow PyTorch's conventions."""
# ruff: noqa: F401

from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore.experimental import optim

__getattr__ = refuse_others(__name__)
