"""Questions about a tensor's shape and type."""

import math
import numbers
from typing import Any

import numpy as np

from gradloom.compiler.ir import DType, TensorType, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.coercions import numpy_array, numpy_tensor, numpy_type
from gradloom.frontends.mindspore._api.spellings import expose, on_tensors
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.tensors import Tensor


@on_tensors
def _attribute(x: Tensor, name: str) -> Any:
    """A property of the tensor, or what a method without arguments gives."""
    found = getattr(x, name)
    return found if isinstance(getattr(Tensor, name), property) else found()


def _shape_tensor(x: Value) -> Value:
    return numeric.vector(x.shape)


@on_tensors
def _is_of_kind(x: Tensor, signed_integers: bool = False) -> bool:
    """Whether it holds floats, or else perhaps signed integers."""
    return x._type.dtype.is_float or (signed_integers and x._type.dtype.numpy.kind in "ic")


@on_tensors
def _is_instance(x: Any, scalar: bool = False) -> bool:
    """Whether it is a tensor, or else whether it is one of Python's scalars."""
    return isinstance(x, (numbers.Number, str, np.generic) if scalar else Tensor)


@on_tensors
def _size_along(x: Any, axis: int | None = None) -> int:
    shape = numpy_tensor(x).shape
    return math.prod(shape) if axis is None else shape[numeric.axis_of(axis, len(shape))]


expose(
    _attribute,
    ops="""shape(input_x) -> name='shape'; shape_(x) -> name='shape'; Shape()(x) -> name='shape';
        dtype(x) -> name='dtype'; DType()(x) -> name='dtype';
        rank(input_x) -> name='ndim'; Rank()(x) -> name='ndim';
        size(input_x) -> name='numel'; Size()(input_x) -> name='numel';
        numel(input) -> name='numel'; is_nonzero(input) -> name='__bool__';
        TensorToTuple()(x) -> name='tolist', result=tuple(result)""",
    mint="item(input) -> name='item'",
    numpy="array_str(a) -> name='__str__'",
)
expose(
    _shape_tensor,
    ops="""dyn_shape|tensor_shape(input_x); TensorShape()(input_x);
        DynamicShape(dtype=9)(input_x); DynamicShape()(input_x)""",
)
expose(
    _is_of_kind,
    ops="is_floating_point(input)",
    method="is_floating_point(); is_signed() -> signed_integers=True",
)
expose(_is_instance, ops="is_tensor(obj)", numpy="isscalar(element) -> scalar=True")
expose(_size_along, numpy="size(a, axis=None)")


@on_tensors
def _result_type(*items: Any) -> mstype.Type:
    """Of tensors, numbers and types. A float's width prevails over any integer's."""

    def element(item: Any) -> DType:
        if isinstance(item, numbers.Number | tuple | list):
            item = numpy_array(item)
        return item._type.dtype if isinstance(item, Tensor) else numpy_type(item)

    if not items:
        raise bad_value("result_type needs at least one tensor, number or type")
    vectors = [Value(TensorType(element(item), (1,))) for item in items]
    return mstype._of(numeric.promoted_type(*vectors))


expose(
    _result_type,
    numpy="result_type(*arrays_and_dtypes); promote_types(type1, type2) -> items=(type1, type2)",
)
