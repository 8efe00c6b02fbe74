"""Primitives that watch a run, check it, or call the script's Python from inside it."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import notice
from gradloom.compiler.ir import Array, TensorType, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.compiled.host_calls import call_on_host
from gradloom.frontends.common.script.location import UsageError, at_script, bad_type, bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.ops.function import python_func
from gradloom.frontends.mindspore.ops.primitive import Primitive

_on_host = operation(call_on_host)


class Print(Primitive):
    __call__ = staticmethod(python_func.print_)


class _Summary(Primitive):
    def __call__(self, name: str, value: Any) -> None:
        notice("summaries for MindInsight are not recorded")


class ScalarSummary(_Summary):
    pass


class TensorSummary(_Summary):
    pass


class ImageSummary(_Summary):
    pass


class HistogramSummary(_Summary):
    pass


def _tensors(owner: str, given: Any) -> Sequence[Tensor]:
    if not isinstance(given, tuple | list) or not all(isinstance(x, Tensor) for x in given):
        raise bad_type(f"{owner} needs a tuple or list of tensors")
    return given


class Assert(Primitive):
    """Where the condition is false, prints the first elements of some tensors and stops the run."""

    def __init__(self, summarize: int = 3) -> None:
        super().__init__()
        self.summarize = checks.whole("summarize", summarize, -sys.maxsize)

    def __call__(self, condition: Any, input_data: Any) -> Tensor:
        message, count = at_script("assert failed"), self.summarize

        def check(holds: Array, *data: Array) -> list[Array]:
            if not holds.all():
                shown = (f"input data: {x.ravel()[: count if count >= 0 else None]}" for x in data)
                print("For 'Assert' condition is false.", *shown, sep="\n")
                raise UsageError(message)
            return []

        _on_host(check, (message, count), [Tensor(condition), *_tensors(self.name, input_data)], ())
        return Tensor([0], mstype.int32)


@operation
def _finite_everywhere(x: Value) -> Value:
    return ops.reduce_all(numeric.is_finite(x))


class CheckNumerics(Primitive):
    """The identity, which stops the run at a NaN or an infinity."""

    def __call__(self, x: Tensor) -> Tensor:
        message = at_script("CheckNumerics: the tensor has a NaN or an infinity")

        def check(holds: Array) -> list[Array]:
            if not holds:
                raise UsageError(message)
            return []

        _on_host(check, message, [_finite_everywhere(x)], ())
        return Tensor(x)


class PyFunc(Primitive):
    """Calls a function on NumPy arrays each time that it runs. No gradient goes through it."""

    def __init__(
        self,
        fn: Callable[..., Any],
        in_types: Any,
        in_shapes: Any,
        out_types: Any,
        out_shapes: Any,
        stateful: bool = True,
    ) -> None:
        super().__init__()
        if len(in_types) != len(in_shapes) or len(out_types) != len(out_shapes):
            raise bad_value("PyFunc needs a shape for each type")
        self.fn, self.stateful = fn, stateful
        self.in_types, self.in_shapes = in_types, in_shapes
        self.out_types, self.out_shapes = out_types, out_shapes

    def __call__(self, input_x: Any) -> tuple[Tensor, ...]:
        if len(_tensors(self.name, input_x)) != len(self.in_types):
            raise bad_value(f"this PyFunc takes {len(self.in_types)} tensors, not {len(input_x)}")
        pairs = zip(self.out_types, self.out_shapes, strict=True)
        types = tuple(TensorType(mstype._element(dtype), tuple(shape)) for dtype, shape in pairs)
        function = self.fn

        def call(*arrays: Array) -> list[Array]:
            given = function(*(x.copy() if x.ndim else x.item() for x in arrays))
            results = given if isinstance(given, tuple) else () if given is None else (given,)
            if (shapes := list(map(np.shape, results))) != [type.shape for type in types]:
                raise bad_value(f"a PyFunc gave shapes {shapes}, which are not its 'out_shapes'")
            return [np.array(x, type.dtype.numpy) for x, type in zip(results, types, strict=True)]

        return _on_host(call, (function, types), input_x, types)


publish(globals())
