"""The special functions that `library_call` offers. They are elementwise, and broadcast."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

from gradloom.compiler.ir import Array, Gradients, Node, TensorType, Value
from gradloom.compiler.ops.library_call import LIBRARY, LibraryFunction, library
from gradloom.compiler.ops.shape import sum_to
from gradloom.compiler.ops.type_rules import broadcast_shapes, float_dtype


def _scipy(name: str) -> Callable[..., Any]:
    """SciPy takes long to import, so that waits for the first call."""
    return lambda *arrays: getattr(importlib.import_module("scipy.special"), name)(*arrays)


def _special(
    name: str,
    compute: Callable[..., Array],
    slopes: Callable[..., Value | Sequence[Value]],
    arity: int = 1,
    options: tuple[str, ...] = (),
) -> None:
    """`slopes` takes the result and then the operands, and gives the derivative by each."""

    def infer(*inputs: TensorType, **options: int) -> TensorType:
        return TensorType(float_dtype(*inputs), broadcast_shapes(*(x.shape for x in inputs)))

    def gradient(node: Node, grad: Value, **options: int) -> Gradients:
        found = slopes(node.output, *node.inputs, **options)
        pairs = zip([found] if isinstance(found, Value) else found, node.inputs, strict=True)
        return [sum_to(grad * slope, x.shape) for slope, x in pairs]

    LIBRARY[name] = LibraryFunction(infer, compute, gradient, arity, options)


_special("lgamma", _scipy("gammaln"), lambda y, x: library("polygamma", x, order=0))
_special(
    "polygamma",
    lambda x, order: _scipy("polygamma")(order, x),
    lambda y, x, order: library("polygamma", x, order=order + 1),
    options=("order",),
)
