"""Private names that hand-written step cells import."""

from gradloom.frontends.mindspore._core.parallel_context import auto_parallel_context

_get_device_num = auto_parallel_context().get_device_num
_get_global_rank = auto_parallel_context().get_global_rank
_get_parallel_mode = auto_parallel_context().get_parallel_mode
_get_gradients_mean = _get_mirror_mean = auto_parallel_context().get_gradients_mean
_get_parameter_broadcast = auto_parallel_context().get_parameter_broadcast
_get_full_batch = auto_parallel_context().get_full_batch
_get_enable_parallel_optimizer = auto_parallel_context().get_enable_parallel_optimizer
_get_pipeline_stages = auto_parallel_context().get_pipeline_stages


def _is_in_auto_parallel_mode() -> bool:
    return auto_parallel_context().partitions


def _is_sharding_propagation() -> bool:
    return bool(auto_parallel_context().get("search_mode") == "sharding_propagation")
