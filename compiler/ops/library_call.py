"""One pure op for the functions that are too rare to deserve a kernel. NumPy or SciPy runs them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler.errors import CheckError, OpError, UnsupportedError
from gradloom.compiler.ir import (
    Array,
    Gradients,
    Host,
    Node,
    TensorType,
    Value,
    located,
    register_op,
)
from gradloom.compiler.ops.effects import HostOp
from gradloom.compiler.ops.type_rules import require, widened


class LibraryFunction(NamedTuple):
    """Each of its three parts takes the call's options as keywords."""

    infer: Callable[..., TensorType | Sequence[TensorType]]
    """From the operands' types."""
    compute: Callable[..., Any]
    """From the operands, with floats as float64. It raises `LinAlgError` for bad data."""
    gradient: Callable[..., Gradients] | None = None
    """From the node and each result's gradient, as `Op.gradient`."""
    arity: int = 1
    options: tuple[str, ...] = ()
    """The names of the integers that a call fixes. They may be symbolic extents."""
    widens: bool = True
    """If not, `compute` gets the operands as they are."""


LIBRARY: dict[str, LibraryFunction] = {}
"""By the name that IR text has for each. A file for each family fills it."""


@register_op("library_call")
class LibraryCall(HostOp):
    """Computes in float64 and rounds once. Unlike `host_call` it means the same in any process."""

    function: str
    options: tuple[int, ...] = ()
    needs_runtime = False

    @property
    def _keywords(self) -> dict[str, int]:
        return dict(zip(LIBRARY[self.function].options, self.options, strict=True))

    def infer(self, *inputs: TensorType) -> Sequence[TensorType]:
        require(self.function in LIBRARY, f"there is no function '{self.function}'")
        entry = LIBRARY[self.function]
        try:
            require(len(inputs) == entry.arity, f"takes {entry.arity} operands, not {len(inputs)}")
            require(len(self.options) == len(entry.options), f"has options {list(entry.options)}")
            types = entry.infer(*inputs, **self._keywords)
        except OpError as error:
            raise type(error)(f"{self.function} {error}") from None
        return (types,) if isinstance(types, TensorType) else types

    def reference(self, *inputs: Array) -> list[Array]:
        types = self.infer(*map(TensorType.of, inputs))
        if not any(type.size for type in types):
            return [np.empty(type.shape, type.dtype.numpy) for type in types]
        entry = LIBRARY[self.function]
        made = entry.compute(*(map(widened, inputs) if entry.widens else inputs), **self._keywords)
        results = made if isinstance(made, tuple | list) else (made,)
        return [np.array(x, type.dtype.numpy) for x, type in zip(results, types, strict=True)]

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> Sequence[Array]:
        try:
            return self.reference(*inputs)
        except np.linalg.LinAlgError as error:
            reason = f"{self.function}: {str(error)[:1].lower()}{str(error)[1:]}"
            raise CheckError(located(node.location, reason)) from None

    def gradient(self, node: Node, *grads: Value | None) -> Gradients:
        rule = LIBRARY[self.function].gradient
        if rule is None:
            raise UnsupportedError(f"{self.function} has no gradient")
        return rule(node, *grads, **self._keywords)


def library_results(function: str, *operands: Value, **options: int) -> list[Value]:
    fixed = (options[name] for name in LIBRARY[function].options)
    # A flag is held as an integer, so that the text reads back as an equal op.
    op = LibraryCall(function, tuple(int(x) if isinstance(x, bool) else x for x in fixed))
    return op.emit(*operands)


def library(function: str, *operands: Value, **options: int) -> Value:
    """Of a function with one result."""
    (result,) = library_results(function, *operands, **options)
    return result
