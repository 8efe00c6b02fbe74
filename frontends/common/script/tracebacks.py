"""Prints an uncaught exception as Python does, less Gradloom's own frames."""

import sys
from types import FrameType, TracebackType


def is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("gradloom.")


def report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """An excepthook. Python's development mode (PYTHONDEVMODE=1) keeps every frame."""
    if not sys.flags.dev_mode:
        _hide_our_frames(error, set())
    sys.__excepthook__(kind, error, error.__traceback__)


def _hide_our_frames(error: BaseException | None, seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    if entries and not _is_our_bug(error, entries[-1].tb_frame):
        kept = None
        for entry in reversed(entries):
            if not is_ours(entry.tb_frame):
                kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
        error.__traceback__ = kept
    _hide_our_frames(error.__cause__, seen)
    _hide_our_frames(error.__context__, seen)


def _is_our_bug(error: BaseException, origin: FrameType) -> bool:
    """Whoever reports an error that Gradloom did not mean to raise needs its frames."""
    if not is_ours(origin):
        return False
    from gradloom.compiler.errors import GradloomError

    return not isinstance(error, GradloomError | KeyboardInterrupt | OSError)
