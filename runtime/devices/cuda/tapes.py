"""Loops' tapes in GPU memory. Only their names reach the host."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import TensorType
from gradloom.compiler.plan.steps import Buffer, Run
from gradloom.runtime.devices.cuda.driver import Block
from gradloom.runtime.devices.cuda.storage import Storage

_Types = tuple[TensorType, ...]


class GpuTapes:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._names = count(1)
        self._entries: dict[tuple[int, _Types], Block] = {}
        self._popped: dict[_Types, list[Block]] = defaultdict(list)
        """Later pushes may have these, since their copies come later on the same stream."""

    def push(self, step: Run) -> None:
        gpu, types, name = self._storage.gpu, self._types(step.inputs), next(self._names)
        spare = self._popped[types]
        entry = spare.pop() if spare else gpu.allocate(sum(type.nbytes for type in types))
        self._entries[name, types] = entry
        for block, kept in self._parts(step.inputs, entry):
            gpu.copy(kept, block)
        self._storage.write(step.outputs, [np.array(name, np.int64)])

    def pop(self, step: Run) -> None:
        types, name = self._types(step.outputs), int(self._storage.read(step.inputs)[0])
        if (entry := self._entries.pop((name, types), None)) is None:
            raise ops.TapePop.refusal(step.node)
        for block, kept in self._parts(step.outputs, entry):
            self._storage.gpu.copy(block, kept)
        self._popped[types].append(entry)

    def clear(self) -> None:
        """At the end of a run. CuPy's pool keeps the memory for the next."""
        self._entries.clear()
        self._popped.clear()

    def _types(self, buffers: Sequence[Buffer]) -> _Types:
        return tuple(map(self._storage.type, buffers))

    def _parts(self, buffers: Sequence[Buffer], entry: Block) -> Iterator[tuple[Block, Block]]:
        start = 0
        for block in map(self._storage.block, buffers):
            yield block, entry[start : start + block.nbytes]
            start += block.nbytes
