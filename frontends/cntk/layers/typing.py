"""Types for the arguments of a `@Function`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from gradloom.frontends.cntk.axis import Axis

__all__ = ["ParameterTensor", "Sequence", "SequenceOver", "Signature", "SparseTensor", "Tensor"]


@dataclass(frozen=True)
class _Type:
    shape: Any = ()
    is_sparse: bool = False
    dynamic_axes: tuple[Axis, ...] = (Axis.default_batch_axis(),)
    dtype: Any = None

    def __getitem__(self, shape: Any) -> Any:
        return getattr(self, shape) if isinstance(shape, str) else replace(self, shape=shape)

    def keys(self) -> list[str]:
        """So that `input_variable(**type)` makes a variable of it."""
        return ["shape", "is_sparse", "dynamic_axes", *["dtype"] * (self.dtype is not None)]


@dataclass(frozen=True)
class _SequenceType:
    axis: Axis

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, Axis):
            return _SequenceType(item)
        if not isinstance(item, _Type):
            item = _Type(dtype=None if item is float else item)
        return replace(item, dynamic_axes=(Axis.default_batch_axis(), self.axis))


Tensor, SparseTensor, ParameterTensor = _Type(), _Type(is_sparse=True), _Type(dynamic_axes=())
Sequence = SequenceOver = _SequenceType(Axis.default_dynamic_axis())


def Signature(*types: Any, **named: Any) -> Callable[[Any], Any]:
    def annotate(function: Any) -> Any:
        function.__annotations__ = (
            dict(zip(function.__code__.co_varnames, types, strict=False)) | named
        )
        return function

    return annotate
