"""The gradients of a function's outputs, which MindSpore calls sensitivities."""

from collections.abc import Sequence
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.mindspore._core.tensors import Tensor


def _seed(given: Any, output: Value) -> Value:
    value = Tensor(given, output.dtype)._value
    if value.type.size == 1:
        return ops.broadcast(ops.reshape(value, ()), output.shape)
    if value.shape != output.shape:
        raise bad_value(f"the sensitivity is {value.type}, but the output is {output.type}")
    return value


def _seeds(sens: Any, outputs: Sequence[Value]) -> list[Value]:
    """One number or tensor serves every output."""
    given = trees.flatten(sens, lambda x: not isinstance(x, tuple | list))[0]
    given = given if isinstance(sens, tuple | list) else given * len(outputs)
    if len(given) != len(outputs):
        raise bad_value(f"{len(given)} sensitivities are given for {len(outputs)} outputs")
    return list(map(_seed, given, outputs))


def _take_sens(args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The other positional arguments, and the sensitivity."""
    if "sens" in kwargs:
        return args, kwargs.pop("sens")
    if not args:
        raise bad_type("with sens_param=True the last argument must be the sensitivity")
    return args[:-1], args[-1]
