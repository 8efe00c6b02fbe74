"""Jobs that a script for MindSpore's parameter servers starts, with a role for each process."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from gradloom.compiler.errors import notice
from gradloom.runtime.comm.world import world
from gradloom.runtime.launch import faults
from gradloom.runtime.system.job import RENDEZVOUS_FOLDER, current_job, forget_rank, publish_rank

WORKER, SERVERS, SCHEDULER = "MS_WORKER", ("MS_PSERVER", "MS_SERVER"), "MS_SCHED"


def role() -> str:
    return os.environ.get("MS_ROLE", "")


def take_role() -> None:
    """The workers hold the tables, so they become one job and the other processes end."""
    if role() in (*SERVERS, SCHEDULER):
        notice(f"the workers serve the parameters, so this {role()} process has nothing to do")
        forget_rank()
        sys.exit(0)
    workers = os.environ.get("MS_WORKER_NUM", "")
    if role() != WORKER or not workers.isdecimal() or int(workers) < 2:
        return
    if current_job().size == 1 and os.environ.get(RENDEZVOUS_FOLDER):
        _become_a_rank(int(workers))
    elif current_job().size == 1:
        notice(
            f"MS_WORKER_NUM is {workers}, but this process was started alone and trains alone; "
            "run the launch script under `gradloom exec`"
        )
    world.join()


def _become_a_rank(size: int) -> None:
    """Workers are numbered as they arrive. One with a RANK_ID keeps it if it can."""
    folder, own = Path(os.environ[RENDEZVOUS_FOLDER]), os.environ.get("RANK_ID")
    folder.mkdir(mode=0o700, exist_ok=True)
    for rank in sorted(map(str, range(size)), key=lambda rank: rank != own):
        with suppress(FileExistsError):
            (folder / f"worker-{rank}").touch(exist_ok=False)
            os.environ.update(RANK_ID=rank, RANK_SIZE=str(size), DEVICE_NUM=str(size))
            publish_rank()
            faults.watch()
            return
    raise faults.fatal(f"more than MS_WORKER_NUM={size} workers were started")
