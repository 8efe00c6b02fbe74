"""Keeps an executable's state on the GPU, and lets the host see and change it at any time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from gradloom.compiler.ir import Array
from gradloom.runtime.devices.cuda.driver import Block, Gpu
from gradloom.runtime.state.state import State, latest_access
from gradloom.runtime.system import memory


@dataclass
class Resident:
    """A State's copy on the GPU, which every graph there shares."""

    block: Block
    version: int = -1
    """That of the State when the two last agreed, or when the GPU last wrote."""


class Residents:
    """While nothing else uses any state, a run need not go through its own."""

    def __init__(self, gpu: Gpu, state: Sequence[State], updated: Sequence[State]) -> None:
        self._gpu, self._all = gpu, [(held, held.copies[gpu]) for held in state]
        written = set(updated)
        self._updated = [(held, resident) for held, resident in self._all if held in written]
        self._seen: object = None

    @property
    def are_undisturbed(self) -> bool:
        return self._seen is latest_access.token

    def refresh(self) -> None:
        """Before kernels run: send what others have written, and mark what is about to change."""
        if self.are_undisturbed:
            return
        gpu, token = self._gpu, latest_access.token
        stale = [(held, copy) for held, copy in self._all if held.version != copy.version]
        for held, resident in stale:
            gpu.copy(resident.block, memory.as_bytes(held.view))
            resident.version = held.version
        if stale:
            gpu.stream.synchronize()
        for held, resident in self._updated:
            held.leave(partial(_fetch, gpu, resident.block), gpu.current)
        self._seen = token

    @contextmanager
    def released(self) -> Iterator[None]:
        """Around a wait for Python code, which may use the GPU and the state on any thread."""
        with self._gpu.released():
            yield
        self.refresh()

    def note_run(self, updated: Sequence[State]) -> None:
        """`updated` includes the state that stays on the host."""
        self.refresh()
        State.note_change(updated)
        for held, resident in self._updated:
            resident.version = held.version
        self._seen = latest_access.token


def _fetch(gpu: Gpu, block: Block, view: Array) -> None:
    gpu.copy(memory.as_bytes(view), block)
    gpu.stream.synchronize()
