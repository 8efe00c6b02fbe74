"""Casts, copies, and conversions between tensors and Python's own objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.mindspore._api.coercions import numpy_array
from gradloom.frontends.mindspore._api.spellings import expose, on_tensors
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.tensors import Tensor, operation

_DEVICES = ("cpu", "gpu", "ascend")


@on_tensors
def _cast(x: Any, dtype: Any) -> Tensor:
    """A complex tensor becomes a real one by its real part, which no other operation takes."""
    is_complex = isinstance(x, Tensor) and x._type.dtype.is_complex
    if is_complex and dtype is not None and mstype._element(dtype).kind not in "bc":
        x = operation(ops.real)(x)
    return Tensor(x, dtype)


@on_tensors
def _cast_as(x: Any, other: Tensor) -> Tensor:
    return _cast(x, other.dtype)


@on_tensors
def _moved(x: Any, target: Any = None, dtype: Any = None) -> Tensor:
    """Tensors go where their graphs need them, so naming a device changes nothing."""
    if isinstance(target, str) and target.lower().partition(":")[0] in _DEVICES:
        target = None
    return _cast(x, target if dtype is None else dtype)


@on_tensors
def _type_or_cast(x: Tensor, dtype: Any = None) -> str | Tensor:
    if dtype is None:
        return str(x.dtype)
    return _cast(x, mstype._BY_NAME.get(dtype, dtype) if isinstance(dtype, str) else dtype)


expose(
    _cast,
    ops="""cast(input, dtype); Cast()(input_x, dtype); scalar_to_tensor(input_x, dtype=float32);
        ScalarToTensor()(x, dtype=float32)""",
    method="""astype(dtype, copy=True); bool() -> dtype=bool_; byte() -> dtype=uint8;
        short() -> dtype=int16; int() -> dtype=int32; long() -> dtype=int64;
        bfloat16() -> dtype=bfloat16;
        half() -> dtype=float16; float() -> dtype=float32; double() -> dtype=float64""",
    hints="copy",
)
expose(
    _cast_as,
    ops="type_as(input, other); TypeAs()(input, other)",
    method="type_as(other); to(other: Tensor, non_blocking=False, copy=False)",
    hints="copy",
)
expose(
    _moved,
    ops="""move_to(input, to='CPU', blocking=True) -> target=to;
        MoveTo()(input, to='CPU', blocking=True) -> target=to""",
    method="""to(device: str | None = None, dtype=None, non_blocking=False, copy=False)
            -> target=device;
        to(dtype=None, non_blocking=False, copy=False);
        to_(device=None, non_blocking=False) -> target=device;
        move_to(to, blocking=True); pin_memory()""",
    hints="blocking copy",
)
expose(_type_or_cast, method="type(dtype=None)")


@on_tensors
def _copies(x: Any) -> Any:
    """Of a tensor, or of those in a tuple or the like."""
    return trees.map_leaves(Tensor, x, is_tensor)


_stopped = operation(ops.stop_gradient)


@on_tensors
def _without_gradients(x: Any) -> Any:
    return trees.map_leaves(_stopped, x, is_tensor)


def _contiguous(x: Value) -> Value:
    """A view tells from the layout of a known value whether this copies."""
    return Known(np.asarray(x.array, order="C")) if type(x) is Known else x


expose(
    _copies,
    ops="""identity(x); deepcopy(input_x); Identity()(input_x);
        IdentityN()(x) -> result=tuple(result)""",
    mint="clone(input)",
    method="clone()",
)
expose(_without_gradients, ops="stop_gradient(value); StopGradient()(value)", method="detach()")
expose(_without_gradients, ops="stop_gradient_(input)", in_place=True)
expose(_contiguous, method="contiguous()")


@on_tensors
def _array(x: Any, dtype: DType | None = None, copy: bool = True, least_rank: int = 0) -> Any:
    """64-bit numbers become 32-bit ones, unless they are in a tensor or a type is given."""
    if not isinstance(x, Tensor):
        x = numpy_array(x) if dtype is None else Tensor(x, dtype)
    elif copy or dtype not in (None, x._type.dtype):
        x = Tensor(x, dtype)
    return Tensor(x[(None,) * (least_rank - x.ndim)]) if least_rank > x.ndim else x


@on_tensors
def _float_array(x: Any, dtype: DType = DType.F32) -> Any:
    return _array(x, dtype if dtype.is_float else DType.F32, copy=False)


@on_tensors
def _from_numbers(numbers: Sequence[float]) -> Tensor:
    if not isinstance(numbers, tuple | list):
        raise bad_type(f"expected a tuple of numbers, not {type(numbers).__name__}")
    if not numbers:
        raise bad_value("a tuple without numbers has no element type")
    return Tensor(numbers, mstype.int32 if isinstance(numbers[0], int) else mstype.float32)


@on_tensors
def _to_number(x: Any, dtype: Any) -> Any:
    return mstype.dtype_to_pytype(dtype)(x)


expose(
    _array,
    numpy="""array(obj, dtype=None, copy=True, ndmin=0) -> least_rank=ndmin;
        asarray(a, dtype=None) -> copy=False; copy(a)""",
)
expose(_float_array, numpy="asfarray(a, dtype=float32)")
expose(
    _from_numbers,
    ops="""tuple_to_array(input_x); tuple_to_array(x); TupleToArray()(x);
        scalar_to_array(input_x) -> numbers=[input_x], result=result[0];
        ScalarToArray()(input_x) -> numbers=[input_x], result=result[0]""",
)
expose(_to_number, ops="scalar_cast(input_x, input_y); ScalarCast()(input_x, input_y)")
