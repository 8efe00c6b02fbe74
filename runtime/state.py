"""Tensors that outlive a run."""

from collections.abc import Callable, Iterable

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

    _any_has_left = False

    @classmethod
    def bring_home(cls, states: Iterable["State"]) -> None:
        """For those who hold the buffers' addresses, and so do not go through `view`."""
        for state in states if cls._any_has_left else ():
            state._come_home()

    def __init__(self, value: Array) -> None:
        self.type = TensorType.of(value)
        self._view = memory.stored(value, state_layout(self.type))
        self._fetch: Callable[[Array], None] | None = None
        self.version = 0

    @property
    def view(self) -> Array:
        """The live buffer, for devices. Its address never changes."""
        self._come_home()
        return self._view

    def leave(self, fetch: Callable[[Array], None]) -> None:
        """The value now lives on a GPU. `fetch` copies it to the buffer, when that is next read."""
        self._fetch, State._any_has_left = fetch, True

    def _come_home(self) -> None:
        if self._fetch:
            self._fetch(self._view)
            self._fetch = None

    def read(self) -> Array:
        """A copy, which later steps leave alone."""
        return np.array(self.view, order="C")

    def write(self, value: Array) -> None:
        if TensorType.of(value) != self.type:
            raise OpError(f"cannot write {TensorType.of(value)} to state of type {self.type}")
        self._view[...], self._fetch = value, None
        self.note_change([self])

    def __reduce__(self) -> tuple[type["State"], tuple[Array]]:
        # A plain copy of the view would lose the alignment and the slack that kernels rely on.
        return State, (self.read(),)
