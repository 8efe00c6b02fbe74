"""The primitives, which scripts import as `P`."""
# ruff: noqa: F403

from typing import TYPE_CHECKING as _TYPE_CHECKING

from gradloom.frontends.mindspore._api import binder as _binder
from gradloom.frontends.mindspore.ops.operations.comm_ops import *
from gradloom.frontends.mindspore.ops.operations.control_ops import *
from gradloom.frontends.mindspore.ops.operations.debug_ops import *
from gradloom.frontends.mindspore.ops.operations.gradient_ops import *
from gradloom.frontends.mindspore.ops.primitive import Primitive as _Primitive
from gradloom.frontends.mindspore.ops.primitive import primitive_class as _primitive_class

_binder.offer(globals(), "ops", classes=_primitive_class, with_functions=False)
identity = _primitive_class("ops", "Identity")

if _TYPE_CHECKING:

    def __getattr__(name: str) -> type[_Primitive]:
        raise NotImplementedError
