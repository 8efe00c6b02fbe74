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

    def __getitem__(self, shape: Any) -> "_Type":
        return replace(self, shape=shape)


@dataclass(frozen=True)
class _SequenceType:
    axis: Axis

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, Axis):
            return _SequenceType(item)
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
