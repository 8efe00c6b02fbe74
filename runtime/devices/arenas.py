"""The memory for a run's intermediate values, which all of a device's executables share."""

import weakref
from collections.abc import Callable
from typing import Any


class Arena:
    """Its contents mean nothing between runs."""

    def __init__(self, block: Any, owner: object, retire: Callable[["Arena"], object]) -> None:
        self.block, this = block, weakref.ref(self)
        self.owner = weakref.ref(owner, lambda _: (arena := this()) and retire(arena))
        """The executable that it was sized for, and does not outlive."""


class ArenaPool:
    """It has one arena, unless runs have overlapped: no run ever waits for another's.

    Each change is one operation on a dict. So there is no lock for a fork or a finalizer to find
    held, and an arena that is never given back is simply freed.
    """

    def __init__(self, allocate: Callable[[int], Any]) -> None:
        self._allocate = allocate
        self._idle: dict[Arena, int] = {}
        """With their sizes."""

    def take(self, nbytes: int, user: object) -> Arena:
        """The smallest idle arena that is large enough, or else a new one."""
        return self._reuse(nbytes) or Arena(self._allocate(nbytes), user, self._remove)

    def give_back(self, arena: Arena) -> None:
        # Holding the owner keeps it from retiring the arena between these two lines.
        if _owner := arena.owner():
            self._idle[arena] = arena.block.nbytes

    def _reuse(self, nbytes: int) -> Arena | None:
        sizes = self._idle.copy()
        for arena in sorted(sizes, key=sizes.__getitem__):
            if sizes[arena] >= nbytes and self._remove(arena):
                return arena
        # The new one will serve their users too, and may need their memory.
        for arena in sizes:
            self._remove(arena)
        return None

    def _remove(self, arena: Arena) -> bool:
        return self._idle.pop(arena, None) is not None
