"""What the dropped spellings meant, where no name of today's says it."""

from collections.abc import Callable
from typing import Any

import numpy as np

Retry = Callable[[], Any] | None

NINF = -np.inf
sctypes = {
    "int": [np.int8, np.int16, np.int32, np.int64],
    "uint": [np.uint8, np.uint16, np.uint32, np.uint64],
    "float": [np.float16, np.float32, np.float64, np.longdouble],
    "complex": [np.complex64, np.complex128, np.clongdouble],
    "others": [bool, object, bytes, str, np.void],
}


def asscalar(a: Any) -> Any:
    return a.item()


def asfarray(a: Any, dtype: Any = float) -> Any:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float)


def in1d(ar1: Any, ar2: Any, *args: Any, **kwargs: Any) -> Any:
    return np.isin(ar1, ar2, *args, **kwargs).ravel()


def ptp(array: Any, *args: Any, **kwargs: Any) -> Any:
    return np.ptp(np.asarray(array), *args, **kwargs)


def getsize(font: Any, text: str, *args: Any, **kwargs: Any) -> Any:
    return font.getbbox(text, *args, **kwargs)[2:]


def textsize(draw: Any, text: str, *args: Any, **kwargs: Any) -> Any:
    return draw.textbbox((0, 0), text, *args, **kwargs)[2:]


# These get a function that has just refused its arguments. If those are the dropped use, they
# give the call to make instead.


def sole_element(convert: Callable[..., Any], array: Any) -> Retry:
    is_dropped_use = array.ndim and array.size == 1
    return (lambda: convert(np.asarray(array).reshape(()))) if is_dropped_use else None


def from_bytes(
    _: Callable[..., Any], string: Any, dtype: Any = float, count: int = -1, sep: str = ""
) -> Retry:
    data = string.encode() if isinstance(string, str) else string
    return None if sep else lambda: np.frombuffer(data, dtype, count).copy()


def load_safely(load: Callable[..., Any], stream: Any, Loader: Any = None) -> Retry:
    """The old default could run any code that a file named."""
    import yaml  # type: ignore[import-untyped]

    return None if Loader else lambda: load(stream, yaml.SafeLoader)
