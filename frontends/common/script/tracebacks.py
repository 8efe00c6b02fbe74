"""Prints an uncaught exception as Python does, less Gradloom's own frames."""

import sys
from contextlib import suppress
from types import FrameType, TracebackType

from gradloom.frontends.common.script import restoring
from gradloom.frontends.common.script.own_code import is_ours


def report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """An excepthook. Python's development mode (PYTHONDEVMODE=1) keeps every frame."""
    if not sys.flags.dev_mode:
        _hide_our_frames(error, set())
    sys.__excepthook__(kind, error, error.__traceback__)
    if restoring.NO_VERSION_HELPS not in vars(error):
        _advise(error)


def _advise(error: BaseException) -> None:
    from gradloom.frontends.common.script.version_advice import advice_for

    with suppress(Exception):  # A script's own kind of error may fail to give its text.
        if advice := advice_for(f"{error}\n{error.__cause__ or ''}"):
            sys.stderr.write(f"gradloom: {advice}\n")


def _hide_our_frames(error: BaseException | None, seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    entries, entry = [], error.__traceback__
    while entry:
        if entry.tb_frame.f_globals is not vars(restoring):  # It passes on a library's errors.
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
