"""Keeps a function of float16 tensors from overflowing or losing digits on the way."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from gradloom.compiler.ir import DType
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.tensors import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])


def widened(x: Tensor) -> Tensor:
    return Tensor(x, mstype.float32) if x._type.dtype is DType.F16 else x


def _rounded(x: Tensor) -> Tensor:
    return Tensor(x, mstype.float16) if x._type.dtype is DType.F32 else x


def in_float32(function: _Function) -> _Function:
    """As `numeric.in_float32`, for a function of tensors, which may be in tuples or lists."""

    @functools.wraps(function)
    def apply(*args: Any, **kwargs: Any) -> Any:
        types = {x._type.dtype for x in trees.flatten((args, kwargs), is_tensor)[0]}
        if DType.F16 not in types:
            return function(*args, **kwargs)
        args, kwargs = trees.map_leaves(widened, (args, kwargs), is_tensor)
        results = function(*args, **kwargs)
        return results if DType.F32 in types else trees.map_leaves(_rounded, results, is_tensor)

    return cast(_Function, apply)
