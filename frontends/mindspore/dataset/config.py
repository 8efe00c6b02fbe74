"""Settings for all datasets."""

import os
import random
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradloom.frontends.mindspore._core.stand_ins import original_name
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.runtime.data import draws
from gradloom.runtime.data.parallel import Workers

__all__ = [
    "get_num_parallel_workers",
    "get_prefetch_size",
    "get_seed",
    "set_num_parallel_workers",
    "set_prefetch_size",
    "set_seed",
]

_UNSET_SEED = 5489
"""What `get_seed` answers before `set_seed`."""
_MOST_DEFAULT_WORKERS = 8
_TUNING: dict[str, Any] = {
    "auto_num_workers": False,
    "auto_offload": False,
    "autotune_interval": 0,
    "callback_timeout": 60,
    "debug_mode": False,
    "enable_autotune": False,
    "enable_shared_mem": True,
    "enable_watchdog": True,
    "fast_recovery": True,
    "monitor_sampling_interval": 1000,
    "multiprocessing_start_method": "fork",
    "multiprocessing_timeout_interval": 300,
    "numa_enable": False,
}
"""Settings of MindSpore's own engine, which cannot change a result. They are only remembered."""


@dataclass
class DatasetSettings:
    seed: int | None = None
    workers: int | None = None
    prefetch: int = 16
    tuning: dict[str, Any] = field(default_factory=_TUNING.copy)


settings = DatasetSettings()


def set_seed(seed: int) -> None:
    """Fix the datasets' randomness, and Python's and NumPy's, which users' transforms draw on."""
    settings.seed = arguments.integer("seed", seed, 0, 2**32 - 1)
    draws.reseed(settings.seed)
    random.seed(settings.seed)
    np.random.seed(settings.seed)


def get_seed() -> int:
    return _UNSET_SEED if settings.seed is None else settings.seed


def set_prefetch_size(size: int) -> None:
    settings.prefetch = arguments.integer("size", size)


def get_prefetch_size() -> int:
    return settings.prefetch


def set_num_parallel_workers(num: int) -> None:
    settings.workers = arguments.integer("num", num)


def get_num_parallel_workers() -> int:
    return settings.workers or min(os.cpu_count() or 1, _MOST_DEFAULT_WORKERS)


def workers(count: int | None, *, user_code: bool, processes: bool = False) -> Workers:
    """A user's code may keep state, so it runs on several workers only when they ask for that."""
    if count is None:
        count = (settings.workers or 1) if user_code else get_num_parallel_workers()
    count = arguments.integer("num_parallel_workers", count)
    return Workers(count, settings.prefetch, processes and user_code)


def __getattr__(name: str) -> Any:
    verb, _, setting = name.partition("_")
    if verb not in ("get", "set") or setting not in _TUNING:
        return original_name("dataset.core.config", name)

    def remember(*values: Any, **named: Any) -> None:
        settings.tuning[setting] = [*values, *named.values()][0]

    return remember if verb == "set" else lambda: settings.tuning[setting]
