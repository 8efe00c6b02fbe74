"""Which rows of a table a step has looked up, which lazy updates and weight decay depend on.

A sparse gradient is traced as an ordinary tensor, beside a count of each row's uses. Both are sums
over the same indices, so the sparse-rows pass keeps them as one list of rows.
"""

import functools
import operator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, TensorType, Value
from gradloom.frontends.common.tracing.trace import Frame, Trace, current_frame
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor, operation


@dataclass
class Lookups:
    """Those in one version of a parameter."""

    indices: list[Value] = field(default_factory=list)
    is_reduced: bool = False
    """Whether its gradient has been summed over the ranks."""
    total: Value | None = None
    """The uses on all ranks."""


_by_trace: WeakKeyDictionary[Trace, dict[Value, Lookups]] = WeakKeyDictionary()


def lookups_in(weight: Tensor) -> Lookups:
    frame = current_frame()
    if frame is None:
        return Lookups()
    known = _by_trace.setdefault(frame.trace, {})
    return known.setdefault(frame.trace.source(weight._read()), Lookups())


def sparse_lookup(table: Tensor, indices: Tensor) -> Tensor:
    """Rows of a table whose gradient is sparse. An index out of range gives zeros."""

    @operation
    def lookup(rows: Value, chosen: Value) -> Value:
        found = ops.Gather(sparse=True)(rows, chosen)
        _note(table if table._unmarked is None else table._unmarked, chosen)
        return found

    return lookup(table, indices)


def _note(table: Tensor, indices: Value) -> None:
    frame = current_frame()
    if not frame or not isinstance(table, Parameter):
        return
    table._sparse_gradient, table._is_on_host = True, frame.trace.on_host
    is_differentiated = table._read() in frame.trace.origin
    if is_differentiated and not frame.conditional:
        lookups_in(table).indices.append(indices)


def row_uses(weight: Parameter) -> Value | None:
    """How often each row was looked up, if the gradient comes from this trace."""
    frame, lookups = current_frame(), lookups_in(weight)
    if frame is None:
        return None
    if lookups.is_reduced:
        return lookups.total if lookups.total and _reaches(lookups.total, frame) else None
    # Last first, which is the order in which autodiff adds up their gradients.
    found = [x for x in reversed(lookups.indices) if _reaches(x, frame)]
    if not found:
        return None
    scatter = ops.ScatterAdd(weight.shape[0], sparse=True)
    counts = (scatter(ops.full(TensorType(DType.F32, x.shape), 1), x) for x in found)
    return functools.reduce(operator.add, counts)


def _reaches(value: Value, frame: Frame) -> bool:
    return frame.trace.can_return(value) or frame.trace.owner[value] is frame
