"""The memory in which the executor keeps the entries of loops' tapes.

Entries of the same types share a pool of equal slots, so tapes may be popped in any order. A slot
has a word that says that it is live, or else which is the next free one, and then the values.
"""

from collections.abc import Sequence

import numpy as np

from gradloom.compiler.ir import TensorType
from gradloom.compiler.ir.dims import Sizes, substitute
from gradloom.runtime.system import memory

BASE, SLOTS, STRIDE, USED, FREE, FIRST_NAME, HEAD = range(7)
"""The words by which executor.ll knows a pool. A tape's name is the first, plus its top's slot."""
_NO_SLOT = -1
_LEAST_BYTES = 1 << 16


class TapePool:
    def __init__(self, number: int, types: Sequence[TensorType]) -> None:
        self._entry_bytes = sum(type.nbytes for type in types)
        self._block = memory.allocate(0)
        self._head = np.zeros(HEAD, np.int64)
        self._head[FIRST_NAME] = (number << 48) + 1
        self.address = memory.address(self._head)

    def clear(self, sizes: Sizes) -> None:
        """Before each run, since the last may have ended in an error."""
        stride = 8 + (substitute(self._entry_bytes, sizes) + 7) // 8 * 8
        self._head[SLOTS:FIRST_NAME] = self._block.nbytes // stride, stride, 0, _NO_SLOT

    def grow(self) -> None:
        old, stride = self._block, int(self._head[STRIDE])
        nbytes = max(2 * old.nbytes, stride, _LEAST_BYTES)
        memory.require(nbytes, "the tape of a loop's gradient")
        self._block = memory.allocate(nbytes)
        self._block[: old.nbytes] = old
        self._head[[BASE, SLOTS]] = memory.address(self._block), nbytes // stride
