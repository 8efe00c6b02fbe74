"""Gives the user's own code the spellings that other libraries have dropped.

A library is prepared when it is imported. What is added to it acts only where the library would
have raised an error, and only for the user's code, so other libraries see it as it is.
"""

import importlib.util
import mmap
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

from gradloom.frontends.common.script.dropped_spellings import (
    MODULES,
    RESTORED,
    Dropped,
    loaded_version,
)
from gradloom.frontends.common.script.own_code import is_users
from gradloom.runtime.system import job, settings

NO_VERSION_HELPS = "_gradloom_no_version_helps"
"""An attribute of an error that only looks like that of a dropped spelling."""
_IMMUTABLE_TYPE = 1 << 8
_WORDS_BEFORE_FLAGS = 19
"""In CPython's PyTypeObject, after the header of every object."""
_noticed = mmap.mmap(-1, 1)
"""Shared with forked workers, so that they do not each give the notice."""


def restore_spellings() -> None:
    if settings.current_value("no_old_spellings"):
        return
    if not any(isinstance(finder, _LibraryFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _LibraryFinder())
        for name in MODULES & sys.modules.keys():
            _prepare(sys.modules[name])


class _LibraryFinder:
    def __init__(self) -> None:
        self._asking: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in MODULES or name in self._asking or name in sys.modules:
            return None
        self._asking.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._asking.remove(name)
        if spec and spec.loader:
            spec.loader = _PreparingLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _PreparingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _prepare(module)


def _prepare(module: ModuleType) -> None:
    names = {}
    for row in RESTORED:
        home, _, path = row.path.partition(":")
        if home != module.__name__ or not row.drop.applies_to(loaded_version(row.drop, home)):
            continue
        owner, _, name = path.rpartition(".")
        if owner:
            kind = getattr(module, owner)
            member = _retrying(getattr(kind, name), row) if row.use else _DroppedMethod(kind, row)
            _set_member(kind, name, member)
        elif row.use:
            setattr(module, name, _retrying(getattr(module, name), row))
        else:
            names[name] = row
    if names:
        _add_names(module, names)


def _add_names(module: ModuleType, rows: dict[str, Dropped]) -> None:
    former = vars(module).get("__getattr__")

    def look_up(name: str) -> Any:
        if name in rows and (frame := _users_frame()):
            _notice(rows[name], frame)
            return _meaning(rows[name])
        if former:
            return former(name)
        raise AttributeError(f"module '{module.__name__}' has no attribute '{name}'")

    vars(module)["__getattr__"] = look_up


class _DroppedMethod:
    def __init__(self, kind: type, row: Dropped) -> None:
        self._kind, self._row = kind, row

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if frame := _users_frame():
            _notice(self._row, frame)
            return _meaning(self._row).__get__(instance, owner)
        name = self._row.path.rpartition(".")[2]
        raise AttributeError(f"'{self._kind.__name__}' object has no attribute '{name}'")


def _retrying(function: Callable[..., Any], row: Dropped) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except (TypeError, ValueError) as error:
            if not (retry := _retry(row, function, args, kwargs)):
                # NumPy has the same words for an array of many elements.
                vars(error)[NO_VERSION_HELPS] = True
                raise
            if not (frame := _users_frame()):
                raise
        _notice(row, frame)
        return retry()

    return call


def _retry(row: Dropped, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    try:
        return _meaning(row)(function, *args, **kwargs)
    except TypeError:  # The arguments fit no release.
        return None


def _set_member(kind: type, name: str, member: Any) -> None:
    """Python has no way to extend a class written in C, other than to lift its flag a moment."""
    if not kind.__flags__ & _IMMUTABLE_TYPE:
        setattr(kind, name, member)
        return
    import ctypes

    offset = object.__basicsize__ + _WORDS_BEFORE_FLAGS * ctypes.sizeof(ctypes.c_void_p)
    flags = ctypes.c_ulong.from_address(id(kind) + offset)
    if flags.value == kind.__flags__:  # Else it is some other field, which must not be written.
        flags.value &= ~_IMMUTABLE_TYPE
        setattr(kind, name, member)
        flags.value |= _IMMUTABLE_TYPE


def _users_frame() -> FrameType | None:
    """The caller's caller, if it is the user's. A compiled module acts for whoever imports it."""
    frame = sys._getframe(1).f_back
    while frame and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame if frame and is_users(frame) else None


def _meaning(row: Dropped) -> Any:
    from pkgutil import resolve_name

    return resolve_name(row.now if ":" in row.now else f"{__package__}.replacements:{row.now}")


def _notice(row: Dropped, frame: FrameType) -> None:
    if _noticed[0]:
        return
    _noticed[0] = 1
    if job.current_job().rank == 0:
        sys.stderr.write(  # Not by `notice`, whose module would load the compiler.
            f"gradloom: {frame.f_code.co_filename}:{frame.f_lineno}: {row.drop} dropped {row}. "
            "Such spellings are restored for your own code; --no-old-spellings turns this off\n"
        )
