"""Tells when a thread collects garbage. What runs then is no part of the interrupted code."""

import gc
import threading
from typing import Any

_threads: set[int] = set()


def _before(phase: str, info: Any) -> None:
    if phase == "start":
        _threads.add(threading.get_ident())


def _after(phase: str, info: Any) -> None:
    if phase == "stop":
        _threads.discard(threading.get_ident())


def listen() -> None:
    """Other callbacks must lie between these two."""
    _threads.discard(threading.get_ident())
    if gc.callbacks[:1] + gc.callbacks[-1:] != [_before, _after]:
        others = [x for x in gc.callbacks if x not in (_before, _after)]
        gc.callbacks[:] = [_before, *others, _after]


def is_collecting() -> bool:
    return threading.get_ident() in _threads
