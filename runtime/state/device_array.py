"""Tensors that stay on a device between runs."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from gradloom.compiler.ir import Array, Shape


class DeviceCopy(Protocol):
    def read(self) -> Array:
        """Wait for it to be computed, and bring it to the host."""


class DeviceArray:
    """A tensor that never changes. It lies on the host, on a device, or on both.

    A device that is given one keeps a copy for later runs. It gives `host` a value before it takes
    that copy away.
    """

    __slots__ = ("__weakref__", "copy", "dtype", "host", "shape")

    def __init__(self, dtype: np.dtype[Any], shape: Shape, host: Array | None = None) -> None:
        self.dtype, self.shape, self.host = dtype, shape, host
        self.copy: DeviceCopy | None = None

    def read(self) -> Array:
        copy = self.copy  # First, since another thread may be taking it away.
        if self.host is None:
            assert copy
            self.host = copy.read()
        return self.host


Stored: TypeAlias = Array | DeviceArray


def on_host(tensors: Sequence[Stored]) -> list[Array]:
    return [x.read() if isinstance(x, DeviceArray) else x for x in tensors]
