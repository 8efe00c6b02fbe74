"""What `set_auto_parallel_context` sets."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from gradloom.frontends.common.script.location import bad_type, bad_value, missing_name, unsupported
from gradloom.frontends.mindspore._core import checks
from gradloom.runtime.system.job import current_job

_AUTOMATIC_MEGABYTES = 64


class ParallelMode:
    STAND_ALONE = "stand_alone"
    DATA_PARALLEL = "data_parallel"
    HYBRID_PARALLEL = "hybrid_parallel"
    SEMI_AUTO_PARALLEL = "semi_auto_parallel"
    AUTO_PARALLEL = "auto_parallel"
    MODE_LIST = (STAND_ALONE, DATA_PARALLEL, HYBRID_PARALLEL, SEMI_AUTO_PARALLEL, AUTO_PARALLEL)


def _split_indices(name: str, indices: Any) -> list[int]:
    if not isinstance(indices, list):
        raise bad_type(f"'{name}' must be a list, not {indices!r}")
    checked = [checks.whole(name, index, 0) for index in indices]
    if not checked or checked != sorted(set(checked)):
        raise bad_value(f"'{name}' must be a non-empty, increasing list, not {indices}")
    return checked


def _comm_fusion(name: str, config: Any) -> Any:
    if not isinstance(config, dict):
        raise bad_type(f"'{name}' must be a dict, not {config!r}")
    for kind, setting in config.items():
        if (
            checks.choice(name, kind, ("openstate", "allreduce", "allgather", "reducescatter"))
            == "openstate"
        ):
            checks.flag(kind, setting)
        elif not isinstance(setting, dict):
            raise bad_type(f"'{kind}' in '{name}' must be a dict, not {setting!r}")
        elif checks.choice("mode", setting.get("mode"), ("auto", "size", "index")) == "size":
            checks.number("config", setting.get("config"))
    return config


def _anything(name: str, value: Any) -> Any:
    return value


def _fixed(default: Any) -> tuple[Any, Callable[[str, Any], Any]]:
    """A setting that can be read, and set to nothing else."""

    def check(name: str, value: Any) -> Any:
        if value != default:
            raise unsupported(f"set_auto_parallel_context({name}={value!r})")
        return value

    return default, check


_SETTINGS: dict[str, tuple[Any, Callable[[str, Any], Any]]] = {
    "parallel_mode": ("stand_alone", lambda n, v: checks.choice(n, v, ParallelMode.MODE_LIST)),
    "device_num": (1, checks.whole),
    "global_rank": (0, functools.partial(checks.whole, least=0)),
    "gradients_mean": (False, checks.flag),
    "gradient_fp32_sync": (True, checks.flag),
    "loss_repeated_mean": (True, checks.flag),
    "parameter_broadcast": (False, checks.flag),
    "full_batch": (False, checks.flag),
    "enable_parallel_optimizer": (False, checks.flag),
    "enable_all_reduce_fusion": (True, checks.flag),
    "enable_alltoall": (False, checks.flag),
    "all_reduce_fusion_config": ([], _split_indices),
    "comm_fusion": ({}, _comm_fusion),
    "pipeline_stages": _fixed(1),
    "pipeline_interleave": _fixed(False),
    "pipeline_result_broadcast": _fixed(False),
    "grad_accumulation_step": _fixed(1),
    "optimizer_weight_shard_size": _fixed(-1),
    "sharding_propagation": _fixed(False),
    "dump_local_norm": _fixed(False),
    "dump_device_local_norm": _fixed(False),
    "dump_local_norm_path": _fixed(""),
    "search_mode": ("dynamic_programming", _anything),
    "dataset_strategy": ("data_parallel", _anything),
    "strategy_ckpt_load_file": ("", _anything),
    "strategy_ckpt_save_file": ("", _anything),
}
_OTHER_NAMES = {
    "mirror_mean": "gradients_mean",
    "cast_before_mirror": "gradient_fp32_sync",
    "auto_parallel_search_mode": "search_mode",
    "all_reduce_fusion_split_indices": "all_reduce_fusion_config",
}


def _canonical(name: str) -> str:
    if _OTHER_NAMES.get(name, name) not in _SETTINGS:
        raise bad_value(f"the auto-parallel context has no setting '{name}'")
    return _OTHER_NAMES.get(name, name)


class _AutoParallelContext:
    """Every setting also has a `get_` and a `set_` method."""

    def __init__(self) -> None:
        self._given: dict[str, Any] = {}
        self._buckets: dict[str, Any] = {}

    @property
    def partitions(self) -> bool:
        modes = ParallelMode.SEMI_AUTO_PARALLEL, ParallelMode.AUTO_PARALLEL
        return self._given.get("parallel_mode") in modes

    def update(self, settings: Mapping[str, Any]) -> None:
        named = {_canonical(name): value for name, value in settings.items()}
        allreduce = _comm_fusion("comm_fusion", named.get("comm_fusion", {})).get("allreduce", {})
        if allreduce.get("mode") == "index":
            named["all_reduce_fusion_config"] = allreduce.get("config")
        self._given.update({name: _SETTINGS[name][1](name, v) for name, v in named.items()})
        if "all_reduce_fusion_config" in named:
            self._buckets = {"splits": tuple(self._given["all_reduce_fusion_config"])}
        elif allreduce:
            megabytes = allreduce["config"] if allreduce["mode"] == "size" else _AUTOMATIC_MEGABYTES
            self._buckets = {"bucket_bytes": max(int(megabytes * 2**20), 1)}

    def fusion_policy(self) -> dict[str, Any]:
        """Attributes for a `reduce_gradients` op, by whichever setting came last."""
        enabled = self.get("enable_all_reduce_fusion") and self.get("comm_fusion").get(
            "openstate", True
        )
        return dict(self._buckets) if enabled else {"enabled": False}

    def get(self, name: str) -> Any:
        name, job = _canonical(name), current_job()
        from_job = {"device_num": job.size, "global_rank": job.rank}
        return self._given.get(name, from_job.get(name, _SETTINGS[name][0]))

    def reset(self) -> None:
        self._given, self._buckets = {}, {}

    def __getattr__(self, method: str) -> Callable[..., Any]:
        verb, _, name = method.partition("_")
        if verb not in ("get", "set") or _OTHER_NAMES.get(name, name) not in _SETTINGS:
            raise missing_name("auto_parallel_context()", method)
        if verb == "get":
            return lambda group="": self.get(name)
        return lambda value, group="": self.update({name: value})


auto_parallel_context = functools.cache(_AutoParallelContext)
