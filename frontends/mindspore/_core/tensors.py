"""Tensor, and the bridge between it and the values that the IR's ops work on."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, overload

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import notice
from gradloom.compiler.ir import Array, DType, Op, Shape, TensorType, Value
from gradloom.compiler.ir.types import kind_of
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.script.location import (
    at_script,
    bad_type,
    bad_value,
    call_explaining,
    missing_name,
    unsupported,
)
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import BaseTensor, is_tensor
from gradloom.frontends.common.tracing.counts import adopted
from gradloom.frontends.common.tracing.eager.recorder import this_thread
from gradloom.frontends.common.tracing.eager.single_ops import Shortcuts
from gradloom.frontends.common.tracing.executables import contents
from gradloom.frontends.common.tracing.extents import is_stand_in
from gradloom.frontends.common.tracing.known import Known, SharedArray, known_number
from gradloom.frontends.common.tracing.trace import building, current_frame
from gradloom.frontends.common.tracing.unfilled import Unfilled
from gradloom.frontends.common.tracing.varying import VaryingNumber
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core import foreign_memory, release, run_context, subscripts
from gradloom.frontends.mindspore._core.extent_limits import without_data
from gradloom.frontends.mindspore._core.hooks import hooks_for, register_hook
from gradloom.frontends.mindspore._core.single_elements import convertible
from gradloom.frontends.mindspore._core.tensor_attributes import TensorAttributes
from gradloom.frontends.mindspore._core.unwrapping import PLAIN, holds_tensors, stacked, unwrapped
from gradloom.frontends.mindspore._core.view_functions import alias_of

_LARGEST_HALF = 65504
"""Every float type can hold a number up to this one."""


def wrap(value: Value) -> Tensor:
    tensor = object.__new__(Tensor)
    tensor._hold(value)
    return tensor


def _wrapped(item: Any) -> Any:
    if isinstance(item, Value):
        return wrap(item)
    return tuple(map(_wrapped, item)) if isinstance(item, tuple | list) else item


@overload
def operation(function: Callable[..., Value]) -> Callable[..., Tensor]: ...
@overload
def operation(function: Callable[..., Sequence[Value]]) -> Callable[..., tuple[Tensor, ...]]: ...
def operation(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function on graph values take and give tensors, inside a trace or outside one."""

    @functools.wraps(function)
    def apply(*args: Any, **kwargs: Any) -> Any:
        with building():
            keywords = kwargs and {name: unwrapped(item) for name, item in kwargs.items()}
            values = tuple(map(unwrapped, args))
            return _wrapped(call_explaining(apply.__name__, function, values, keywords))

    return apply


def simple_operation(function: Callable[..., Value]) -> Callable[..., Tensor]:
    """An `operation` that depends on nothing but its arguments' types and its plain arguments."""
    apply, shortcuts = operation(function), Shortcuts(function)

    @functools.wraps(function)
    def quickly(*args: Any, **kwargs: Any) -> Tensor:
        is_plain = PLAIN.issuperset(map(type, kwargs.values()))
        if is_plain and _TENSOR_OR_PLAIN.issuperset(map(type, args)) and not current_frame():
            values = [x._read() if type(x) is Tensor else x for x in args]
            if found := shortcuts.find(values, kwargs):
                operands = [values[x] if isinstance(x, int) else x for x in found.operands]
                return _operated(found.op, operands)
        return apply(*args, **kwargs)

    return quickly


def _operated(op: Op, operands: Sequence[Value]) -> Tensor:
    """Outside any trace."""
    tensor = object.__new__(Tensor)
    tensor._value = this_thread.recorder.operate(op, operands)
    return tensor


def _operators(
    function: Callable[[Any, Any], Value], on_floats: Op | None = None
) -> tuple[Callable[[Tensor, Any], Tensor], Callable[[Tensor, Any], Tensor]]:
    """A binary operator's method, and the reflected one.

    `on_floats` is the op that the function comes to for floats of one type, which saves asking it.
    """
    apply = operation(function)

    def forward(tensor: Tensor, other: Any, swap: bool = False) -> Any:
        if on_floats and not current_frame() and (operands := _like_floats(tensor, other)):
            return _operated(on_floats, operands[::-1] if swap else operands)
        if isinstance(other, tuple | list):
            other = Tensor(other, tensor.dtype if tensor._type.dtype.is_float else None)
        elif not isinstance(other, BaseTensor | int | float | complex | np.ndarray | np.generic):
            return NotImplemented
        return apply(other, tensor) if swap else apply(tensor, other)

    return forward, lambda tensor, other: forward(tensor, other, swap=True)


def _equality(function: Callable[[Any, Any], Value]) -> Callable[[Tensor, Any], Any]:
    """No tensor equals a list or a tuple, so `cache == []` tells the two apart."""
    compare = _operators(function)[0]
    return lambda x, other: NotImplemented if isinstance(other, tuple | list) else compare(x, other)


def _like_floats(tensor: Tensor, other: Any) -> tuple[Value, Value] | None:
    """The values of a float tensor and of its like or a Python number, outside any trace."""
    dtype = (tensor._state or tensor._value).type.dtype
    if not dtype.is_float:
        return None
    if type(other) in (int, float) and -_LARGEST_HALF <= other <= _LARGEST_HALF:
        return tensor._read(), known_number(other, dtype.numpy)
    is_like = isinstance(other, BaseTensor) and (other._state or other._value).type.dtype is dtype
    return (tensor._read(), other._read()) if is_like else None


class Tensor(TensorAttributes):
    """An array. Methods that mirror a function come from the rows."""

    _wrap = staticmethod(wrap)
    _has_python_types = staticmethod(lambda: not run_context._is_graph_mode())
    __array_priority__ = 100

    def __init__(
        self,
        input_data: Any = None,
        dtype: Any = None,
        shape: Any = None,
        init: Any = None,
        const_arg: bool = False,
        device: str | None = None,
    ) -> None:
        if const_arg or device == "meta":
            self.const_arg, self.is_meta = const_arg, device == "meta"
        if input_data is None and init is None and not (shape is None and dtype is None):
            if dtype is None:
                raise bad_value("a tensor with a shape but no data needs a dtype")
            self._hold(without_data(shape, mstype._element(dtype)))
            return
        if init is not None:
            input_data = init._sample(shape, dtype or mstype.float32)
        element = None if dtype is None else mstype._element(dtype)
        if isinstance(input_data, BaseTensor) or holds_tensors(input_data):
            self._hold(_stacked(input_data, element)._value)
        elif is_stand_in(input_data) or _holds_extents(input_data):
            now = trees.map_leaves(lambda x: x.now, input_data, is_stand_in)
            usual = DType.of(_array_of(now, element and element.numpy).dtype)
            self._hold(_from_extents(input_data, usual)._value)
        elif type(input_data) is VaryingNumber:
            usual = DType.of(_array_of(input_data.now, element and element.numpy).dtype)
            self._hold(input_data.as_input(usual))
        else:
            self._hold(adopted(Known(_array_of(input_data, element and element.numpy))))

    @staticmethod
    def from_numpy(array: Array) -> Tensor:
        """A tensor that shares the array's memory."""
        tensor = wrap(adopted(Known((np.array if current_frame() else np.asarray)(array))))
        if not current_frame():
            tensor._share(np.asarray(array))
        return tensor

    @staticmethod
    def from_dlpack(dlpack: Any) -> Tensor:
        return Tensor.from_numpy(foreign_memory.array_in_capsule(dlpack))

    def to_dlpack(self) -> Any:
        return foreign_memory.capsule_of(self._shared_array())

    @staticmethod
    def convert_bytes_to_tensor(bytes_obj: bytes, dims: Shape, type_ptr: Any = None) -> Any:
        return Tensor(foreign_memory.array_in_buffer(bytes_obj, type_ptr)).reshape(dims)

    def get_bytes(self) -> bytes:
        return self._contents().tobytes()

    @property
    def _type(self) -> TensorType:
        """A trace may have symbols for a tensor from outside."""
        frame = current_frame()
        if self._state or frame is None or self._born_in(frame):
            return (self._state or self._value).type
        return frame.trace.outer.type_of(self)

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    @property
    def mH(self) -> Any:
        return self.mT.conj() if self._type.dtype.is_complex else self.mT

    @property
    def H(self) -> Any:
        if self.ndim != 2:
            raise bad_value(f"H is for a matrix, and mH for a batch of them; this is {self._type}")
        return self.mH

    @property
    def data(self) -> Any:
        """The same memory, through which no gradient goes."""
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        self._replace(value._read())

    def asnumpy(self) -> Array:
        """Outside a trace, a plain tensor shares the array from now on."""
        return convertible(self._shared_array())

    def _shared_array(self) -> Array:
        value = self._read()
        if self._state and not current_frame():
            return contents(value)
        if type(value) is SharedArray and value.array.flags.writeable:
            return value.array
        array = contents(value).copy()
        if not current_frame():
            self._share(array)
        return array

    def _contents(self) -> Array:
        """For reading only."""
        return contents(self._read())

    def item(self, *index: Any) -> Any:
        return self._contents().item(*index)

    def tolist(self) -> Any:
        return self._contents().tolist()

    def copy(self) -> Any:
        return Tensor(self)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> Any:
        return register_hook(self, hook)

    def hooks(self) -> list[Any]:
        return [hook.function for hook in hooks_for(self, "gradient")]

    def init_data(self, *layout: Any, **options: Any) -> Self:
        """Initial values are drawn when a tensor is made, so there is nothing left to do."""
        return self

    def assign_value(self, value: Tensor) -> Self:
        self._write(Tensor(value, self.dtype)._value)
        return self

    def value(self) -> Any:
        return self

    def set_(
        self, source: Any = None, storage_offset: int = 0, size: Any = None, stride: Any = None
    ) -> Self:
        """From now on it is the source under another name. Without one it is empty."""
        if self._state or storage_offset or size is not None or stride is not None:
            raise unsupported("set_ on a parameter, or with an offset, a size or strides")
        source = Tensor([], self.dtype) if source is None else source
        if not isinstance(source, Tensor):
            raise bad_type(f"set_ needs a tensor, not {type(source).__name__}")
        if source is not self:
            self._replace(source._read())
            alias_of(source, self)
        return self

    def itemset(self, *args: Any) -> Any:
        """A copy with one element replaced. A single index counts through all elements."""
        if not args:
            raise bad_type("itemset needs a value")
        *index, new = args
        place = tuple(index[0] if index and isinstance(index[0], tuple) else index)
        changed = Tensor(self.ravel() if len(place) < 2 else self)
        if len(place) != changed.ndim and (place or self._type.size != 1):
            raise bad_value(f"index {place} does not name one element of {self._type}")
        changed[place or 0] = new
        return Tensor(changed.reshape(self.shape))

    def set_dtype(self, dtype: Any) -> Any:
        self._write(Tensor(self, dtype)._value)
        return dtype

    numpy, to_tensor = asnumpy, init_data

    def __getattr__(self, name: str) -> Any:
        raise missing_name("Tensor", name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._contents(), dtype) if copy else np.asarray(self.asnumpy(), dtype)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """NumPy's functions work on the contents, and give arrays."""
        args, kwargs = trees.map_leaves(Tensor._shared_array, (args, kwargs), is_tensor)
        return function(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: x for name, x in vars(self).items() if name not in ("_birthplace", "_view")}
        is_whole = self._state or type(self._value) is Unfilled
        return state if is_whole else state | {"_value": Known(self._contents().copy())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not self._state:
            self._hold(self._value)

    def _scalar(self) -> Any:
        if self._type.size != 1:
            raise bad_value(f"only a tensor of one element is a number; this one is {self._type}")
        return self._contents().item()

    def __bool__(self) -> bool:
        if self._type.size != 1:
            raise bad_value(f"the truth of a tensor of type {self._type} is ambiguous")
        return self._truth()

    def __int__(self) -> int:
        return int(self._scalar())

    def __float__(self) -> float:
        return float(self._scalar())

    def __complex__(self) -> complex:
        return complex(self._scalar())

    def __index__(self) -> int:
        if self._type.dtype.is_inexact or self._type.size != 1:
            raise bad_type(f"a tensor of type {self._type} cannot be used as an integer")
        return int(self)

    def __round__(self, digits: int | None = None) -> Any:
        """MindSpore takes no digits. With them this gives a Python number, as for printing."""
        return self.round() if digits is None else round(self._scalar(), digits)

    def __len__(self) -> int:
        if not self.shape:
            raise bad_type("a tensor of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return bool((self == item).any())

    def __str__(self) -> str:
        return str(self._contents())

    def __repr__(self) -> str:
        lead = "\n" if self.ndim > 1 else " "
        if not self._state and type(self._value) is Unfilled:
            return f"Tensor(shape={list(self.shape)}, dtype={self.dtype}, value={lead})"
        return (
            f"Tensor(shape={list(self.shape)}, dtype={self.dtype}, value={lead}{self._contents()})"
        )

    def __format__(self, spec: str) -> str:
        return format(self._scalar(), spec) if spec else str(self)

    def __hash__(self) -> int:
        return id(self)

    def __getitem__(self, key: Any) -> Tensor:
        part: Tensor = subscripts.read_part(self, key)
        return part

    def __setitem__(self, key: Any, new: Any) -> None:
        subscripts.write_part(self, key, Tensor(new, self.dtype))

    __add__, __radd__ = _operators(numeric.add, ops.Add())
    __sub__, __rsub__ = _operators(numeric.subtract, ops.Sub())
    __mul__, __rmul__ = _operators(numeric.multiply, ops.Mul())
    __truediv__, __rtruediv__ = _operators(numeric.divide, ops.Div())
    __floordiv__, __rfloordiv__ = _operators(numeric.floor_divide)
    __mod__, __rmod__ = _operators(numeric.remainder)
    __pow__, __rpow__ = _operators(numeric.power)
    __matmul__, __rmatmul__ = _operators(numeric.matrix_product)
    __and__, __rand__ = _operators(numeric.bitwise_and)
    __or__, __ror__ = _operators(numeric.bitwise_or)
    __xor__, __rxor__ = _operators(numeric.bitwise_xor)
    __lt__, __gt__ = _operators(numeric.less)
    __le__, __ge__ = _operators(numeric.less_equal)
    __eq__: Any = _equality(numeric.equal)
    __ne__: Any = _equality(numeric.not_equal)
    __neg__ = operation(operator.neg)
    __abs__ = operation(lambda x: ops.Abs()(x))
    __invert__ = operation(lambda x: ~numeric.truth(x))

    def __pos__(self) -> Self:
        return self


def frombuffer(buffer: Any, dtype: Any, count: int = -1, offset: int = 0) -> Tensor:
    """A vector that shares the buffer's memory."""
    return Tensor.from_numpy(foreign_memory.array_in_buffer(buffer, dtype, count, offset))


def _holds_extents(data: Any) -> bool:
    frame = current_frame()
    return bool(frame and frame.trace.symbols.handed_out and trees.flatten(data, is_stand_in)[0])


@operation
def _from_extents(data: Any, element: DType) -> Value:
    if not isinstance(data, tuple | list):
        return numeric.as_value(data, element)
    return ops.Concat(0)(*(numeric.expand(_from_extents(x, element)._value, 0) for x in data))


@operation
def _stacked(data: Any, element: Any) -> Value:
    value = stacked(data)
    return ops.cast(value, element or value.dtype)


def _array_of(data: Any, dtype: Any) -> Array:
    try:
        array = np.array(data, order="C")
    except ValueError:
        raise bad_value("the rows of a tensor must all have the same length") from None
    if kind_of(array) not in "biufc":
        raise bad_type(f"a tensor cannot be made from {type(data).__name__} of {array.dtype}")
    if array.dtype.kind == "c" and dtype is not None and dtype.kind not in "bc":
        notice(at_script(f"complex numbers lose their imaginary parts as {dtype}"))
        array = array.real.copy()
    from_python = not isinstance(data, np.ndarray | np.generic)
    untyped_floats = dtype is None and from_python and array.dtype == np.float64
    if untyped_floats and release.is_2("the type of a tensor of Python floats"):
        dtype = np.float32
    return array.astype(dtype or array.dtype.newbyteorder("="), copy=False)


_TENSOR_OR_PLAIN = PLAIN | {Tensor}
