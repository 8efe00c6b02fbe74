"""The base of metrics, which scripts subclass, and the ways in which they gather batches."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_usage, bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish


def rearrange_inputs(func: Callable[..., Any]) -> Callable[..., Any]:
    """Make an `update` take the inputs that `set_indexes` chose."""

    @functools.wraps(func)
    def update(self: "Metric", *inputs: Any) -> Any:
        return func(self, *([inputs[n] for n in self.indexes] if self.indexes else inputs))

    return update


class Metric:
    indexes: list[int] | None = None

    def set_indexes(self, indexes: Sequence[int]) -> Self:
        self.indexes = [checks.whole("indexes", index, 0) for index in indexes]
        return self

    def _convert_data(self, data: Any) -> Array:
        return np.asarray(data)

    def _undefined(self, *inputs: Any) -> Any:
        raise bad_usage(f"{type(self).__name__} must define clear, update and eval")

    clear: Callable[..., Any] = _undefined
    update: Callable[..., Any] = _undefined
    eval: Callable[..., Any] = _undefined

    def __call__(self, *inputs: Any) -> Any:
        self.clear()
        self.update(*inputs)
        return self.eval()


class _Gathering(Metric):
    """Keeps what `_measure` finds in each batch."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._updated = False

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        if len(inputs) != (wanted := len(inspect.signature(self._measure).parameters)):
            raise bad_value(f"{type(self).__name__} needs {wanted} inputs, not {len(inputs)}")
        self._keep(self._measure(*map(self._prepared, inputs)))
        self._updated = True

    def _prepared(self, given: Any) -> Any:
        return self._convert_data(given)

    def _measure(self, *inputs: Any, **_: Any) -> Any:
        raise NotImplementedError

    def _keep(self, measured: Any) -> None:
        raise NotImplementedError

    def _require_samples(self) -> None:
        if not self._updated:
            raise bad_usage(f"{type(self).__name__} has seen no samples")


class _Ratio(_Gathering):
    """A metric computed from two running sums."""

    def clear(self) -> None:
        super().clear()
        self._total: Any = 0
        self._count: Any = 0

    def _keep(self, measured: Any) -> None:
        self._total, self._count = self._total + measured[0], self._count + measured[1]

    def eval(self) -> Any:
        self._require_samples()
        return (self._total / np.maximum(self._count, 1)).tolist()


class _LastBatch(_Gathering):
    """As in the original, each update replaces the one before."""

    def _keep(self, measured: Any) -> None:
        self._result = measured

    def eval(self) -> Any:
        self._require_samples()
        return self._result


publish(globals())
