"""What all built-in transforms share, and how a list of transforms is applied."""

import random
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_type
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.runtime.data import draws

Operation = Callable[..., Any]

_RANDOM_NAMES = re.compile("^Rand|Augment|Cut[Oo]ut|Mix")
"""A fixed transform may be a random one with its range closed, so only the name tells."""


class Transform(ABC):
    """Works in `map`, or when called. Given several columns, it does the same to each."""

    needs_python = False
    """Whether MindSpore has it only in its Python flavour, which changes what `Compose` returns."""
    takes_frames = False
    """Whether axes before an image's three count frames, which are all treated alike."""

    def __call__(self, *values: Any) -> Any:
        if len(values) == 1:
            value = _plain(values[0])
            if self.takes_frames and isinstance(value, np.ndarray) and value.ndim > 3:
                return np.array(self._on_each(value))
            return _tidy(self.apply(value))
        return self._on_each(values)

    def _on_each(self, values: Iterable[Any]) -> tuple[Any, ...]:
        start, results = self.random.getstate(), []
        for value in values:
            self.random.setstate(start)
            results.append(self(value))
        return tuple(results)

    @abstractmethod
    def apply(self, value: Any) -> Any:
        """Transform an array or a Pillow image, without writing to it."""

    @property
    def random(self) -> random.Random:
        return draws.generator(type(self).__name__)


class StackTransform(Transform):
    """One that draws nothing and can do a stack of rows at once, on a leading axis."""

    def apply(self, value: Any) -> Any:
        return self.on_stack(np.asarray(value)[np.newaxis])[0, ...]

    @abstractmethod
    def on_stack(self, stack: Array) -> Array: ...


class Sometimes(Transform):
    """Makes the transform that follows it among a class's bases happen with probability `prob`."""

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = arguments.probability(prob)

    def apply(self, value: Any) -> Any:
        following: Any = super()
        return following.apply(value) if self.random.random() < self.prob else value


class Container(Transform):
    """One that applies some of a list of others, which may be the user's own."""

    def __init__(self, transforms: Sequence[Operation]) -> None:
        if not isinstance(transforms, list | tuple):
            raise bad_type(f"transforms must be a list, not {transforms!r}")
        self.transforms = arguments.callables("transforms", transforms)

    def __call__(self, *values: Any) -> Any:
        results = apply_all(self.choose(), values)
        return results[0] if len(results) == 1 else tuple(results)

    def apply(self, value: Any) -> Any:
        return self(value)

    @abstractmethod
    def choose(self) -> Sequence[Operation]: ...


class Chain(Container):
    def choose(self) -> Sequence[Operation]:
        return self.transforms


def apply_all(operations: Sequence[Operation], values: Sequence[Any]) -> Sequence[Any]:
    for operation in operations:
        result = operation(*values)
        values = result if isinstance(result, tuple) else (result,)
    return values


def flatten(operations: Sequence[Operation]) -> list[Any]:
    """Open each chain, so that `map` can see what is in it."""
    flat: list[Any] = []
    for operation in operations:
        flat += (
            flatten(operation.transforms)
            if isinstance(operation, Chain) and _is_ours(operation)
            else [operation]
        )
    return flat


def is_built_in(operation: Operation) -> bool:
    inner = operation.transforms if isinstance(operation, Container) else ()
    return isinstance(operation, Transform) and _is_ours(operation) and all(map(is_built_in, inner))


def may_draw(operation: Operation) -> bool:
    """A user's function may, unless it says that it does not."""
    if not (isinstance(operation, Transform) and _is_ours(operation)):
        return getattr(operation, "random", True) is not False
    if isinstance(operation, Chain):
        return any(map(may_draw, operation.transforms))
    return _RANDOM_NAMES.search(type(operation).__name__) is not None


def _is_ours(operation: Operation) -> bool:
    """A user's subclass may do anything."""
    return type(operation).__module__.startswith("gradloom.")


def name_of(code: Any) -> str:
    return str(getattr(code, "__qualname__", type(code).__name__))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | Image.Image):
        return value
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    return value.asnumpy() if hasattr(value, "asnumpy") else np.asarray(value)


def _tidy(result: Any) -> Any:
    """A user's next step may write to an array, or hand it to a library that needs it dense."""
    if isinstance(result, np.ndarray) and not result.flags.carray:
        return result.copy()
    return result
