"""Graph mode drops a call whose result nothing uses, before it looks at the operands.

Scripts count on that when they join a tuple that only training fills.
"""

from typing import Any, NoReturn

from gradloom.frontends.common.script.location import ArgumentError
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.mindspore._core import run_context
from gradloom.frontends.mindspore._core.tensors import Tensor


class NoTensorsError(ArgumentError):
    """A call had none of the tensors that it works on."""


class _NoResult(Tensor):
    """Any look at it raises the error of the call that should have made it."""

    def __init__(self, message: str) -> None:
        self._message = message

    def _read(self) -> NoReturn:
        raise NoTensorsError(self._message)

    _value = property(_read)


def postponed(error: NoTensorsError, arguments: Any) -> Tensor:
    """A call that was also given a real tensor may be there to change it, so that one fails now."""
    if not current_frame() or run_context._repeats_side_effects():
        raise error
    if not all(isinstance(x, _NoResult) for x in trees.flatten(arguments, is_tensor)[0]):
        raise error
    return _NoResult(str(error))
