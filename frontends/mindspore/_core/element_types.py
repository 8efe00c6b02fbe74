"""Element types."""

from typing import Any, Self

import numpy as np

from gradloom.compiler.ir import DType
from gradloom.frontends.common.script.location import bad_type, unsupported
from gradloom.frontends.mindspore._core.exports import defined_in
from gradloom.frontends.mindspore._core.stand_ins import original_name


class Type:
    """There is one object for each type, so `is` and `==` agree."""

    _name: str
    _element: DType | None

    def __new__(cls, bits: int | None = None) -> Any:
        """`Float(32)` is `float32`."""
        name = f"{cls.__name__}{bits or ''}"
        if name not in _BY_NAME:
            raise unsupported(f"the type {name}")
        return _BY_NAME[name]

    @classmethod
    def _define(cls, name: str, element: DType | None = None) -> Self:
        self = _BY_NAME[name] = object.__new__(cls)
        self._name, self._element = name, element
        if element:
            _BY_ELEMENT[element] = self
        return self

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"mindspore.{self._name.lower()}"

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self._name,)

    def element_type(self) -> "Type":
        return self


def _kind(name: str, base: type[Type]) -> type[Type]:
    return type(name, (base,), {"__module__": __name__})


# Scripts tell the kinds apart with `isinstance`.
Number, String, TensorType = (_kind(name, Type) for name in ("Number", "String", "TensorType"))
Bool, Int, UInt = (_kind(name, Number) for name in ("Bool", "Int", "UInt"))
Float, BFloat, Complex = (_kind(name, Number) for name in ("Float", "BFloat", "Complex"))

_BY_NAME: dict[str, Type] = {}
_BY_ELEMENT: dict[DType, Type] = {}

bool_ = Bool._define("Bool", DType.BOOL)
int8 = byte = Int._define("Int8", DType.I8)
int16 = short = Int._define("Int16", DType.I16)
int32 = intc = Int._define("Int32", DType.I32)
int64 = intp = long = int_ = Int._define("Int64", DType.I64)
uint8 = ubyte = UInt._define("UInt8", DType.U8)
uint16 = ushort = UInt._define("UInt16", DType.U16)
uint32 = uintc = UInt._define("UInt32", DType.U32)
uint64 = uintp = UInt._define("UInt64", DType.U64)
float16 = half = Float._define("Float16", DType.F16)
bfloat16 = BFloat._define("BFloat16", DType.BF16)
float32 = single = Float._define("Float32", DType.F32)
float64 = double = float_ = Float._define("Float64", DType.F64)
complex64 = cfloat = Complex._define("Complex64", DType.C64)
complex128 = cdouble = Complex._define("Complex128", DType.C128)
string = String._define("String")
tensor = tensor_type = TensorType._define("Tensor")

int_type = (int8, int16, int32, int64)
uint_type = (uint8, uint16, uint32, uint64)
float_type = (float16, float32, float64, bfloat16)
complex_type = (complex64, complex128)
number_type = (*int_type, *uint_type, *float_type, *complex_type)


def _named(name: str) -> Type:
    return _BY_NAME[name]


def _of(element: DType) -> Type:
    return _BY_ELEMENT[element]


def _element(dtype: Any) -> DType:
    """The IR's type for one of these, or for anything that NumPy takes as a type."""
    if isinstance(dtype, DType):
        return dtype
    if isinstance(dtype, Type):
        if dtype._element:
            return dtype._element
    elif isinstance(dtype, str) and dtype == "bfloat16":
        return DType.BF16
    elif dtype is not None:
        try:
            return DType.of(dtype)
        except (TypeError, ValueError):
            pass
    raise bad_type(f"{dtype!r} is not an element type that tensors can have")


def dtype_to_nptype(type_: Type) -> type[np.generic]:
    return np.str_ if type_ is string else _element(type_).numpy.type


def dtype_to_pytype(type_: Type) -> type:
    return type(np.zeros((), dtype_to_nptype(type_)).item())


def pytype_to_dtype(obj: Any) -> Type:
    if isinstance(obj, Type):
        return obj
    return string if np.dtype(obj).kind in "US" else _of(_element(obj))


def get_py_obj_dtype(obj: Any) -> Type:
    return tensor if hasattr(obj, "asnumpy") else pytype_to_dtype(type(obj))


def issubclass_(type_: Type, dtype: Type) -> bool:
    return type_ is dtype


# `tensor` is left out, because in the packages that take these names it is a module or a function.
__all__ = ["Type", *(name for name in defined_in(globals()) if name.islower() and name != "tensor")]


def __getattr__(name: str) -> Any:
    return original_name("common.dtype", name)
