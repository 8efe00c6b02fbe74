"""Metrics."""

from typing import Any

from gradloom.frontends.cntk.ops._criteria import classification_error
from gradloom.frontends.cntk.ops.functions import Function, apply
from gradloom.frontends.cntk.ops.speech import edit_distance_error

__all__ = ["classification_error", "edit_distance_error", "ndcg_at_1"]


def ndcg_at_1(output: Any, gain: Any, group: Any, name: str = "") -> Function:
    return apply("NDCG", output, gain, group, name=name)
