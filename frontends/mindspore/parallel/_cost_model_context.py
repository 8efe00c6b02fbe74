"""The costs in the search for sharding strategies. None is made here, so they are only kept."""

from typing import Any

from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.parallel._advice import Advice

_FUSION_COSTS = """tail_percent tail_time allreduce_inherent_time allreduce_bandwidth
    computation_time_parameter"""
_ADVICE = Advice(
    "the cost model",
    device_memory_capacity=16.0 * 2**30,
    costmodel_alpha=1.0,
    costmodel_beta=400.0,
    costmodel_gamma=0.001,
    costmodel_communi_threshold=2048.0,
    costmodel_communi_const=3072.0,
    costmodel_communi_bias=1024.0,
    run_phase=0,
    multi_subgraphs=False,
    costmodel_allreduce_fusion_algorithm=0,
    costmodel_allreduce_fusion_times=0,
    **{f"costmodel_allreduce_fusion_{name}": 0.1 for name in _FUSION_COSTS.split()},
)


def set_cost_model_context(**kwargs: Any) -> None:
    _ADVICE.update(kwargs)


def get_cost_model_context(attr_key: str) -> Any:
    return _ADVICE.get(attr_key)


def reset_cost_model_context() -> None:
    _ADVICE.reset()


def _set_multi_subgraphs(multi_subgraph: bool = True) -> None:
    set_cost_model_context(multi_subgraphs=multi_subgraph)


publish(globals())
