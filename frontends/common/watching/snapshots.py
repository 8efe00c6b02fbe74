"""Pieces of Python state as they were when some code first met them."""

from collections import OrderedDict, deque
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from types import CellType
from typing import Any

import numpy as np

from gradloom.compiler.ir import Location
from gradloom.frontends.common.watching.understood import SCALARS

MISSING: Any = type("Missing", (), {"__repr__": lambda _: "nothing"})()
_BY_VALUE = {*SCALARS, *np.sctypeDict.values()} - {np.void}


def same_value(now: Any, then: Any) -> bool:
    kind = type(now)
    if now is then or kind is not type(then):
        return now is then
    if kind is tuple:
        return len(now) == len(then) and all(map(same_value, now, then))
    # Zeros of both signs are equal, and divide differently.
    return kind in _BY_VALUE and bool(now == then and (now or repr(now) == repr(then)))


@dataclass(eq=False, slots=True)
class Entry:
    """One variable: a key of a dict, an attribute of a class, a slot, or a closure's cell."""

    owner: Any
    key: Any
    place: Location | None = None
    old: Any = MISSING
    is_read: bool = False
    """False if the code only replaced it."""

    @property
    def identity(self) -> Hashable:
        return id(self.owner), self.key

    @property
    def changed(self) -> bool:
        now = self.get()
        return now is not self.old and not same_value(now, self.old)

    def get(self) -> Any:
        owner = self.owner
        if isinstance(owner, dict):
            return dict.get(owner, self.key, MISSING)
        if isinstance(owner, type):
            return vars(owner).get(self.key, MISSING)
        try:
            return object.__getattribute__(owner, self._attribute)
        except (AttributeError, ValueError):
            return MISSING

    def set(self, value: Any) -> None:
        """Runs none of the script's own `__setattr__` or `__setitem__`."""
        owner = self.owner
        if isinstance(owner, dict):
            base = _base_of(owner)
            put, delete, key = base.__setitem__, base.__delitem__, self.key
        else:
            base = type if isinstance(owner, type) else object
            put, delete, key = base.__setattr__, base.__delattr__, self._attribute
        if value is not MISSING:
            put(owner, key, value)
        elif self.get() is not MISSING:
            delete(owner, key)

    @property
    def _attribute(self) -> str:
        return "cell_contents" if isinstance(self.owner, CellType) else str(self.key)


def _base_of(container: Any) -> Any:
    return next(x for x in (OrderedDict, dict, list, set, deque) if isinstance(container, x))


def members(container: Any) -> list[Any]:
    """Of a dict, its keys."""
    return list(_base_of(container).__iter__(container))


def refill(container: Any, new: Iterable[Any]) -> None:
    """A dict takes pairs."""
    base = _base_of(container)
    base.clear(container)
    if isinstance(container, dict):
        for key, value in new:
            base.__setitem__(container, key, value)
    else:
        (set.update if base is set else base.extend)(container, new)


class Members:
    """What a list, set or deque holds, or which keys a dict has."""

    name: Any = None
    """That of a variable that holds it, for messages."""

    def __init__(self, item: Any, place: Location | None) -> None:
        self.item, self.place, self.old = item, place, members(item)
        self.values = [dict.get(item, key) for key in self.old] if isinstance(item, dict) else []

    @property
    def changed(self) -> bool:
        now = members(self.item)
        return len(now) != len(self.old) or not all(map(same_value, now, self.old))

    @property
    def differs(self) -> bool:
        """Like `changed`, for a dict whose values are not watched as entries."""
        now = (dict.get(self.item, key) for key in self.old) if self.values else ()
        return self.changed or not all(map(same_value, now, self.values))

    def restore(self) -> None:
        is_dict = isinstance(self.item, dict)
        refill(self.item, zip(self.old, self.values, strict=True) if is_dict else self.old)


class Bytes:
    """What an array holds."""

    name: Any = None

    def __init__(self, item: Any, place: Location | None) -> None:
        self.item, self.place, self.old = item, place, self._now(item)

    @staticmethod
    def _now(item: Any) -> tuple[Any, bytes]:
        if isinstance(item, np.ndarray):
            return (item.dtype, item.shape), np.ndarray.tobytes(item)
        return None, bytes(item)

    @property
    def changed(self) -> bool:
        item, (form, data) = self.item, self.old
        if form and item.flags.c_contiguous and (item.dtype, item.shape) == form:
            # This compares without a copy.
            return not data.startswith(np.asarray(item).reshape(-1).view(np.uint8).data)
        return self._now(item) != self.old

    def restore(self) -> None:
        form, data = self.old
        if form:
            # A read-only view comes back with the array that it looks at.
            with suppress(ValueError):
                self.item[...] = np.frombuffer(data, form[0]).reshape(form[1])
        elif isinstance(self.item, bytearray):
            self.item[:] = data
        else:
            self.item[:] = type(self.item)(self.item.typecode, data)
