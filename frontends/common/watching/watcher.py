"""Takes a snapshot of all that the lines which have run could reach, before they run.

Which object a line's `.scale` belongs to is not known, so it counts for every object met so far.
That errs only towards too many snapshots. Objects that the code makes itself are never met, since
the search starts from what existed before and does not follow what the code has stored.
"""

import functools
import operator
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from enum import Enum
from types import (
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from gradloom.compiler.ir import Location
from gradloom.frontends.common.watching import understood
from gradloom.frontends.common.watching.line_names import BY_NAME, LineNames, Names, lines_of
from gradloom.frontends.common.watching.snapshots import MISSING, Bytes, Entry, Members
from gradloom.frontends.common.watching.understood import Origin, SelfGuarding, origin_of_item

_MOST_MEMBERS, MOST_BYTES = 20_000, 16 << 20
"""Comparing more than this on every call would cost about as much as tracing again."""
_REFLECTIVE_BUILTINS = {"vars", "dir", "AttributeError"}
_REFLECTIVE_ATTRIBUTES = {"__dict__", "__getattribute__", "__setattr__", "__delattr__"}
_REFLECTIVE_MODULES = {"copy", "dataclasses", "inspect"}
_REFLECTIVE_CLASSES = (operator.attrgetter, operator.methodcaller)
_CACHED_FUNCTION = type(functools.cache(len))


class _Namespace:
    """The attributes of a module, a class or an instance."""

    def __init__(self, item: Any) -> None:
        self.item, is_class = item, isinstance(item, type)
        kind: type = item if is_class else type(item)
        classes = understood.users_classes(kind)
        self.inherited = {name: x for cls in classes[::-1] for name, x in vars(cls).items()}
        try:
            self.own = vars(item) if is_class else object.__getattribute__(item, "__dict__")
        except AttributeError:
            self.own = {}

    def has(self, name: str) -> bool:
        """An attribute of its class counts, since it could come to hide that."""
        return name in self.own or name in self.inherited

    def owner(self, name: str) -> Any:
        is_slot = isinstance(self.inherited.get(name), MemberDescriptorType)
        return self.item if is_slot or isinstance(self.item, type) else self.own

    def all_names(self) -> Iterator[str]:
        """What `getattr` may find there that a script could change."""
        item = self.item
        module = item if isinstance(item, ModuleType) else sys.modules.get(type(item).__module__)
        if isinstance(item, ModuleType) and "site-packages" in str(vars(module).get("__file__")):
            return
        for name, value in [*self.inherited.items(), *self.own.items()]:
            is_import = module is item and (callable(value) or isinstance(value, ModuleType))
            if not is_import and not str(name).startswith(("__", "_abc_")):
                yield name


class Watcher:
    def __init__(self, on_unknown: Callable[[str], None]) -> None:
        """`on_unknown` hears of each thing that cannot be followed, before the code uses it."""
        self.entries: dict[Hashable, Entry] = {}
        self.contents: list[Members | Bytes] = []
        self.getters: list[tuple[Callable[[], Any], Any]] = []
        """Other state, each with what it gave at first."""
        self.reached: dict[int, Any] = {}
        self.place: Location | None = None
        self.variables: Mapping[str, Any] = {}
        """The locals of a running function, which are searched once a line names them."""
        self.takes_over: Callable[[Entry], bool] = lambda entry: False
        """Whether someone else will answer for what an entry holds."""
        self._on_unknown = on_unknown
        self._lines: set[tuple[CodeType, int, int]] = set()
        self._attributes, self._free = Names(), Names()
        self._probed: set[str] = set()
        self._inherited: set[tuple[type, str]] = set()
        self._namespaces: list[_Namespace] = []
        self._libraries: list[ModuleType] = []
        self._cells: dict[str, list[CellType]] = defaultdict(list)
        self._is_reflecting = False
        self._pending: deque[Any] = deque()

    def before_line(self, frame: FrameType) -> None:
        key = frame.f_code, frame.f_lineno, id(frame.f_globals)
        if key not in self._lines:
            self.place = Location(frame.f_code.co_filename, frame.f_lineno)
            line = lines_of(frame.f_code)[frame.f_lineno]
            reflects = _reflects(line, frame)
            # Next time, its variables may hold objects that do not report their reads.
            if reflects or not line.reflected:
                self._lines.add(key)
            self._meet_roots(line, frame)
            self._meet_names(line, reflects)
            self._search()

    def reach(self, item: Any) -> None:
        """Depend on whatever can change inside an object."""
        self._pending.append(item)
        self._search()

    def read(self, owner: Any, key: Any) -> None:
        """Depend on one variable, and on what it holds."""
        entry = self.entries.get((id(owner), key))
        if entry is None or not entry.is_read:
            self._read(owner, key)
            self._search()

    def probe(self, name: str) -> None:
        self._probed.add(name)

    def read_inherited(self, kind: type, name: str) -> None:
        if (kind, name) not in self._inherited:
            self._inherited.add((kind, name))
            for cls in understood.users_classes(kind):
                self._pending.append(cls)
                if any(name in vars(base) for base in cls.__mro__):
                    self._read(cls, name)
            self._search()

    def write(self, owner: Any, key: Any) -> Entry:
        """Call this before the variable is set."""
        if (entry := self.entries.get((id(owner), key))) is None:
            entry = self.entries[id(owner), key] = Entry(owner, key, self.place)
            entry.old = entry.get()
        return entry

    @property
    def attribute_names(self) -> set[str]:
        """Those that the code may have read or set, on whatever object."""
        return self._attributes.loaded | self._attributes.stored | self._probed

    def has_seen_a_change(self) -> bool:
        return any(x.changed for group in (self.entries.values(), self.contents) for x in group)

    def restore(self) -> None:
        for snapshot in self.contents:
            if snapshot.changed:
                snapshot.restore()
        for entry in self.entries.values():
            if entry.changed:
                entry.set(entry.old)

    def _read(self, owner: Any, key: Any) -> None:
        is_new = (id(owner), key) not in self.entries
        entry = self.write(owner, key)
        if is_new or (not entry.is_read and entry.get() is entry.old):
            entry.is_read = True
            if not self.takes_over(entry):
                self._pending.append(entry.old)

    def _meet_roots(self, line: LineNames, frame: FrameType) -> None:
        for name in line.globals.loaded:
            self._read(frame.f_globals, name)
            if name not in frame.f_globals and name not in BY_NAME:
                self._pending.append(frame.f_builtins.get(name))
        for name in line.globals.stored:
            self.write(frame.f_globals, name)
        self._pending += (self.variables.get(name) for name in line.variables.loaded)
        for name in line.imports:
            self._pending += _imported(name, frame) or [_Unknown(f"imports '{name}'")]

    def _meet_names(self, line: LineNames, reflects: bool) -> None:
        self._probed |= line.probed
        if reflects:
            self._reflect()
            self._probed |= line.strings
        probed = line.probed | (line.strings & self._probed)
        new = _extend(self._attributes, line.attributes.loaded | probed, line.attributes.stored)
        for namespace in self._namespaces:
            self._follow(namespace, Names(new.loaded | probed, new.stored))
        for module in self._libraries:
            self._follow_library(module, new.loaded)
        new = _extend(self._free, line.variables.loaded, line.variables.stored)
        for name in new.loaded | new.stored:
            for cell in self._cells[name]:
                self._follow_cell(name, cell)

    def _follow(self, namespace: _Namespace, names: Names) -> None:
        for name in names.loaded:
            if namespace.has(name) or name in self._probed:
                self._read(namespace.owner(name), name)
        for name in names.stored:
            self.write(namespace.owner(name), name)

    def _follow_cell(self, name: str, cell: CellType) -> None:
        if name in self._free.loaded:
            self._read(cell, name)
        elif name in self._free.stored:
            self.write(cell, name)

    def _follow_library(self, module: ModuleType, names: set[str]) -> None:
        """Only what a module has now is watched, in case the script replaces it."""
        if module is np and "random" in names:
            self._pending.append(np.random)  # It is imported on first use.
        own, is_ours = vars(module), origin_of_item(module) is Origin.GRADLOOM
        for name in names & own.keys():
            self.write(own, name).is_read = True
            # Ours report themselves when they are called, which a name alone does not show.
            if not is_ours or _leads_to_the_script(own[name]):
                self._pending.append(own[name])

    def _reflect(self) -> None:
        """The code computes names of attributes, so from now on all of them count."""
        if not self._is_reflecting:
            self._is_reflecting = True
            for namespace in self._namespaces:
                self._watch_whole(namespace)

    def _watch_whole(self, namespace: _Namespace) -> None:
        if not isinstance(namespace.item, SelfGuarding):
            for name in list(namespace.all_names()):
                self._read(namespace.owner(name), name)
            if not isinstance(namespace.item, type | ModuleType):
                self._pending.append(namespace.own)

    def _search(self) -> None:
        while self._pending:
            item = self._pending.popleft()
            if not (item is MISSING or id(item) in self.reached or understood.is_atom(item)):
                self.reached[id(item)] = item
                self._visit(item)

    def _visit(self, item: Any) -> None:
        kind: Any = type(item)
        if kind is _Unknown:
            self._on_unknown(item.what)
        elif issubclass(kind, ModuleType | type | FunctionType):
            self._visit_definition(item)
        elif (parts := _parts_of(item)) is not None:
            self._pending += parts
        elif kind is _CACHED_FUNCTION:
            self._pending.append(item.__wrapped__)
            self.getters.append((lambda: item.cache_info().misses, item.cache_info().misses))
        elif not understood.has_hidden_state(kind):
            self._visit_instance(item)
        elif callable(item) and hasattr(item, "__name__"):
            self._visit_native_function(item)
        elif kind in _REFLECTIVE_CLASSES:
            self._reflect()
        elif kind is not operator.itemgetter:
            self._on_unknown(f"uses an object of type {kind.__name__}")

    def _visit_native_function(self, function: Any) -> None:
        owner = getattr(function, "__self__", None)
        if owner is not None and not isinstance(owner, ModuleType):
            self._pending.append(owner)
        elif origin_of_item(function) is not Origin.PURE:
            self._on_unknown(f"uses {function.__name__}")
        elif function.__name__ in (*BY_NAME, "vars"):
            self._reflect()  # It goes by another name, so no line shows its use.

    def _visit_definition(self, item: Any) -> None:
        origin, name = origin_of_item(item), item.__name__
        is_native_class = isinstance(item, type) and understood.is_native(item)
        if origin is Origin.WORLD or (origin is Origin.USER and is_native_class):
            self._on_unknown(f"uses {name}")
        elif isinstance(item, FunctionType):
            self._visit_function(item, origin)
        elif origin is Origin.USER:
            self._visit_namespace(item)
        elif isinstance(item, ModuleType):
            self._libraries.append(item)
            self._follow_library(item, self._attributes.loaded)
        if item in _REFLECTIVE_CLASSES or getattr(item, "__module__", 0) in _REFLECTIVE_MODULES:
            self._reflect()

    def _visit_function(self, function: FunctionType, origin: Origin) -> None:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        if origin is not Origin.USER:
            # Such as a gradient or a context manager, which holds the script's function.
            self._pending += (Entry(cell, name).get() for name, cell in cells)
            return
        # A notebook's autoreload replaces these in the function that everyone holds.
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._read(function, name)
        self._visit_namespace(function)
        for name, cell in cells:
            self._cells[name].append(cell)
            self._follow_cell(name, cell)

    def _visit_namespace(self, item: Any) -> _Namespace:
        self._namespaces.append(namespace := _Namespace(item))
        self._follow(namespace, self._attributes)
        if self._is_reflecting:
            self._watch_whole(namespace)
        if isinstance(item, type):
            self._pending += filter(understood.is_users, (*item.__bases__, type(item)))
            self._pending += item.__members__.values() if issubclass(item, Enum) else ()
            # Python calls these without naming them.
            for name, value in list(vars(item).items()):
                if name.startswith("__") and _is_method(value):
                    self._read(item, name)
        return namespace

    def _visit_instance(self, item: Any) -> None:
        kind: type = type(item)
        self._visit_contents(item)
        if kind.__module__ == "builtins" or kind.__module__.startswith(_INTERNAL):
            return
        origins = understood.origins_of_class(kind)
        self._pending += understood.users_classes(kind)
        if isinstance(item, SelfGuarding):
            if not type(item)._reports_attributes:
                self._visit_namespace(item)
        elif Origin.WORLD not in origins or Origin.USER in origins:
            namespace = self._visit_namespace(item)
            if Origin.USER in origins:
                self._read(item, "__class__")
            if Origin.GRADLOOM in origins or any(map(_reads_attributes_unseen, kind.__mro__)):
                self._pending.append(namespace.own)

    def _visit_contents(self, item: Any) -> None:
        if isinstance(item, np.ndarray) and item.dtype.hasobject:
            self._on_unknown("uses an array of objects")
        elif isinstance(item, understood.BUFFERS):
            if (item.nbytes if isinstance(item, np.ndarray) else len(item)) > MOST_BYTES:
                self._on_unknown("uses an array that is too large to compare")
            else:
                self.contents.append(Bytes(item, self.place))
        elif isinstance(item, tuple | frozenset):
            self._pending += item
        elif isinstance(item, list | set | deque | dict):
            snapshot = Members(item, self.place)
            if len(snapshot.old) > _MOST_MEMBERS:
                self._on_unknown(f"uses a {type(item).__name__} that is too large to compare")
                return
            self.contents.append(snapshot)
            self._pending += snapshot.old
            for key in snapshot.old if isinstance(item, dict) else ():
                self._read(item, key)
            self._pending += [item.default_factory] if isinstance(item, defaultdict) else []


_INTERNAL = ("gradloom.compiler.", "gradloom.runtime.", "gradloom.frontends.common.")


class _Unknown:
    def __init__(self, what: str) -> None:
        self.what = what


def _reflects(line: LineNames, frame: FrameType) -> bool:
    """Whether the line may reach attributes that it does not name, and that no cell reports."""
    if (
        line.globals.loaded & _REFLECTIVE_BUILTINS
        or line.attributes.loaded & _REFLECTIVE_ATTRIBUTES
    ):
        return True
    if not line.reflected.isdisjoint({None, *line.variables.stored}):
        return True
    owners = (type(frame.f_locals.get(str(name))) for name in line.reflected)
    return not all(issubclass(x, SelfGuarding) and x._reports_attributes for x in owners)


def _extend(known: Names, loaded: set[str], stored: set[str]) -> Names:
    """Add to the known names, and give those that are new."""
    new = Names(loaded - known.loaded, stored - known.stored)
    known.loaded |= loaded
    known.stored |= stored
    return new


def _imported(name: str, frame: FrameType) -> list[Any]:
    """The modules that an import statement may mean, be it absolute or relative."""
    parts = str(frame.f_globals.get("__package__") or "").split(".")
    relative = (".".join([*parts[: n + 1], name]).strip(".") for n in range(len(parts)))
    found = [sys.modules[x] for x in (name, *relative) if x in sys.modules]
    return found and [*found, sys.modules.get(name.partition(".")[0])]


def _parts_of(item: Any) -> list[Any] | None:
    """What a callable that cannot change is made of."""
    kind = type(item)
    if kind is MethodType:
        return [item.__func__, item.__self__]
    if issubclass(kind, functools.partial):
        return [item.func, item.args, item.keywords]
    if issubclass(kind, property):
        return [item.fget, item.fset, item.fdel]
    if kind is functools.cached_property or kind is functools.partialmethod:
        return list(vars(item).values())[:1]
    return [item.__func__] if kind in (staticmethod, classmethod) else None


def _is_method(value: Any) -> bool:
    return isinstance(value, FunctionType) or _parts_of(value) is not None


def _leads_to_the_script(member: Any) -> bool:
    if isinstance(member, ModuleType):
        return origin_of_item(member) is Origin.GRADLOOM
    return callable(member) and understood.is_users(member)


def _reads_attributes_unseen(cls: type) -> bool:
    return cls.__module__ in ("collections", "enum") and not understood.is_native(cls)
