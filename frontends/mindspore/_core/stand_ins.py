"""What MindSpore has and no file here defines, from the table of benchmarks/record_modules.py.

Libraries import far more than one program uses, and by the original's inner paths. Such a name is
ours if we have it under its public path. Otherwise it is a stand-in, which can be imported and
subclassed, and says what it is when it is used. The names of its inner workings are not listed, so
such a module, marked with `*`, has any name.
"""

import importlib
import json
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from gradloom.frontends.common.script.location import missing_name, unsupported
from gradloom.frontends.mindspore._core import release
from gradloom.frontends.mindspore._core._paths import FRONTEND, MOVED


class _StandIn(type):
    """A class stands in for a function or an enumeration too: calling any of them fails."""

    _stands_for: str

    def __getattr__(cls, name: str) -> Any:
        """A member of an enumeration may be a default that is never used."""
        if not name[:1].isupper():
            raise missing_name(cls._stands_for, name)
        return stand_in(f"{cls._stands_for}.{name}")


@cache
def stand_in(path: str) -> type:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported(path)

    members = {"__init__": refuse, "_stands_for": path}
    return _StandIn(path.rpartition(".")[2], (), members | {"__module__": __name__})


@cache
def _table() -> dict[str, dict[str, str]]:
    return dict(json.loads(Path(__file__).with_name("original_modules.json").read_bytes()))


def _row(path: str) -> dict[str, str]:
    """A module that has any name also has any module under it."""
    if path in _table() or "." not in path:
        return _table().get(path, {})
    above = _row(path.rpartition(".")[0])
    return above if "*" in above.values() else {}


def _in_this_release(majors: str, what: str) -> bool:
    """A script that serves several releases tries one's name, and falls back on another's."""
    return len(majors) == 2 or (majors == "2") == release.is_2(f"whether {what} exists")


def _public(path: str) -> str:
    return "mindspore" if path == "." else f"mindspore.{path}"


def _description(path: str, name: str) -> str | None:
    for key, names in _row(path).items():
        majors, _, about = key.partition(" ")
        if key and (names == "*" or f" {name} " in f" {names} "):
            return about if _in_this_release(majors, f"{_public(path)}.{name}") else None
    return None


def absent_module(path: str) -> ModuleType | None:
    """For a module of the original that has no file here."""
    if not _row(path) or not _in_this_release(_row(path)[""], _public(path)):
        return None
    return _new_module(path)


class _OriginalModule(ModuleType):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Importing a module hides a function of its name in the package, so it acts as that."""
        return getattr(self, self.__name__.rpartition(".")[2])(*args, **kwargs)


@cache
def _new_module(path: str) -> ModuleType:
    module = _OriginalModule(_public(path))
    names = " ".join(names for key, names in _row(path).items() if key.startswith("12 "))
    vars(module).update(
        __path__=[],
        __all__=[name for name in names.split() if name[0] not in "_*"],
        __getattr__=lambda name: original_name(path, name),
    )
    return module


def _module(path: str) -> ModuleType | None:
    real = f"{FRONTEND}.{MOVED.get(path, path)}".rstrip(".")
    try:
        return importlib.import_module(real)
    except ModuleNotFoundError as error:
        if not f"{real}.".startswith(f"{error.name}."):
            raise
        return absent_module(path)


def original_name(path: str, name: str) -> Any:
    """What a module gives for a name that it does not define. `path` is "." for the top one."""
    child = name if path == "." else f"{path}.{name}"
    if name.startswith("__"):
        raise AttributeError(name)
    about = _description(path, name)
    if about is None and child in _table() and (module := _module(child)):
        return module
    kind, _, rest = (about or "").partition(" ")
    if kind == "value":
        return json.loads(rest)
    if kind == "module" and (module := _module(rest)):
        return module
    if not about or kind == "module":
        raise missing_name(_public(path), name)
    return _at_home(path, name, about)


_visited: ContextVar[tuple[str, ...]] = ContextVar("visited", default=())


def _is_only_ours_in_ops(name: str) -> bool:
    """Rows also put there some of the primitives that MindSpore keeps in inner modules."""
    return _description("ops", name) is None and name in dir(_module("ops"))


def _at_home(path: str, name: str, home: str) -> Any:
    """The releases' homes for a name may lead in a circle."""
    if path.startswith("ops.") and _is_only_ours_in_ops(name):
        home = "ops"
    is_new = path not in (home, *_visited.get())
    token = _visited.set((*_visited.get(), path))
    try:
        if is_new and (module := _module(home)) and hasattr(module, name):
            return getattr(module, name)
    finally:
        _visited.reset(token)
    return stand_in(f"{_public(path)}.{name}")
