"""Shows each line of the script's code to the watchers before it runs, through `sys.settrace`."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import FrameType
from typing import Any

from gradloom.frontends.common.script.location import script_frame
from gradloom.frontends.common.watching import collector
from gradloom.frontends.common.watching.understood import Origin, origin_of
from gradloom.frontends.common.watching.watcher import Watcher

_USER, _WORLD = Origin.USER, Origin.WORLD  # Python 3.11 is slow to find an enum's members.


class Observer:
    """The first watcher sees a whole trace. Others see only code that may not be meant to run."""

    def __init__(self, on_unknown: Callable[[str], None]) -> None:
        self.watchers = [Watcher(on_unknown)]
        self._on_unknown = on_unknown
        self._hook = self._on_call
        self._debugger: Any = None
        self._is_on = False

    def start(self) -> None:
        collector.listen()
        self._debugger, self._is_on = sys.gettrace(), True
        sys.settrace(self._hook)

    def stop(self) -> None:
        # An exception from the hook removes it, and `breakpoint()` replaces it.
        if self._is_on and sys.gettrace() in (self._hook, None):
            sys.settrace(self._debugger)
        self._is_on = False

    def resume(self) -> None:
        """After an exception from the hook has been caught."""
        if self._is_on:
            sys.settrace(self._hook)

    @contextmanager
    def paused(self) -> Iterator[None]:
        was_on = self._is_on
        self.stop()
        try:
            yield
        finally:
            if was_on:
                self.start()

    def push(self, variables: Mapping[str, Any], roots: Any = ()) -> Watcher:
        self.watchers.append(watcher := Watcher(self._on_unknown))
        watcher.variables = variables
        watcher.reach(roots)
        if variables and (frame := script_frame()):
            watcher.before_line(frame)  # As in `if x > 0: items.append(x)`.
        return watcher

    def pop(self, watcher: Watcher) -> None:
        del self.watchers[self.watchers.index(watcher) :]

    def reach(self, item: Any) -> None:
        for watcher in self.watchers if self._is_on else ():
            watcher.reach(item)

    def read(self, owner: Any, key: Any) -> None:
        for watcher in self.watchers if self._is_on else ():
            watcher.read(owner, key)

    def probe(self, name: str) -> None:
        """Depend on whether the tensors among the arguments have an attribute."""
        for watcher in self.watchers if self._is_on else ():
            watcher.probe(name)

    def read_inherited(self, kind: type, name: str) -> None:
        """What a class gives for a name, and what could come to hide that."""
        for watcher in self.watchers if self._is_on else ():
            watcher.read_inherited(kind, name)

    def write(self, owner: Any, key: Any) -> None:
        for watcher in self.watchers if self._is_on else ():
            watcher.write(owner, key)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        """This runs for every call of a Python function, most of which are Gradloom's own."""
        theirs = self._debugger and self._forward(self._debugger, frame, event, argument)
        origin = origin_of(frame.f_globals.get("__name__"))
        if origin is _USER and not collector.is_collecting():
            return self._line_tracer(theirs)
        if origin is _WORLD and _is_asked_for(frame) and not collector.is_collecting():
            self._on_unknown(f"calls {frame.f_code.co_qualname}")
        return theirs

    def _line_tracer(self, theirs: Any) -> Any:
        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal theirs
            theirs = theirs and self._forward(theirs, frame, event, argument)
            if event == "line" and self._is_on:
                for watcher in self.watchers:
                    watcher.before_line(frame)
            return on_event

        return on_event

    def _forward(self, tracer: Any, frame: FrameType, event: str, argument: Any) -> Any:
        """Debuggers and coverage tools go on working. Some put themselves back in as they do."""
        result = tracer(frame, event, argument)
        if self._is_on and sys.gettrace() is not self._hook:
            self.start()
        return result


def _is_asked_for(frame: FrameType) -> bool:
    """Gradloom's own use of Python's library is no effect of the script."""
    if str(frame.f_globals.get("__name__")).endswith(".training.initializers"):
        return True  # They draw from NumPy's generator, for whichever layer the script makes.
    caller = frame.f_back
    return caller is not None and origin_of(caller.f_globals.get("__name__")) is Origin.USER
