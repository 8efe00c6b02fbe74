"""The functional forms, a file per family."""
# ruff: noqa: F403

from collections.abc import Callable as _Callable
from typing import TYPE_CHECKING as _TYPE_CHECKING

from gradloom.frontends.mindspore._api import binder as _binder
from gradloom.frontends.mindspore._core.tensors import Tensor as _Tensor
from gradloom.frontends.mindspore.ops.function.activation_func import *
from gradloom.frontends.mindspore.ops.function.array_func import *
from gradloom.frontends.mindspore.ops.function.clip_func import *
from gradloom.frontends.mindspore.ops.function.ctc_func import *
from gradloom.frontends.mindspore.ops.function.grad_func import *
from gradloom.frontends.mindspore.ops.function.jacobian_func import *
from gradloom.frontends.mindspore.ops.function.loss_func import *
from gradloom.frontends.mindspore.ops.function.math_func import *
from gradloom.frontends.mindspore.ops.function.nn_func import *
from gradloom.frontends.mindspore.ops.function.random_func import *
from gradloom.frontends.mindspore.ops.function.reduce_func import *
from gradloom.frontends.mindspore.ops.function.rnn_func import *
from gradloom.frontends.mindspore.ops.function.state_func import *
from gradloom.frontends.mindspore.ops.function.vmap_func import *

# isort: split
from gradloom.frontends.mindspore.ops.function.python_func import *

_binder.offer(globals(), "ops", functions=_binder.inner_function)

if _TYPE_CHECKING:

    def __getattr__(name: str) -> _Callable[..., _Tensor]:
        raise NotImplementedError
