"""PyTorch's spellings."""
# ruff: noqa: F401

from gradloom.frontends.mindspore._api import binder as _binder
from gradloom.frontends.mindspore.mint import linalg, nn, optim, special

_binder.offer(globals(), "mint")
