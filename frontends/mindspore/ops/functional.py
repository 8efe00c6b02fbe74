"""The functional forms, under the name that scripts import as `F`."""

from gradloom.frontends.mindspore._api import binder as _binder
from gradloom.frontends.mindspore.ops import function as _function

_binder.offer(globals(), "ops", _function)
