"""Joining a job. A process is the one rank of its own group."""

import os

from gradloom.frontends.common.script import bad_type, bad_usage, unsupported
from gradloom.frontends.mindspore import context
from gradloom.frontends.mindspore._exports import publish

HCCL_WORLD_COMM_GROUP, NCCL_WORLD_COMM_GROUP = "hccl_world_group", "nccl_world_group"
_BACKENDS = {"Ascend": "hccl", "GPU": "nccl", "CPU": "mccl"}


class GlobalComm:
    BACKEND = "hccl"
    WORLD_COMM_GROUP = HCCL_WORLD_COMM_GROUP
    INITED = False
    CHECK_ENVS = True


def init(backend_name: str | None = None) -> None:
    if backend_name is None:
        backend_name = _BACKENDS[context.get_context("device_target")]
    if not isinstance(backend_name, str):
        raise bad_type(f"the backend's name must be a string, not {backend_name!r}")
    if backend_name not in _BACKENDS.values():
        raise bad_usage(f"there is no backend '{backend_name}'; use 'hccl', 'nccl' or 'mccl'")
    ranks = os.environ.get("OMPI_COMM_WORLD_SIZE") or os.environ.get("PMI_SIZE") or "1"
    if ranks != "1":
        # Each would otherwise train alone, and seem to succeed.
        raise unsupported(f"a job of {ranks} MPI ranks")
    GlobalComm.BACKEND, GlobalComm.INITED = backend_name, True
    GlobalComm.WORLD_COMM_GROUP = f"{backend_name}_world_group"


def release() -> None:
    GlobalComm.INITED = False


def get_rank(group: str | None = None) -> int:
    return 0


def get_group_size(group: str | None = None) -> int:
    return 1


get_local_rank, get_local_rank_size = get_rank, get_group_size

publish(globals(), "HCCL_WORLD_COMM_GROUP", "NCCL_WORLD_COMM_GROUP")
