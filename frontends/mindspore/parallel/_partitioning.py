"""Which calls the automatic parallel modes spread over the ranks, and with what settings."""

from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.errors import notice
from gradloom.frontends.common.script.location import bad_usage, bad_value, unsupported
from gradloom.frontends.common.tracing.spreading import Spread
from gradloom.frontends.mindspore._core.parallel_context import ParallelMode, auto_parallel_context
from gradloom.runtime.system.job import current_job

_LEAST_SPREAD_BYTES = 64 << 10
"""MindSpore's own threshold for `enable_parallel_optimizer`."""
_CONTEXT = auto_parallel_context()


def spread_for(target: Any, *, runs: bool = True) -> Spread | None:
    """For a call of a cell or a function. One that is only compiled may pretend to be a rank."""
    if not _CONTEXT.partitions:
        return None
    is_cell = hasattr(target, "cells_and_names")
    if (is_cell and not _is_network(target)) or not (request := _own_request(runs)):
        return None
    return Spread(request, batched=not is_cell or target._takes_batches, optional=not is_cell)


def _is_network(cell: Any) -> bool:
    """A bare loss or activation, applied to what a network gave, stays the rank's own business."""
    if cell._is_partitioned or next(cell.get_parameters(), None) is not None:
        return True
    members = (x for _, inner in cell.cells_and_names() for x in vars(inner).values())
    return any(getattr(x, "__dict__", {}).get("strategy") is not None for x in members)


def _own_request(runs: bool) -> ops.Partition | None:
    job, devices = current_job(), _CONTEXT.get("device_num")
    if devices == job.size == 1:
        return None
    if job.size == 1 and runs:
        notice(f"a lone process runs the whole network; `gradloom run -n {devices}` would shard it")
        return None
    split = not _is_full_batch()
    if devices == job.size:
        return _request(devices, job.rank, split=split)
    if runs:
        raise bad_usage(f"'device_num' is {devices}, but the job has {job.size} ranks")
    if (rank := _CONTEXT.get("global_rank")) >= devices:
        raise bad_value(f"'global_rank' is {rank}, but 'device_num' is {devices}")
    # A pretended rank is given inputs of full size, whatever the setting.
    return _request(devices, rank, split=False)


def _is_full_batch() -> bool:
    strategy = _CONTEXT.get("dataset_strategy")
    if strategy not in ("data_parallel", "full_batch"):
        raise unsupported(f"dataset_strategy={strategy!r}")
    return bool(_CONTEXT.get("full_batch") or strategy == "full_batch")


def _request(ranks: int, rank: int, *, split: bool) -> ops.Partition:
    if not _CONTEXT.get("loss_repeated_mean"):
        raise unsupported("loss_repeated_mean=False")
    _tell_of_differences()
    policy = _CONTEXT.fusion_policy()
    return ops.Partition(
        ranks,
        rank=rank,
        split=split,
        spread_bytes=_LEAST_SPREAD_BYTES if _CONTEXT.get("enable_parallel_optimizer") else 0,
        fusion=policy.get("enabled", True),
        bucket_bytes=policy.get("bucket_bytes", 0),
    )


def _tell_of_differences() -> None:
    if _CONTEXT.get("parallel_mode") == ParallelMode.AUTO_PARALLEL:
        notice("'auto_parallel' searches for no strategies: operators without one split the batch")
    if _CONTEXT.get("gradients_mean"):
        notice("gradients_mean divides nothing here: a sharded loss already spans the whole batch")
    for name in ("strategy_ckpt_load_file", "strategy_ckpt_save_file"):
        if _CONTEXT.get(name):
            notice(f"'{name}' is not used: checkpoints hold whole parameters, for any strategy")
