"""The types that later releases use in place of a number of bits."""

from enum import Enum
from typing import Any

from gradloom.compiler.ops.quantization import BITS
from gradloom.frontends.common.script.location import bad_type, bad_value


class QuantDtype(Enum):
    """The sign changes only how levels are stored, so it does not affect training."""

    INT2, INT3, INT4, INT5, INT6, INT7, INT8 = (f"INT{bits}" for bits in range(2, 9))
    UINT2, UINT3, UINT4, UINT5, UINT6, UINT7, UINT8 = (f"UINT{bits}" for bits in range(2, 9))

    @property
    def num_bits(self) -> int:
        return int(self.name[-1])

    @staticmethod
    def is_signed(dtype: "QuantDtype") -> bool:
        return dtype.name.startswith("INT")

    @staticmethod
    def switch_signed(dtype: "QuantDtype") -> "QuantDtype":
        return QuantDtype[f"U{dtype.name}" if QuantDtype.is_signed(dtype) else dtype.name[1:]]

    def __str__(self) -> str:
        return self.name


def checked_bits(num_bits: Any) -> int:
    if isinstance(num_bits, float) or num_bits not in BITS:
        raise bad_value(f"'num_bits' must be 4, 7 or 8, not {num_bits!r}")
    return int(num_bits)


def bits_of(quant_dtype: Any, learned: bool = False) -> int:
    if not isinstance(quant_dtype, QuantDtype):
        raise bad_type(f"'quant_dtype' must be a QuantDtype, not {quant_dtype!r}")
    if quant_dtype.num_bits not in BITS and not learned:
        raise bad_value(f"'quant_dtype' must have 4, 7 or 8 bits, not be {quant_dtype}")
    return quant_dtype.num_bits
