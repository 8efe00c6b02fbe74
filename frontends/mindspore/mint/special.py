"""Special functions, in PyTorch's spellings."""

from gradloom.frontends.mindspore._api import binder as _binder

_binder.offer(globals(), "mint.special")
