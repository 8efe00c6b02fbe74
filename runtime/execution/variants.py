"""The compiled forms of a function or a graph, under one bound in bytes for the whole process.

An owner, such as a cell, holds its variants, and they refer back to it. The process's ledger holds
only weak references, so it keeps no network alive.
"""

import weakref
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any, Generic, Protocol, TypeVar

from cachetools import LRUCache

from gradloom.runtime.system import forks, resources

_SHARE_OF_MEMORY = 16
_ALWAYS_KEPT = 2
"""For each owner, so that models too large for the bound are not compiled on every call."""
_MOST_FOR_A_KEY = 16
"""They are tried in turn, and code that reads a changing attribute makes them without end."""


class Cached(Protocol):
    @property
    def nbytes(self) -> int: ...


V = TypeVar("V", bound=Cached)


class Variants(Generic[V]):
    """One owner's variants. Those that the process has used least recently are dropped."""

    def __init__(self) -> None:
        self._by_key: dict[Hashable, tuple[V, ...]] = {}
        self._all: dict[V, Hashable] = {}

    def find(self, key: Hashable) -> Sequence[V]:
        """The most recently used comes first. The owner tells them apart."""
        return self._by_key.get(key, ())

    def recent(self) -> list[V]:
        with forks.BOOKKEEPING:
            return list(self._all)[::-1]

    def use(self, key: Hashable, variant: V) -> None:
        """Add a variant, or note that it is used again."""
        ledger = _ledger()
        reference: weakref.ref[Cached] = weakref.ref(variant)
        if reference == ledger.latest:
            return
        with forks.BOOKKEEPING:
            ledger.latest = reference
            if (others := self.find(key))[:1] != (variant,):
                others = tuple(other for other in others if other is not variant)
                self._by_key[key] = variant, *others
                for other in others[_MOST_FOR_A_KEY - 1 :]:
                    self.discard(other)
            self._all.pop(variant, None)
            self._all[variant] = key
            if not ledger.get(reference):
                ledger.charge(variant, weakref.ref(self))

    def discard(self, variant: V) -> None:
        with forks.BOOKKEEPING:
            if variant in self._all:
                key = self._all.pop(variant)
                if rest := tuple(x for x in self._by_key.pop(key) if x is not variant):
                    self._by_key[key] = rest

    def __len__(self) -> int:
        return len(self._all)


def recharge(variant: Cached) -> None:
    """Its `nbytes` has changed."""
    with forks.BOOKKEEPING:
        if charge := _ledger().pop(weakref.ref(variant), None):
            _ledger().charge(variant, charge[1])


_Charge = tuple[int, "weakref.ref[Variants[Any]]"]


class _Ledger(LRUCache["weakref.ref[Cached]", _Charge]):
    def __init__(self, bound: int) -> None:
        # One huge variant must not push out all the others.
        super().__init__(bound, lambda charge: min(charge[0], bound // 4))
        self.latest: weakref.ref[Cached] | None = None
        self._dead: list[weakref.ref[Cached]] = []
        """A collection may come in the middle of an operation, so its victims leave later."""

    def charge(self, variant: Cached, owner: "weakref.ref[Variants[Any]]") -> None:
        while self._dead:
            self.pop(self._dead.pop(), None)
        self[weakref.ref(variant, self._dead.append)] = variant.nbytes, owner

    def popitem(self) -> tuple["weakref.ref[Cached]", _Charge]:
        reference, charge = super().popitem()
        variant, owner = reference(), charge[1]()
        if variant and owner and len(owner) > _ALWAYS_KEPT:
            owner.discard(variant)
        return reference, charge


@cache
def _ledger() -> _Ledger:
    return _Ledger(resources.memory_limit() // _SHARE_OF_MEMORY)
