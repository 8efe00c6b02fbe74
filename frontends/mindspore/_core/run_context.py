"""Settings for a whole run."""

import os
from contextvars import ContextVar
from typing import Any

from gradloom.frontends.common.script.location import bad_value, unsupported
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.mindspore._core import checks, release
from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore._core.parallel_context import ParallelMode, auto_parallel_context
from gradloom.frontends.mindspore._core.server_context import (
    get_ps_context,
    reset_ps_context,
    set_ps_context,
)
from gradloom.runtime.devices import ask_for_gpu, prefer_gpu
from gradloom.runtime.system import settings

__all__ = [
    "COMPATIBLE",
    "GRAPH_MODE",
    "LAX",
    "PYNATIVE_MODE",
    "STRICT",
    "ParallelMode",
    "get_auto_parallel_context",
    "get_context",
    "get_ps_context",
    "reset_auto_parallel_context",
    "reset_ps_context",
    "set_auto_parallel_context",
    "set_context",
    "set_device",
    "set_ps_context",
]

GRAPH_MODE, PYNATIVE_MODE = 0, 1
STRICT, COMPATIBLE, LAX = 0, 1, 2

_SWITCHES = """check_bprop enable_auto_mixed_precision enable_compile_cache enable_dump
    enable_graph_kernel enable_hccl enable_loop_sink enable_mem_reuse enable_profiling
    enable_reduce_precision enable_sparse enable_task_sink grad_for_scalar precompile_only
    pynative_synchronize reserve_class_name_in_scope save_ms_model support_binary"""
_HINTS = """aoe_config aoe_tune_mode ascend_config auto_tune_mode compile_cache_path debug_level
    deterministic disable_format_transform env_config_path exec_order gpu_config graph_kernel_flags
    inter_op_parallel_num jit_config jit_syntax_level max_call_depth max_device_memory
    memory_offload memory_optimize_level mempool_block_size op_timeout print_file_path
    profiling_options runtime_num_threads save_dump_path save_ms_model_path
    variable_memory_max_size"""
_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(_SWITCHES.split(), False),
    **dict.fromkeys(_HINTS.split()),
    "device_id": 0,
    "device_target": "GPU",
    "mode": GRAPH_MODE,
    "save_graphs": False,
    "save_graphs_path": ".",
}
_given: dict[str, Any] = {}
_in_jit = ContextVar("in_jit", default=False)


def _checked(name: str, value: Any) -> Any:
    if name not in _DEFAULTS:
        raise bad_value(f"set_context has no setting '{name}'")
    if name == "mode" and value not in (GRAPH_MODE, PYNATIVE_MODE):
        raise bad_value(f"'mode' must be GRAPH_MODE or PYNATIVE_MODE, not {value!r}")
    if name == "precompile_only" and value:
        raise unsupported("set_context(precompile_only=True)")
    if name == "device_target":
        target = checks.choice(name, value, ("CPU", "GPU", "Ascend", "Davinci"))
        return "Ascend" if target == "Davinci" else target
    if name == "device_id":
        return checks.whole(name, value, 0)
    return checks.flag(name, value) if name in _SWITCHES.split() else value


def set_context(**kwargs: Any) -> None:
    """Only the mode, the device and `save_graphs` matter; the rest tune other systems."""
    _watch()
    _given.update({name: _checked(name, value) for name, value in kwargs.items()})
    if _given.get("device_target", "CPU") != "CPU":
        ask_for_gpu(_given["device_target"], get_context("device_id"))
    elif "device_target" in kwargs:
        prefer_gpu(None)
    if _given.get("save_graphs"):
        os.environ.setdefault(settings.DUMP_IR, os.path.abspath(get_context("save_graphs_path")))


def get_context(attr_key: str) -> Any:
    if attr_key not in _DEFAULTS:
        raise bad_value(f"get_context has no setting '{attr_key}'")
    _watch()
    if attr_key == "mode" and "mode" not in _given and release.is_2("the execution mode"):
        return PYNATIVE_MODE
    # Libraries pack weights for the target that they are told of.
    if attr_key == "device_target" and attr_key not in _given and release.is_2("device_target"):
        return "CPU"
    return _given.get(attr_key, _DEFAULTS[attr_key])


def set_device(device_target: str, device_id: int | None = None) -> None:
    set_context(device_target=device_target, device_id=device_id or 0)


def set_auto_parallel_context(**kwargs: Any) -> None:
    auto_parallel_context().update(kwargs)


def get_auto_parallel_context(attr_key: str) -> Any:
    return auto_parallel_context().get(attr_key)


def reset_auto_parallel_context() -> None:
    auto_parallel_context().reset()


def _repeats_side_effects() -> bool:
    """Only a script that asks for graph mode expects its Python code to run just once."""
    return _given.get("mode") != GRAPH_MODE


def _is_graph_mode() -> bool:
    return bool(get_context("mode") == GRAPH_MODE)


def _original_would_compile() -> bool:
    """Whether MindSpore's own compiler would read the running line, and not Python."""
    return _in_jit.get() or (current_frame() is not None and _is_graph_mode())


def _asks_for_accelerator() -> bool:
    _watch()
    return bool(_given.get("device_target", "CPU") != "CPU")


def _watch() -> None:
    if frame := current_frame():
        frame.trace.observer.reach(_given)


def _assumed_target() -> str:
    """A script that names none may have been written for an accelerator."""
    _watch()
    return str(_given.get("device_target", "GPU"))


def _can_sink() -> bool:
    return _assumed_target() != "CPU" and _is_graph_mode()


__getattr__ = refuse_others(__name__)
