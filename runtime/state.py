"""Tensors that outlive a run."""

from collections.abc import Iterable

import numpy as np

from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import Array, TensorType
from gradloom.compiler.passes.assign_layout import state_layout
from gradloom.runtime import memory


class State:
    """One buffer, shared by every graph that is compiled against it and updated in place."""

    changes = 0
    """Counts the calls of `note_change`, so that a reader can see at once that there were none."""

    @classmethod
    def note_change(cls, states: Iterable["State"]) -> None:
        """Whoever writes to the buffers calls this, so that packed copies know they are stale."""
        for state in states:
            state.version += 1
        cls.changes += 1

    def __init__(self, value: Array) -> None:
        self.type = TensorType.of(value)
        self.view = memory.stored(value, state_layout(self.type))
        """The live buffer, for devices. Its address never changes."""
        self.version = 0

    def read(self) -> Array:
        """A copy, which later steps leave alone."""
        return np.array(self.view, order="C")

    def write(self, value: Array) -> None:
        if TensorType.of(value) != self.type:
            raise OpError(f"cannot write {TensorType.of(value)} to state of type {self.type}")
        self.view[...] = value
        self.note_change([self])

    def __reduce__(self) -> tuple[type["State"], tuple[Array]]:
        # A plain copy of the view would lose the alignment and the slack that kernels rely on.
        return State, (self.read(),)
