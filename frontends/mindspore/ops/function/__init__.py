"""The functional forms: the rows of `ops`, and those that take functions or compute nothing."""
# ruff: noqa: F403

from collections.abc import Callable as _Callable
from typing import TYPE_CHECKING as _TYPE_CHECKING

from gradloom.frontends.mindspore._api import binder as _binder
from gradloom.frontends.mindspore._core.tensors import Tensor as _Tensor
from gradloom.frontends.mindspore.ops.function.grad_func import *
from gradloom.frontends.mindspore.ops.function.jacobian_func import *
from gradloom.frontends.mindspore.ops.function.python_func import *
from gradloom.frontends.mindspore.ops.function.vmap_func import *

_binder.offer(globals(), "ops", functions=_binder.inner_function)

if _TYPE_CHECKING:

    def __getattr__(name: str) -> _Callable[..., _Tensor]:
        raise NotImplementedError
