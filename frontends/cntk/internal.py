"""The helpers of `cntk.internal` that scripts use, mostly in their own ops and layers."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gradloom.frontends.cntk._data_types import data_type_to_dtype, numpy_type, type_number
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.core import NDArrayView, Value
from gradloom.frontends.cntk.ops.functions import Function, as_function, as_variable
from gradloom.frontends.cntk.variables import Constant, Operators, Variable, as_shape
from gradloom.frontends.common.script.location import bad_type, bad_value, missing_name

__all__ = [
    "data_type_to_dtype",
    "get_data_type",
    "get_python_function_arguments",
    "is_string",
    "map_function_arguments",
    "map_if_possible",
    "sanitize_axis",
    "sanitize_batch",
    "sanitize_dtype_cntk",
    "sanitize_dtype_numpy",
    "sanitize_dynamic_axes",
    "sanitize_function",
    "sanitize_input",
    "sanitize_precision",
    "sanitize_shape",
    "sanitize_value",
    "sanitize_var_map",
    "typemap",
]

sanitize_shape = as_shape
sanitize_dtype_cntk = type_number
sanitize_dtype_numpy = sanitize_precision = numpy_type


def _as_tuple(x: Any) -> tuple[Any, ...]:
    return tuple(x) if np.iterable(x) and not isinstance(x, str) else (x,)


def is_string(s: Any) -> bool:
    return isinstance(s, str)


def typemap(f: Callable[..., Any]) -> Callable[..., Any]:
    """CNTK gives native results their Python classes with it. Here they have those already."""
    return f


def map_if_possible(obj: Any) -> None:
    """What `typemap` does for one object."""


def sanitize_axis(axis: Any) -> Axis:
    """The native module counts axes as Python does here, so their order stays."""
    if axis is None:
        return Axis.all_static_axes()
    return axis if isinstance(axis, Axis) else Axis(axis)


def sanitize_dynamic_axes(axes: Any) -> tuple[Axis, ...]:
    found = _as_tuple(axes)
    if not all(isinstance(axis, Axis) for axis in found):
        raise bad_type(f"dynamic axes are of the class Axis, not {axes!r}")
    return found


def sanitize_input(arg: Any, fallback_dtype: Any = np.float32, reshape: Any = None) -> Any:
    if isinstance(arg, Operators):
        return arg
    if isinstance(arg, list) and not arg:
        raise bad_value("an operand cannot be an empty list")
    return Constant(np.reshape(arg, reshape) if reshape else arg, dtype=fallback_dtype)


def sanitize_function(arg: Any) -> Function:
    if not isinstance(arg, Operators):
        raise bad_type(f"expected a Function or a Variable, not {type(arg).__name__}")
    return as_function(arg)


def sanitize_batch(var: Any, batch: Any, seq_starts: Any = None, device: Any = None) -> Value:
    if isinstance(batch, Value) and seq_starts is None:
        return batch
    return Value.create(var, batch, seq_starts)


def sanitize_value(shape: Any, value: Any, dtype: Any, device: Any = None) -> NDArrayView:
    """A number fills the shape, and None stands for zeros."""
    if shape is None and value is None:
        raise bad_value("a value needs a shape or data")
    array = np.asarray(0 if value is None else value, numpy_type(dtype))
    return NDArrayView.from_dense(array if array.ndim else np.full(shape or (), array))


def _value_as_sequence_or_array(val: Value, var: Variable) -> Any:
    return val.as_sequences(var) if var.has_sequence_axis() else val.asarray()


def sanitize_var_map(
    op_arguments: Sequence[Variable], arguments: Any, precision: Any = None, device: Any = None
) -> dict[Variable, Value]:
    """A Value for each variable that `eval`'s first argument gives data to."""
    arguments, starts = arguments if isinstance(arguments, tuple) else (arguments, None)
    if not isinstance(arguments, Mapping):
        given = [] if arguments is None else [arguments]
        if len(given) != len(op_arguments):
            raise bad_value(f"{len(op_arguments)} inputs need a dict with the data of each")
        arguments = dict(zip(op_arguments, given, strict=True))
    values = {}
    for key, data in arguments.items():
        meant = [x for x in op_arguments if x.name == key] if isinstance(key, str) else [key]
        if len(meant) != 1:
            raise bad_value(f"{len(meant)} inputs are named '{key}'")
        batch, flags = data if isinstance(data, tuple) else (data, starts)
        values[meant[0]] = sanitize_batch(meant[0], batch, flags)
    return values


def get_data_type(*args: Any) -> Any:
    """The widest type among the variables or, if none has one, among the other operands."""
    variables = [as_variable(x) for x in args if isinstance(x, Operators)]
    types = [x.dtype for x in variables if not x.is_placeholder] or [
        numpy_type(getattr(x, "dtype", np.float32)) for x in args if not isinstance(x, Operators)
    ]
    return np.result_type(*types).type if types else None


def get_python_function_arguments(f: Callable[..., Any]) -> tuple[list[str], dict[str, Any]]:
    """The names of those without a default, and the annotations."""
    spec = inspect.getfullargspec(f)
    return spec.args[: len(spec.args) - len(spec.defaults or ())], spec.annotations


def map_function_arguments(
    params: Sequence[Any], params_dict: Mapping[str, Any], *args: Any, **kwargs: Any
) -> dict[Any, Any]:
    bound = dict(zip(params, args, strict=False))
    bound.update((params_dict[name], x) for name, x in kwargs.items() if name in params_dict)
    if not len(bound) == len(params) == len(args) + len(kwargs):
        raise bad_type(f"the arguments do not match the parameters {', '.join(params_dict)}")
    return bound


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
