"""Arrays over memory that another library owns: a Python buffer, or a DLPack capsule."""

from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._core import element_types as mstype

_ON_THE_CPU = (1, 0)
"""DLPack's code for that kind of device, and its number."""


def array_in_buffer(buffer: Any, dtype: Any, count: int = -1, offset: int = 0) -> Array:
    element = mstype._element(dtype).numpy
    try:
        return np.frombuffer(buffer, element, count, offset)
    except TypeError as error:
        raise bad_type(f"a tensor cannot be read from a buffer: {error}") from None
    except ValueError as error:
        raise bad_value(f"a tensor cannot be read from this buffer: {error}") from None


class _Capsule:
    """MindSpore passes bare capsules, and NumPy takes only what can make one."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _ON_THE_CPU


def array_in_capsule(source: Any) -> Array:
    try:
        return np.from_dlpack(source if hasattr(source, "__dlpack__") else _Capsule(source))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise bad_value(f"expected an unused DLPack capsule of host memory: {error}") from None


def capsule_of(array: Array) -> Any:
    try:
        return (array if array.flags.writeable else array.copy()).__dlpack__()
    except BufferError:
        raise bad_type(f"DLPack cannot carry {array.dtype} here") from None
