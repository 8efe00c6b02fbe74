"""Puts plain numbers wherever a trace that serves one call has left the stand-ins for extents.

They would act as the numbers there, but C code such as `json`'s tells the difference. The code may
have put them anywhere, so the garbage collector is asked, which few calls need.
"""

import gc
from collections import deque
from types import CellType
from typing import Any

from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.symbols import TraceSymbols
from gradloom.frontends.common.watching import understood
from gradloom.frontends.common.watching.snapshots import Entry, members, refill


def replace_leftovers(symbols: TraceSymbols) -> None:
    old = tuple([x for reference in symbols.handed_out.values() if (x := reference()) is not None])
    new = {id(stand_in): stand_in.now for stand_in in old}
    rounds = [old]
    while old:
        holders = [x for x in gc.get_referrers(*old) if id(x) not in map(id, rounds)]
        # A tuple cannot be changed, so it is replaced in its own holders.
        rounds.append(old := tuple([x for x in holders if issubclass(type(x), tuple)]))
        for holder in holders:
            _replace_in(holder, new)


def _replace_in(holder: Any, new: dict[int, Any]) -> None:
    def renewed(item: Any) -> Any:
        return new.get(id(item), item)

    kind = type(holder)
    if issubclass(kind, tuple):
        new[id(holder)] = tuple.__new__(kind, map(renewed, tuple.__iter__(holder)))
    elif issubclass(kind, list | set | deque):
        refill(holder, list(map(renewed, members(holder))))
    elif issubclass(kind, dict) and not new.keys().isdisjoint(map(id, members(holder))):
        refill(holder, [(renewed(key), dict.get(holder, key)) for key in members(holder)])
    for entry in _entries_of(holder):
        if id(value := entry.get()) in new:
            entry.set(new[id(value)])


def _entries_of(holder: Any) -> list[Entry]:
    kind: type = type(holder)
    if kind is CellType:
        return [Entry(holder, "cell_contents")]
    entries = [Entry(holder, key) for key in members(holder)] if issubclass(kind, dict) else []
    if understood.users_classes(kind) or issubclass(kind, understood.SelfGuarding):
        attributes = object.__getattribute__(holder, "__dict__") if kind.__dictoffset__ else {}
        entries += [Entry(attributes, name) for name in attributes]
        entries += [Entry(holder, name) for name in trees.slot_names(kind)]
    return entries
