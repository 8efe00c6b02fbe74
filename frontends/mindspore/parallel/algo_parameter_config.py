"""Advice to the search for sharding strategies. None is made here, so it is only kept."""

from typing import Any

from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.parallel._advice import Advice

_ADVICE = Advice(
    "the search for strategies",
    fully_use_devices=False,
    elementwise_op_strategy_follow=False,
    enable_algo_approxi=False,
    algo_approxi_epsilon=0.1,
    tensor_slice_align_enable=False,
    tensor_slice_align_size=16,
)


def set_algo_parameters(**kwargs: Any) -> None:
    _ADVICE.update(kwargs)


def get_algo_parameters(attr_key: str) -> Any:
    return _ADVICE.get(attr_key)


def reset_algo_parameters() -> None:
    _ADVICE.reset()


publish(globals())
