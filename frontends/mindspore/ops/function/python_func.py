"""Functions that compute nothing: they order, inspect or pack Python objects."""

import functools
import math
from collections.abc import Callable
from typing import Any

from gradloom.frontends.common.script.location import bad_type
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.sparse_tensors import COOTensor, CSRTensor, RowTensor
from gradloom.frontends.mindspore._core.tensors import Tensor


def depend(value: Any, expr: Any) -> Any:
    """Assignments already take effect in program order."""
    return value


def control_depend(src: Any, dst: Any) -> bool:
    return True


def mixed_precision_cast(dtype: Any, value: Any) -> Any:
    def convert(x: Tensor) -> Tensor:
        return Tensor(x, dtype) if x._type.dtype.is_float else x

    return trees.map_leaves(convert, value, is_tensor)


def partial(func: Callable[..., Any], *args: Any) -> Callable[..., Any]:
    return functools.partial(func, *args)


def make_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def make_slice(start: Any, stop: Any, step: Any) -> slice:
    return slice(start, stop, step)


def make_range(*limits: int) -> tuple[int, ...]:
    return tuple(range(*limits))


def tuple_len(items: Any) -> int:
    return len(items)


def shape_mul(shape: Any) -> int:
    return int(math.prod(shape))


def print_(*input_x: Any) -> None:
    if frame := current_frame():
        frame.trace.note_effect("prints")
    print(*input_x, sep="\n")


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


def make_coo_tensor(indices: Tensor, values: Tensor, dense_shape: Any) -> COOTensor:
    return COOTensor(indices, values, dense_shape)


def make_csr_tensor(indptr: Tensor, indices: Tensor, values: Tensor, dense_shape: Any) -> CSRTensor:
    return CSRTensor(indptr, indices, values, dense_shape)


def make_row_tensor(indices: Tensor, values: Tensor, dense_shape: Any) -> RowTensor:
    return RowTensor(indices, values, dense_shape)


def row_tensor_add(x: RowTensor, y: RowTensor) -> RowTensor:
    return x + y


def _getter(part: str) -> Callable[[Any], Any]:
    return lambda x: getattr(x, part)


make_sparse_tensor, make_row_tensor_inner = make_coo_tensor, make_row_tensor
csr_tensor_get_indptr = _getter("indptr")
globals().update(
    (f"{kind}_tensor_get_{part}", _getter(part))
    for kind in ("coo", "csr", "row", "sparse")
    for part in ("indices", "values", "dense_shape")
)

publish(globals())
