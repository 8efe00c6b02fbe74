"""What a trace read from Python, so that no stale graph runs."""

import dis
import functools
import operator
import pickle
import random
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gradloom.frontends.common.script.location import is_standard_library
from gradloom.frontends.common.tracing.recompiles import changed

_MISSING = object()
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
_PLAIN = (int, float, str, bytes, type(None), np.generic)
_LARGEST_COMPARED = 4096
"""Elements. The contents of a larger list or array would take too long to check on every call."""


class SelfGuarding:
    """An object that reports its own reads, and so is not searched."""


class Guards:
    """Collects reads during a trace, and takes their values when it ends.

    So what the traced code itself changes does not invalidate its trace; `disturbed` tells of that.
    """

    def __init__(self) -> None:
        self._entries: dict[tuple[int, Any], tuple[dict[Any, Any], Any] | None] = {}
        self._seen: dict[int, Any] = {}
        self._containers: list[tuple[Any, list[Any]]] = []
        self._objects: list[Any] = []
        self._getters: dict[Callable[[], Any], str] = {}
        self._arrays: list[Any] = []
        self._generators: list[tuple[Any, bytes]] = []
        self._names: set[str] = set()
        self._class_attributes: set[tuple[type, str]] = set()

    def entry(self, mapping: dict[Any, Any], key: Any) -> None:
        """Depend on one entry of a dict, such as an attribute or a global, and on what it holds."""
        if (id(mapping), key) not in self._entries:
            self._entries[id(mapping), key] = mapping, key
            self.contents(mapping.get(key))

    def overwrite(self, mapping: dict[Any, Any], key: Any) -> bool:
        """Say whether an entry is being set before it was read. If so, it is never guarded."""
        self._entries.setdefault((id(mapping), key), None)
        return self._entries[id(mapping), key] is None

    def getter(self, read: Callable[[], Any], what: str) -> None:
        self._getters[read] = what
        self.contents(read())

    def contents(self, item: Any) -> None:
        """Depend on whatever can change inside an object."""
        if isinstance(item, (*_PLAIN, SelfGuarding)) or id(item) in self._seen:
            return
        self._seen[id(item)] = item
        if isinstance(item, tuple | list | dict):
            self._container(item)
        elif isinstance(item, np.ndarray):
            self._arrays += [item] * (item.size <= _LARGEST_COMPARED)
        elif isinstance(item, _GENERATORS) and not isinstance(item, random.SystemRandom):
            self._generators.append((item, pickle.dumps(item)))
        elif item is random or item is np.random:
            self.contents(item.random)
        elif callable(item) and isinstance(getattr(item, "__self__", None), _GENERATORS):
            self.contents(item.__self__)
        elif isinstance(item, MethodType):
            self.contents((item.__func__, item.__self__))
        elif isinstance(item, functools.partial):
            self.contents((item.func, item.args, item.keywords))
        elif isinstance(item, FunctionType):
            self._function(item)
        elif hasattr(item, "__dict__") and is_users(item):
            self._objects.append(item)

    def _container(self, item: Any) -> None:
        if len(item) <= _LARGEST_COMPARED:
            members = list(_members(item))
            if not isinstance(item, tuple):
                self._containers.append((item, members))
            for member in members:
                self.contents(member)

    def _function(self, function: FunctionType) -> None:
        self.contents(getattr(function, "__wrapped__", None))
        # Following an installed library's globals could mean walking all of it.
        if not is_users(function) or "site-packages" in function.__code__.co_filename:
            return
        global_names, names = _names_in(function.__code__)
        self._names |= names
        if "random" in names:
            self.contents(np.random)
        for name in global_names:
            self.entry(function.__globals__, name)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            self.getter(functools.partial(_cell_contents, cell), f"the variable '{name}'")

    def disturbed(self) -> list[Any]:
        """The lists and dicts that have changed since they were first read."""
        return [item for item, members in self._containers if not _unchanged(item, members)]

    def drew_random_numbers(self) -> bool:
        """Only generators that the code can reach count, because data workers use them too."""
        return any(pickle.dumps(item) != position for item, position in self._generators)

    def seal(self) -> "Conditions":
        self._follow_attributes()
        return Conditions(
            [entry for entry in self._entries.values() if entry],
            [item for item, _ in self._containers],
            self._getters,
            self._arrays,
        )

    def _follow_attributes(self) -> None:
        """Of a plain object, such as a configuration, guard the attributes that the code names."""
        done: set[tuple[int, str]] = set()
        while pending := [
            (item, name)
            for item in self._objects
            for name in self._names.intersection(dir(item))
            if (id(item), name) not in done and not name.startswith("__")
        ]:
            for item, name in pending:
                done.add((id(item), name))
                if isinstance(item, type):
                    self.class_attribute(item, name)
                else:
                    self.entry(vars(item), name)
                    self.class_attribute(type(item), name)

    def class_attribute(self, kind: type, name: str) -> None:
        if (kind, name) not in self._class_attributes:
            self._class_attributes.add((kind, name))
            if is_users(kind) and _inherited(kind, name) is not _MISSING:
                self.getter(functools.partial(_inherited, kind, name), f"{kind.__name__}.{name}")


class Conditions:
    """A finished trace's guards, arranged so that the usual check runs in C."""

    def __init__(
        self,
        entries: list[tuple[dict[Any, Any], Any]],
        containers: list[Any],
        getters: dict[Callable[[], Any], str],
        arrays: list[Any],
    ) -> None:
        # An attribute explains a new trace better than a global, so those come first.
        self._entries = _Entries(sorted(entries, key=lambda x: "__builtins__" in x[0]))
        self._getters = getters
        # A dict's views stay current, so one chain walks all the containers' members.
        self._views = [*containers, *(x.values() for x in containers if isinstance(x, dict))]
        self._lengths = list(map(len, containers))
        self._containers = containers
        self._values = list(self._current())
        self._arrays = [(array, array.tobytes()) for array in arrays]

    def _current(self) -> Iterator[Any]:
        return chain(map(operator.call, self._getters), chain.from_iterable(self._views))

    def hold(self) -> bool:
        return (
            self._entries.hold()
            and list(map(len, self._containers)) == self._lengths
            and _all_same(self._current, self._values)
            and all(array.tobytes() == data for array, data in self._arrays)
        )

    def broken(self) -> str:
        """Which of them does not hold."""
        changes = list(self._entries.changes())
        for (read, what), then in zip(self._getters.items(), self._values, strict=False):
            changes += [] if same_value(read(), then) else [changed(what, then, read())]
        if changes:
            return changes[0] + f", and {len(changes) - 1} more did" * (len(changes) > 1)
        if all(array.tobytes() == data for array, data in self._arrays):
            return "a list or dict that it reads has changed"
        return "a NumPy array that it reads has changed"


class _Entries:
    def __init__(self, entries: list[tuple[dict[Any, Any], Any]]) -> None:
        self._mappings = [mapping for mapping, _ in entries]
        self._keys = [key for _, key in entries]
        self._values = list(self._current())

    def _current(self) -> Iterator[Any]:
        return map(dict.get, self._mappings, self._keys, repeat(_MISSING))

    def hold(self) -> bool:
        return _all_same(self._current, self._values)

    def changes(self) -> Iterator[str]:
        for mapping, key, then in zip(self._mappings, self._keys, self._values, strict=True):
            if not same_value(now := mapping.get(key, _MISSING), then):
                yield _entry_change(mapping, key, then, now)


def _entry_change(mapping: dict[Any, Any], key: Any, then: Any, now: Any) -> str:
    if key in ("_value", "_state"):
        return "a tensor that is neither an argument nor a Parameter has other contents"
    what = f"the {'global' if '__builtins__' in mapping else 'attribute'} '{key}'"
    what += f" of {mapping['_path']}" if mapping.get("_path") else ""
    if then is _MISSING or now is _MISSING:
        return f"{what} was {'added' if then is _MISSING else 'deleted'}"
    return changed(what, then, now)


def _all_same(current: Callable[[], Iterable[Any]], then: list[Any]) -> bool:
    return all(map(operator.is_, current(), then)) or all(map(same_value, current(), then))


def same_value(now: Any, then: Any) -> bool:
    if now is then or type(now) is not type(then):
        return now is then
    if isinstance(now, tuple):
        return len(now) == len(then) and all(map(same_value, now, then))
    return isinstance(now, _PLAIN) and bool(now == then)


def _members(container: Any) -> Any:
    return [*container, *container.values()] if isinstance(container, dict) else container


def _unchanged(container: Any, members: list[Any]) -> bool:
    now = _members(container)
    return len(now) == len(members) and _all_same(lambda: now, members)


def _inherited(kind: type, name: str) -> Any:
    """Unlike `getattr`, this runs no descriptor, and so gives the same object every time."""
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return _MISSING


def _cell_contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def is_users(item: Any) -> bool:
    """Whether a function, module, class or object is neither Gradloom's, NumPy's nor Python's."""
    if isinstance(item, FunctionType):
        name, file = str(item.__globals__.get("__name__")), item.__code__.co_filename
    elif isinstance(item, ModuleType):
        name, file = item.__name__, vars(item).get("__file__") or "<frozen module>"
    else:
        name, file = str((item if isinstance(item, type) else type(item)).__module__), ""
    library = name.partition(".")[0] in ("gradloom", "numpy", "builtins", "logging")
    return not library and not is_standard_library(file)


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that code loads, and every name that it might use as an attribute."""
    loads = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    names = {*code.co_names, *(text for text in code.co_consts if isinstance(text, str))}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            inner_loads, inner_names = _names_in(inner)
            loads |= inner_loads
            names |= inner_names
    return frozenset(loads), frozenset(names)
