"""How CUDA C spells the element types and their values."""

import math

import numpy as np

from gradloom.compiler.ir import DType

TYPES = {
    DType.BOOL: "bool",
    DType.I8: "signed char",
    DType.I16: "short",
    DType.I32: "int",
    DType.I64: "long long",
    DType.U8: "unsigned char",
    DType.U16: "unsigned short",
    DType.U32: "unsigned",
    DType.U64: "unsigned long long",
    DType.F16: "float",
    DType.BF16: "float",
    DType.F32: "float",
    DType.F64: "double",
}
NARROW = {DType.F16: "half", DType.BF16: "bfloat"}
"""What the prelude's conversions call each."""
STORED = TYPES | {DType.BOOL: "unsigned char"} | dict.fromkeys(NARROW, "unsigned short")


def literal(value: float, dtype: DType) -> str:
    if dtype is DType.BOOL:
        return str(bool(value)).lower()
    if not dtype.is_float:
        if dtype is DType.I32 and abs(value) < 2**31:
            return str(value)
        return f"({TYPES[dtype]}){value if 0 <= value < 2**31 else f'{int(value) % 2**64}ull'}"
    if not math.isfinite(value):
        return f"({TYPES[dtype]})__int_as_float({np.float32(value).view(np.int32)})"
    return repr(value) + "f" * (dtype is not DType.F64)


def loaded(bits: str, dtype: DType) -> str:
    return f"from_{NARROW[dtype]}({bits})" if dtype in NARROW else bits


def stored(value: str, dtype: DType) -> str:
    return f"to_{NARROW[dtype]}({value})" if dtype in NARROW else value
