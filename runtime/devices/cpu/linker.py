"""Places object code in this process's memory, and takes it out when nothing can call it.

JITLink gives an object's code and constants one mapping, and reaches the C library through stubs
inside it. So the small code model's 32-bit offsets suffice, wherever that mapping lands.
"""

import weakref
from dataclasses import dataclass
from typing import Any

from llvmlite import binding as llvm

_OBJECTS_PER_SESSION = 128
"""A session keeps 9 KB for each object that it ever had, until the session itself goes."""

_unused: list[tuple[Any, Any]] = []
"""Sessions and their trackers. A finalizer may run under any lock, so it must not call LLVM."""


@dataclass(frozen=True)
class NativeFunction:
    """The address is good for as long as this object lives."""

    address: int


class Linker:
    """Use it under `forks.COMPILING`."""

    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self._session: Any = None
        self._count = 0

    def link(self, name: str, code: bytes) -> NativeFunction:
        _unload_unused()
        if self._count % _OBJECTS_PER_SESSION == 0:
            self._session = llvm.create_lljit_compiler(use_jit_link=True)
        self._count += 1
        library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        tracker = library.export_symbol(name).link(self._session, str(self._count))
        function = NativeFunction(tracker[name])
        weakref.finalize(function, _unused.append, (self._session, tracker)).atexit = False
        return function


def _unload_unused() -> None:
    while _unused:
        _session, tracker = _unused.pop()
        tracker.close()
