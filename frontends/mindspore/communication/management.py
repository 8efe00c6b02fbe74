"""Joining a job, and groups of its ranks."""

import os
from collections.abc import Sequence
from typing import Any

from gradloom.compiler.errors import notice
from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value
from gradloom.frontends.mindspore._core import checks, run_context
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.runtime.comm.roles import take_role
from gradloom.runtime.comm.world import world
from gradloom.runtime.system.job import current_job

HCCL_WORLD_COMM_GROUP, NCCL_WORLD_COMM_GROUP = "hccl_world_group", "nccl_world_group"
_BACKENDS = {"Ascend": "hccl", "GPU": "nccl", "CPU": "mccl"}
_WORLDS = (None, "", *(f"{backend}_world_group" for backend in _BACKENDS.values()))
_groups: dict[str, tuple[int, ...]] = {}


class GlobalComm:
    BACKEND = "hccl"
    WORLD_COMM_GROUP = HCCL_WORLD_COMM_GROUP
    INITED = False
    CHECK_ENVS = True


def init(backend_name: str | None = None) -> None:
    """Every backend's name means MPI."""
    if backend_name is None:
        backend_name = _BACKENDS[run_context._assumed_target()]
    if not isinstance(backend_name, str):
        raise bad_type(f"the backend's name must be a string, not {backend_name!r}")
    if backend_name not in _BACKENDS.values():
        raise bad_usage(f"there is no backend '{backend_name}'; use 'hccl', 'nccl' or 'mccl'")
    take_role()
    if current_job().size == 1 and (claimed := os.environ.get("RANK_SIZE", "1")) != "1":
        notice(
            f"RANK_SIZE is {claimed}, but this process was started alone and trains alone; "
            "use `gradloom run -n`, mpiexec, or `gradloom exec` with your launch script"
        )
    world.join()
    GlobalComm.BACKEND, GlobalComm.INITED = backend_name, True
    GlobalComm.WORLD_COMM_GROUP = f"{backend_name}_world_group"


def release() -> None:
    """Waits for nobody: scripts call it in a `finally`. The ranks part when the process ends."""
    GlobalComm.INITED = False


def _members(group: str | None) -> Sequence[int]:
    if not isinstance(group, str | None):
        raise bad_type(f"a group's name must be a string, not {group!r}")
    if group in _WORLDS:
        return range(current_job().size)
    if group not in _groups:
        raise bad_value(f"there is no group '{group}'")
    return _groups[group]


def _group(group: str | None) -> dict[str, Any]:
    """The attributes of a collective op."""
    members = _members(group)
    return {"ranks": len(members), "members": () if group in _WORLDS else members}


def create_group(group: str, rank_ids: Sequence[int]) -> None:
    if not isinstance(group, str) or group in _WORLDS:
        raise bad_value(f"{group!r} cannot name a new group")
    members, size = tuple(checks.whole("rank_ids", n, 0) for n in rank_ids), current_job().size
    if not members or len(set(members)) < len(members) or max(members) >= size:
        raise bad_value(f"'rank_ids' must be distinct ranks below {size}, not {list(members)}")
    _groups[group] = members


def destroy_group(group: str) -> None:
    if _groups.pop(group, None) is None:
        raise bad_value(f"there is no group '{group}' to destroy")


def get_group_size(group: str | None = None) -> int:
    return len(_members(group))


def get_process_group_ranks(group: str | None = None) -> list[int]:
    return list(_members(group))


def get_group_rank_from_world_rank(world_rank_id: int, group: str | None) -> int:
    if world_rank_id not in _members(group):
        raise bad_value(f"rank {world_rank_id} is not in the group '{group}'")
    return _members(group).index(world_rank_id)


def get_world_rank_from_group_rank(group: str | None, group_rank_id: int) -> int:
    if checks.whole("group_rank_id", group_rank_id, 0) >= get_group_size(group):
        raise bad_value(f"the group '{group}' has no rank {group_rank_id}")
    return _members(group)[group_rank_id]


def get_rank(group: str | None = None) -> int:
    return get_group_rank_from_world_rank(current_job().rank, group)


def _on_this_host(group: str | None) -> list[int]:
    return [rank for rank in _members(group) if rank in world.neighbours()]


def get_local_rank(group: str | None = None) -> int:
    return _on_this_host(group).index(_members(group)[get_rank(group)])


def get_local_rank_size(group: str | None = None) -> int:
    return len(_on_this_host(group))


publish(globals(), "HCCL_WORLD_COMM_GROUP", "NCCL_WORLD_COMM_GROUP")
