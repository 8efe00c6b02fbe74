"""Assignment, ordering and other functions that compute nothing."""

import functools
import math
from collections.abc import Callable
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays import indexing
from gradloom.frontends.common.script.location import bad_type
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.ops.function.array_func import broadcast_to, cast


def assign(variable: Tensor, value: Any) -> Tensor:
    if not isinstance(variable, Tensor):
        raise bad_type(f"only a parameter can be assigned to, not {type(variable).__name__}")
    value = cast(value, variable.dtype)
    spread = value.numel() == 1 and value.ndim <= variable.ndim
    return Tensor(variable.assign_value(broadcast_to(value, variable.shape) if spread else value))


def assign_add(variable: Tensor, value: Any) -> Tensor:
    return assign(variable, variable + value)


def assign_sub(variable: Tensor, value: Any) -> Tensor:
    return assign(variable, variable - value)


_rows = operation(indexing.strict_positions)


def scatter_add(input_x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    length = input_x.shape[0]
    add_up = operation(ops.ScatterAdd(length).__call__)
    return assign_add(input_x, add_up(updates, _rows(indices, length, "ScatterAdd")))


def scatter_update(input_x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    rows = _rows(indices, input_x.shape[0], "ScatterUpdate")
    return assign(input_x, operation(indexing.put)(input_x, rows, cast(updates, input_x.dtype)))


def depend(value: Any, expr: Any) -> Any:
    """Assignments already take effect in program order."""
    return value


def control_depend(src: Any, dst: Any) -> bool:
    return True


@operation
def _stopped(x: Value) -> Value:
    return ops.stop_gradient(x)


def stop_gradient(value: Any) -> Any:
    return trees.map_leaves(_stopped, value, is_tensor)


def mixed_precision_cast(dtype: Any, value: Any) -> Any:
    def convert(x: Tensor) -> Tensor:
        return cast(x, dtype) if x._type.dtype.is_float else x

    return trees.map_leaves(convert, value, is_tensor)


def partial(func: Callable[..., Any], *args: Any) -> Callable[..., Any]:
    return functools.partial(func, *args)


def make_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def tuple_len(items: Any) -> int:
    return len(items)


def print_(*items: Any) -> None:
    if frame := current_frame():
        frame.trace.note_effect("prints")
    print(*items, sep="\n")


def typeof(item: Any) -> mstype.Type:
    return mstype.get_py_obj_dtype(item)


def issubclass_(type_: mstype.Type, dtype: mstype.Type) -> bool:
    return mstype.issubclass_(type_, dtype)


def isconstant(item: Any) -> bool:
    return all(isinstance(x._read(), Known) for x in trees.flatten(item, is_tensor)[0])


def same_type_shape(x: Tensor, y: Tensor) -> Tensor:
    if x._type != y._type:
        raise bad_type(f"expected two tensors of one type, not {x._type} and {y._type}")
    return x


def shape_mul(shape: Any) -> int:
    return int(math.prod(shape))


def make_range(*limits: int) -> tuple[int, ...]:
    return tuple(range(*limits))


publish(globals())
