"""The functional forms of layers, in PyTorch's spellings."""

from gradloom.frontends.mindspore._api import binder as _binder

_binder.offer(globals(), "mint.nn.functional")
