"""Loading MPI and finding the other ranks."""

from __future__ import annotations

import os
import re
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gradloom.runtime.launch import faults, pmi
from gradloom.runtime.system import resources, settings
from gradloom.runtime.system.job import current_job

if TYPE_CHECKING:
    from gradloom.runtime.comm.mpi import Group

_OPEN_MPI = "libmpi.so.40"
_MOST_CPUS = 4096


def join(step_is_waiting: threading.Event) -> Group:
    job, limit = current_job(), settings.current().timeout
    if job.by_hand:
        pmi.enter(job)
    elif "OMPI_COMM_WORLD_SIZE" in os.environ:
        # The library must be the launcher's own, even if the mpich wheel is installed too.
        os.environ.setdefault("MPI4PY_LIBMPI", _OPEN_MPI)
    message = f"rank {job.rank} has waited {limit:g} s for the other ranks to call init()"
    watchdog = threading.Timer(limit, faults.end_job, [message])
    watchdog.daemon = True
    watchdog.start()
    try:
        from gradloom.runtime.comm.mpi import Group

        everyone = Group.world(step_is_waiting)
    except (ImportError, RuntimeError) as error:
        raise faults.fatal(f"MPI cannot be loaded ({error}). {faults.INSTALL_MPI}") from None
    finally:
        watchdog.cancel()
    if everyone.size != job.size:
        raise faults.fatal(
            f"the launcher started {job.size} ranks, but MPI sees {everyone.size}. They are from "
            "different MPI installations; set MPI4PY_LIBMPI to the launcher's libmpi.so"
        )
    return everyone


def share_host(everyone: Group) -> list[int]:
    """Divide the cores among the ranks that may run on them. Gives the ranks on this host."""
    host, own = everyone.on_this_host(), resources.allowed_cpus()
    mask = np.zeros((1, _MOST_CPUS), np.bool_)
    mask[0, [cpu % _MOST_CPUS for cpu in own]] = True
    rivals = int((host.gather(mask) & mask).any(axis=1).sum())
    _unlink_shared_memory()
    resources.share_cores(rivals, host.size)
    return [int(rank) for rank in host.gather(np.array([everyone.rank]))]


def _unlink_shared_memory() -> None:
    """All have mapped it by now. MPICH would remove it only at a clean end, and else leak it."""
    with suppress(OSError):
        mapped = Path("/proc/self/maps").read_text(errors="replace")
        for path in set(re.findall(r"/dev/shm/mpich_shm_\w+$", mapped, re.MULTILINE)):
            Path(path).unlink(missing_ok=True)
