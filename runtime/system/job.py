"""This process's place in a job, as its launcher describes it.

Every Python process under `gradloom run` loads this, so it imports nothing heavy, least of all MPI.
"""

import os
from typing import NamedTuple

RENDEZVOUS_FOLDER = "GRADLOOM_JOB"
"""A private folder, where ranks that a shell script starts one by one find each other."""
_OWNER = "GRADLOOM_RANK_PROCESS"
# For Open MPI, MPICH and Slurm: the variables for the size, rank, and rank within the host.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("PMI_SIZE", "PMI_RANK", "MPI_LOCALRANKID"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID"),
)


class Job(NamedTuple):
    size: int = 1
    rank: int = 0
    local_rank: int = 0
    by_hand: bool = False
    """Whether no MPI launcher started the ranks."""


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


def current_job() -> Job:
    for variables in _LAUNCHERS:
        size, rank, local = map(_number, variables)
        if size and size > 1 and rank is not None:
            return Job(size, rank, _number("SLURM_LOCALID") or 0 if local is None else local)
    size, rank = _number("RANK_SIZE"), _number("RANK_ID")
    if os.environ.get(RENDEZVOUS_FOLDER) and size and size > 1 and rank is not None:
        return Job(size, rank, rank, by_hand=True)
    return Job()


def publish_rank() -> None:
    """Set the variables that scripts read. They have no defaults there, even in a lone process."""
    job = current_job()
    values = {"RANK_ID": job.rank, "RANK_SIZE": job.size, "DEVICE_NUM": job.size}
    for variable, value in {**values, "DEVICE_ID": job.local_rank}.items():
        if variable not in os.environ or (job.size > 1 and not job.by_hand):
            os.environ[variable] = str(value)
    if job.size > 1:
        os.environ.setdefault(_OWNER, str(os.getpid()))


def is_a_rank() -> bool:
    """Whether this process is one of several ranks, and not just a child of one."""
    return os.environ.get(_OWNER) == str(os.getpid())


def forget_rank() -> None:
    """Before starting another job."""
    os.environ.pop(_OWNER, None)
