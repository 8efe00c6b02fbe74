"""Tells at a glance that none of some dicts has changed.

Up to 3.12, CPython stamps a dict with a new number at every change (PEP 509). Reading a network's
stamps takes microseconds, where comparing its thousands of attributes takes a tenth of a small
network's run. Other interpreters always get the answer "perhaps".
"""

import ctypes
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

_WORD = 8
_STAMP = object.__basicsize__ + _WORD
"""A dict's stamp follows the object header and the number of entries."""
_HAS_STAMPS = (
    sys.implementation.name == "cpython" and sys.version_info < (3, 13) and sys.maxsize > 2**32
)


class DictVersions:
    def __init__(self, dicts: Sequence[dict[Any, Any]]) -> None:
        self._dicts = list(dicts)
        """Held, so that their addresses stay theirs."""
        addresses = np.array([id(x) + _STAMP for x in dicts if _HAS_STAMPS], np.int64)
        first = int(addresses.min(initial=2**62))
        self._places = (addresses - first) // _WORD
        words = ctypes.c_uint64 * (int(self._places.max(initial=-1)) + 1)
        self._memory = np.frombuffer(memoryview(words.from_address(first)), np.uint64)

    def read(self) -> object:
        """Equal to an earlier result only if no dict has changed since."""
        return self._memory.take(self._places).tobytes() if _HAS_STAMPS else object()
