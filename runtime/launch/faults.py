"""When one rank fails, the whole job ends. Like job.py, this imports little."""

import atexit
import io
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import TracebackType
from typing import Any, NoReturn

from gradloom.runtime.system.job import current_job, is_a_rank

INSTALL_MPI = "Install Gradloom's 'mpich' extra, or its 'mpi' extra to use a cluster's own MPI"
RUNNER = os.path.join(os.path.dirname(__file__), "rank_main.py")
_OUTPUT_SECONDS = 0.3
"""For the launcher to pass on a rank's last words before it kills the job."""
_failure: tuple[str, int] | None = None
"""Why the job must end when this rank does, and the status."""
_watching = False


def watch() -> None:
    """In a rank, make an uncaught exception or a failing exit end the others too."""
    global _watching
    if _watching or not is_a_rank():
        return
    _watching = True
    # Whole lines, at once: they do not mix with other ranks', and are not lost if this is killed.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, write_through=False)
    report = sys.excepthook

    def excepthook(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        report(kind, error, trace)
        end_job(f"rank {current_job().rank} failed", 130 if kind is KeyboardInterrupt else 1)

    sys.excepthook = excepthook
    atexit.register(_end_if_failed)
    if RUNNER not in sys.orig_argv:
        # Someone else started this rank as plain `python`, and no runner can get beneath a script
        # that has begun. Python tells exit handlers no status, so there is no other way to see it.
        sys.exit = _exit


def _exit(status: Any = None, /) -> NoReturn:
    raise _WatchedExit(status.code if isinstance(status, SystemExit) else status)


class _WatchedExit(SystemExit):
    def __getattribute__(self, name: str) -> Any:
        """The interpreter itself, with no frame left, asks for the code only if none caught it."""
        value = super().__getattribute__(name)
        if name == "code" and sys._getframe().f_back is None:
            note_exit(value)
        return value


def note_exit(code: object) -> None:
    """The script has ended with this code of a SystemExit."""
    global _failure
    status = code if isinstance(code, int) else 1
    if code and not _failure:
        _failure = f"rank {current_job().rank} exited with status {status}", status


def _end_if_failed() -> None:
    if _failure:
        end_job(*_failure)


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
