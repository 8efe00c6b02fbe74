"""Locks that a fork waits for, so that no child finds one held, or what it guards half changed."""

# Hooks run last first. This module's must wait before that one's takes a lock that compiling needs.
import concurrent.futures.thread  # noqa: F401
import os
import threading

COMPILING = threading.RLock()
"""Held while passes or LLVM run. They take locks of their own, which a child could not free."""
BOOKKEEPING = threading.RLock()
"""Held for a short change to something that threads share. Nothing is compiled under it."""

depth = 0
"""How many forks lie between this process and the one that imported this module."""


def _acquire() -> None:
    COMPILING.acquire()
    BOOKKEEPING.acquire()


def _release() -> None:
    BOOKKEEPING.release()
    COMPILING.release()


def _enter_child() -> None:
    global depth
    depth += 1
    _release()


os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_enter_child)
