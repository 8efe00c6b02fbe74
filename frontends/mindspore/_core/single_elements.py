"""Lets `int(token.asnumpy())` work for any tensor of one element.

MindSpore needs NumPy 1, where it does. Recent NumPy converts only arrays of rank 0.
"""

from typing import Any

import numpy as np

from gradloom.compiler.ir import Array


class SingleElementArray(np.ndarray[Any, Any]):
    """Shows and pickles as a plain array."""

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return convertible(plain) if plain.ndim else plain[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)


def convertible(array: Array) -> Array:
    return array.view(SingleElementArray) if array.size == 1 and array.ndim else array
