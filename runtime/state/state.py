"""Tensors that outlive a run."""

import weakref
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, Protocol, Self
from weakref import WeakSet

import numpy as np

from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import Array, TensorType
from gradloom.compiler.ir.types import state_layout
from gradloom.runtime.comm.parts import Cut, joined
from gradloom.runtime.system import memory
from gradloom.runtime.system.job import current_job


class Reader(Protocol):
    is_stale: bool


class Borrower(Protocol):
    def recall(self) -> None:
        """Stop reading the buffer, which is about to change."""


class _LatestAccess:
    token = object()
    """Replaced whenever any State is changed, lent, stamped or brought home."""

    def note(self) -> None:
        self.token = object()


latest_access = _LatestAccess()
_travellers: "WeakSet[State]" = WeakSet()
"""Those that have been on a GPU."""


class State:
    """One buffer, shared by every graph that is compiled against it and updated in place.

    Once it is divided among the ranks, `type`, `read` and `write` still mean the whole tensor, and
    devices are given `held`.
    """

    @staticmethod
    def before_change(states: Iterable["State"]) -> None:
        """Whoever writes to the buffers calls this first."""
        for state in states:
            state._is_changing = True
            if state._loans:
                state._recall()

    @staticmethod
    def note_change(states: Iterable["State"]) -> None:
        """Whoever writes to the buffers calls this, so that packed copies know they are stale."""
        for state in states:
            state.version += 1
            state._is_changing = False
        latest_access.note()

    @staticmethod
    def bring_home(states: Iterable["State"]) -> None:
        """For those who hold the buffers' addresses, and so do not go through `view`."""
        for state in states:
            if state._fetch:
                state._come_home()

    @staticmethod
    def bring_all_home() -> None:
        State.bring_home(state for state in list(_travellers) if not state.cut)

    def __init__(self, value: Array) -> None:
        self.type = TensorType.of(value)
        self._view = memory.stored(value, state_layout(self.type))
        self._fetch: Callable[[Array], None] | None = None
        self._fetching: Callable[[], AbstractContextManager[object]] = nullcontext
        self._original = weakref.ref(self)
        self.version, self._is_changing = 0, False
        self.cut: Cut | None = None
        self._part: State | None = None
        self.readers: WeakSet[Reader] = WeakSet()
        """The executables that have its buffer, and must not run once it is divided."""
        self.copies: dict[object, Any] = {}
        """What each device with memory of its own holds of it."""
        self._loans: dict[weakref.ref[Borrower], Callable[[], None]] = {}

    def alias(self) -> Self:
        """The same state in all but identity, for a cache that waits for this object to go."""
        other = object.__new__(type(self))
        other.__dict__ = self.__dict__
        return other

    @property
    def held(self) -> "State":
        """What this rank has of it."""
        return self._part or self

    def divide(self, cut: Cut, part: "State | None" = None) -> None:
        """Keep only this rank's part, in a new State or the one given, and free the rest."""
        own = self.view[cut.box(self.type.shape, current_job().rank)]
        if part:
            part.write(own)
        self.cut, self._part = cut, part or State(own)
        del self._view
        for reader in self.readers:
            reader.is_stale = True

    @property
    def view(self) -> Array:
        """The live buffer, for devices. Its address never changes."""
        if self._part:
            raise OpError(f"state of type {self.type} is divided among the ranks")
        self._come_home()
        return self._view

    def stamp(self) -> int:
        """Differs after each change. A GPU counts its runs as one while nothing asks."""
        latest_access.note()
        return self.version

    @property
    def can_lend(self) -> bool:
        return not (self.cut or self._is_changing)

    def lend(self, borrower: Borrower, finish: Callable[[], None]) -> None:
        """Let it read `view` until the next change. `finish` is a chance to be done by then."""
        self._loans[weakref.ref(borrower, partial(_end_loan, self._loans))] = finish
        latest_access.note()

    def _recall(self) -> None:
        for finish in set(self._loans.copy().values()):
            finish()
        for reference in self._loans.copy():
            if borrower := reference():
                borrower.recall()
            _end_loan(self._loans, reference)

    def leave(
        self, fetch: Callable[[Array], None], lock: Callable[[], AbstractContextManager[object]]
    ) -> None:
        """The value now lives on a GPU. `fetch` copies it to the buffer, when that is next read.

        Both happen under the lock, since another thread may read it between a loop's steps.
        """
        if self._fetching is nullcontext and (original := self._original()):
            _travellers.add(original)
        self._fetching, self._fetch = lock, fetch

    def _come_home(self) -> None:
        if self._fetch:
            with self._fetching():
                if (fetch := self._fetch) is not None:
                    fetch(self._view)
                    self._fetch = None
                    latest_access.note()

    def read(self) -> Array:
        """A copy, which later steps leave alone. Divided state must be read by every rank."""
        if self.cut:
            return joined(self.type, self.cut, self.held.view)
        return np.array(self.view, order="C")

    def pieces(self) -> Iterable[Array]:
        """Its rows in order, some at a time. They are lent."""
        return [self.read() if self.cut else self.view]

    def write(self, value: Array) -> None:
        if TensorType.of(value) != self.type:
            raise OpError(f"cannot write {TensorType.of(value)} to state of type {self.type}")
        if self.cut:
            self.held.write(value[self.cut.box(self.type.shape, current_job().rank)])
        else:
            self.before_change([self])
            self._view[...], self._fetch = value, None
        self.note_change([self])

    def __reduce__(self) -> tuple[type["State"], tuple[Array]]:
        # A plain copy of the view would lose the alignment and the slack that kernels rely on.
        return State, (self.read(),)


def _end_loan(loans: dict[Any, Any], borrower: object) -> None:
    loans.pop(borrower, None)
