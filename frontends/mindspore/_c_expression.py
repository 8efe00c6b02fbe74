"""What libraries take from MindSpore's compiled extension, in any of its releases."""

import copy
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NoReturn, Self

import numpy as np

from gradloom.frontends.common.script.location import missing_name, unsupported
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import refuse_others
from gradloom.frontends.mindspore._core.tensors import Tensor

TensorPy = Tensor


class StubTensor:
    """Until 2.6, the result of an op that may still be running. No tensor here is one."""

    def __init__(self, *args: Any) -> None:
        raise unsupported("making a StubTensor")


class MSContext:
    @classmethod
    def get_instance(cls) -> Self:
        return cls()

    def get_ascend_soc_version(self) -> str:
        """Empty, as on any machine without an Ascend."""
        return ""

    def __getattr__(self, name: str) -> NoReturn:
        raise missing_name("MSContext", name)


class ParamInfo(SimpleNamespace):
    """Labels that a library's own parameter class gives to a tensor."""

    name, requires_grad = "Parameter", True
    parameter_shape: Sequence[int] = ()

    def clone(self) -> Self:
        return copy.copy(self)


def pyboost_empty(arguments: Sequence[Any]) -> Tensor:
    shape, dtype = arguments[:2]
    return Tensor(np.zeros(shape, mstype.dtype_to_nptype(dtype or mstype.float32)))


def _framework_profiler_step_start() -> None:
    """No profile is recorded, so there is no step to mark."""


_framework_profiler_step_end = _framework_profiler_step_start

__getattr__ = refuse_others(__name__)
