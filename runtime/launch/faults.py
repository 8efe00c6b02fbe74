"""When one rank fails, the whole job ends. Like job.py, this imports little."""

import atexit
import dis
import io
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType, TracebackType
from typing import Any, NoReturn

from gradloom.runtime.system.job import current_job, is_a_rank

INSTALL_MPI = "Install Gradloom's 'mpich' extra, or its 'mpi' extra to use a cluster's own MPI"
_OUTPUT_SECONDS = 0.3
"""For the launcher to pass on a rank's last words before it kills the job."""
_failure: tuple[str, int] | None = None
"""Why the job must end when this rank does, and the status."""


def watch() -> None:
    """In a rank, make an uncaught exception or a failing exit end the others too."""
    if not is_a_rank() or sys.exit.__module__ == __name__:
        return
    # Whole lines, at once: they do not mix with other ranks', and are not lost if this is killed.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, write_through=False)
    report, leave = sys.excepthook, sys.exit

    def excepthook(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        report(kind, error, trace)
        end_job(f"rank {current_job().rank} failed", 130 if kind is KeyboardInterrupt else 1)

    def exit(status: Any = None, /) -> NoReturn:
        _exits[:] = [(status, _outermost(sys._getframe()))]
        leave(status)

    sys.excepthook, sys.exit = excepthook, exit
    atexit.register(_end_if_failed)


_exits: list[tuple[Any, FrameType]] = []
"""The last call of sys.exit. Python does not tell exit handlers the status."""


def _outermost(frame: FrameType) -> FrameType:
    while frame.f_back:
        frame = frame.f_back
    return frame


def _end_if_failed() -> None:
    if _failure:
        end_job(*_failure)
    for status, script in _exits:
        # If the script caught the exit and ran to its end, its last instruction is a return.
        returned = dis.opname[script.f_code.co_code[script.f_lasti]].startswith("RETURN")
        if status and not returned and script.f_globals.get("__name__") != "threading":
            code = status if isinstance(status, int) else 1
            end_job(f"rank {current_job().rank} exited with status {code}", code)


def fatal(message: str) -> Exception:
    """An error to raise. The job cannot recover from it, even if the script catches it."""
    global _failure
    from gradloom.compiler.errors import CommunicationError

    _failure = message, 1
    return CommunicationError(message)


@contextmanager
def ending_the_job() -> Iterator[None]:
    """For code that runs at exit, where an exception would be printed and ignored."""
    _end_if_failed()
    try:
        yield
    except BaseException as error:
        end_job(str(error) or f"rank {current_job().rank} was interrupted")


def end_job(reason: str, status: int = 1) -> None:
    mpi = sys.modules.get("gradloom.runtime.comm.mpi")
    if not is_a_rank():
        return
    with suppress(OSError, ValueError):
        sys.stdout.flush()
        print(f"gradloom: {reason}\ngradloom: ending all ranks", file=sys.stderr, flush=True)
    time.sleep(_OUTPUT_SECONDS)
    job = current_job()
    if job.by_hand:
        from gradloom.runtime.launch import pmi

        pmi.call_off(job)
    elif hasattr(mpi, "abort"):
        mpi.abort(status)  # type: ignore[union-attr]
    else:
        # Before MPI is up, launchers take only a death by signal for a failure.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTERM)
    os._exit(status)
