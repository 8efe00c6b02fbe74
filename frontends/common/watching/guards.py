"""The conditions under which a trace may be reused, arranged so that the usual check runs in C."""

import operator
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, repeat
from types import CellType
from typing import Any

from gradloom.frontends.common.watching.recompiles import changed
from gradloom.frontends.common.watching.snapshots import MISSING, Bytes, Entry, Members, same_value

Snapshot = Entry | Members | Bytes
_PLAIN_CONTAINERS = (list, dict, OrderedDict, set, deque)
"""Iterating over these runs none of the script's code."""


class Guards:
    """Holds while everything is as it was when this was made."""

    def __init__(
        self,
        entries: Sequence[Entry],
        contents: Sequence[Members | Bytes],
        getters: Sequence[Callable[[], Any]],
    ) -> None:
        entries = [Entry(x.owner, x.key, x.place, x.get()) for x in entries]
        contents = [type(x)(x.item, x.place) for x in contents]
        self._snapshots: list[Snapshot] = [*entries, *contents]
        keyed = [x for x in entries if isinstance(x.owner, dict)]
        self._dicts, self._keys = [x.owner for x in keyed], [x.key for x in keyed]
        self._getters = [*(x.get for x in entries if not isinstance(x.owner, dict)), *getters]
        self._containers = [x.item for x in contents if type(x.item) in _PLAIN_CONTAINERS]
        self._lengths = list(map(len, self._containers))
        self._others = [x for x in contents if type(x.item) not in _PLAIN_CONTAINERS]
        self._values = list(self._current())

    def _current(self) -> Iterator[Any]:
        return chain(
            map(dict.get, self._dicts, self._keys, repeat(MISSING)),
            map(operator.call, self._getters),
            chain.from_iterable(self._containers),
        )

    def hold(self) -> bool:
        if list(map(len, self._containers)) != self._lengths:
            return False
        if not all(map(operator.is_, self._current(), self._values)):
            now = list(self._current())
            if not all(map(same_value, now, self._values)):
                return False
            self._values = now
        return not (self._others and any(x.changed for x in self._others))

    def broken(self) -> list[Snapshot]:
        broken = [snapshot for snapshot in self._snapshots if snapshot.changed]
        if contents := [x for x in broken if not isinstance(x, Entry)]:
            names = {id(x.old): x.key for x in self._snapshots if isinstance(x, Entry)}
            for snapshot in contents:
                snapshot.name = names.get(id(snapshot.item))
        return broken


def subject(snapshot: Snapshot) -> str:
    if not isinstance(snapshot, Entry):
        what = "NumPy array" if isinstance(snapshot, Bytes) else "list or dict"
        return f"the {what} '{snapshot.name}'" if snapshot.name else f"a {what} that it reads"
    owner, key = snapshot.owner, snapshot.key
    if isinstance(owner, type):
        return f"{owner.__name__}.{key}"
    if isinstance(owner, CellType):
        return f"the variable '{key}'"
    if key in ("_value", "_state", "_view"):
        return "a tensor that is neither an argument nor a Parameter"
    namespace = owner if isinstance(owner, dict) else {}
    what = f"the {'global' if '__builtins__' in namespace else 'attribute'} '{key}'"
    return what + (f" of {namespace['_path']}" if namespace.get("_path") else "")


def describe(broken: Sequence[Snapshot]) -> str:
    first, more = broken[0], f", and {len(broken) - 1} more did" * (len(broken) > 1)
    if not isinstance(first, Entry) or first.key in ("_value", "_state", "_view"):
        return f"{subject(first)} has changed{more}"
    if first.old is MISSING or first.get() is MISSING:
        return f"{subject(first)} was {'added' if first.old is MISSING else 'deleted'}{more}"
    return changed(subject(first), first.old, first.get()) + more
