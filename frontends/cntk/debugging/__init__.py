"""cntk.debugging. The profiler's switches do nothing: `gradloom run --profile` does their work."""

from typing import Any

from gradloom.compiler.errors import notice
from gradloom.frontends.cntk._modelfile.brainscript.downgrading import save_legacy
from gradloom.frontends.cntk._switches import (
    force_deterministic_algorithms,
    set_checked_mode,
    set_computation_network_trace_level,
    set_fixed_random_seed,
    set_node_timing,
)
from gradloom.frontends.cntk.debugging.graph_listing import dump_function, dump_signature
from gradloom.frontends.cntk.debugging.stepping import _DebugNode as _DebugNode
from gradloom.frontends.cntk.debugging.stepping import debug_model
from gradloom.frontends.cntk.ops.functions import as_function

__all__ = [
    "debug_model",
    "disable_profiler",
    "dump_function",
    "dump_signature",
    "enable_profiler",
    "force_deterministic",
    "save_as_legacy_model",
    "set_checked_mode",
    "set_computation_network_trace_level",
    "set_node_timing",
    "start_profiler",
    "stop_profiler",
]


def force_deterministic(seed: int = 1) -> None:
    set_fixed_random_seed(seed)
    force_deterministic_algorithms()


def save_as_legacy_model(root_op: Any, filename: Any) -> None:
    save_legacy(as_function(root_op)._node, filename)


def start_profiler(dir: Any = "profiler", sync_gpu: bool = True, reserve_mem: int = 0) -> None:
    notice("CNTK's profiler writes nothing here; use `gradloom run --profile`")


def enable_profiler() -> None:
    """Scripts call it every epoch, whether or not they started one."""


disable_profiler = stop_profiler = enable_profiler
