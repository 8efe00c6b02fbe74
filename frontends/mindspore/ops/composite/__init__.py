"""Functions over functions, with the functional forms. Scripts import this as `C`."""
# ruff: noqa: F403

from gradloom.frontends.mindspore._api import binder as _binder
from gradloom.frontends.mindspore.ops import function as _function
from gradloom.frontends.mindspore.ops.composite.base import *

_binder.offer(globals(), "ops", _function)
