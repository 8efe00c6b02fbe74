"""From what a script passes to the values that the IR's ops work on."""

from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.tracing.base_tensor import BaseTensor
from gradloom.frontends.common.tracing.counts import adopted
from gradloom.frontends.common.tracing.extents import for_compiler
from gradloom.frontends.common.tracing.known import SharedArray

PLAIN = frozenset({int, float, bool, str, type(None)})


def unwrapped(item: Any) -> Any:
    if isinstance(item, BaseTensor):
        return item._read()
    if type(item) in PLAIN:
        return item
    if isinstance(item, tuple):
        return tuple(map(unwrapped, item))
    if isinstance(item, list):
        return list(map(unwrapped, item))
    if isinstance(item, np.ndarray):
        return adopted(SharedArray(item))
    return item.item() if issubclass(type(item), np.generic) else for_compiler(item)


def holds_tensors(data: Any) -> bool:
    return isinstance(data, tuple | list) and any(
        isinstance(part, BaseTensor) or holds_tensors(part) for part in data
    )


def stacked(data: Any) -> Any:
    """One value from nested sequences of values and numbers."""
    if not isinstance(data, tuple | list):
        return data
    return ops.Concat(0)(*(numeric.expand(x, 0) for x in numeric.promote(*map(stacked, data))))
