"""Tells when a thread collects garbage. What runs then is no part of the interrupted code.

The collector calls `callback(phase, details)` and drops whatever that raises. A callback written
in Python would run the handler of any signal that came during the collection, and so lose a
Ctrl-C. These are `setattr`, which runs no Python: each stores the details under the phase's name.
"""

import gc
import threading
from functools import partial


class _Latest:
    """`start` and `stop` are one slot, which so holds the details of the latest phase."""

    __slots__ = ("start",)
    start: object

    def __init__(self) -> None:
        self.start = None


setattr(_Latest, "stop", vars(_Latest)["start"])  # noqa: B010 - mypy knows no second name of a slot.

_this_thread, _first, _last = threading.local(), _Latest(), _Latest()
_OURS = [partial(setattr, record) for record in (_this_thread, _first, _last)]


def listen() -> None:
    """Other callbacks must lie between the one for `_first` and the one for `_last`."""
    if gc.callbacks[:2] + gc.callbacks[-1:] != _OURS:
        others = [x for x in gc.callbacks if x not in _OURS]
        gc.callbacks[:] = [*_OURS[:2], *others, _OURS[2]]


def is_collecting() -> bool:
    started = getattr(_this_thread, "start", False)
    return started is _first.start or started is _last.start
