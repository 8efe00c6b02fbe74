"""CNTK's numbers for the element types, and the ways in which scripts spell those types."""

from typing import Any

import numpy as np

from gradloom.frontends.common.script.location import bad_value

UNKNOWN_TYPE = 0
BY_NUMBER: dict[int, Any] = {1: np.float32, 2: np.float64, 4: np.float16, 5: np.int8, 6: np.int16}
NUMBERS = {dtype: number for number, dtype in BY_NUMBER.items()}
_C_NAMES = {"float": np.float32, "double": np.float64, "int8_t": np.int8, "int16_t": np.int16}


def numpy_type(dtype: Any) -> Any:
    """From a NumPy type, a name or CNTK's number. Integers that CNTK lacks are float32."""
    try:
        if isinstance(dtype, int):
            return BY_NUMBER[dtype]
        found = np.dtype(_C_NAMES.get(dtype, dtype)).type
    except (KeyError, TypeError):
        found = np.object_
    if found in NUMBERS:
        return found
    if issubclass(found, np.integer):
        return np.float32
    raise bad_value(f"{getattr(dtype, '__name__', dtype)!r} is not a data type of CNTK")


def type_number(dtype: Any) -> int:
    is_unknown = dtype is None or dtype is object or (isinstance(dtype, int) and not dtype)
    return UNKNOWN_TYPE if is_unknown else NUMBERS[numpy_type(dtype)]


def data_type_to_dtype(data_type: int) -> Any:
    return object if data_type == UNKNOWN_TYPE else numpy_type(data_type)
