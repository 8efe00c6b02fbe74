"""Inputs that a script describes in advance, as with `Tensor(shape=[None, 3], dtype=...)`."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler.ir import Shape
from gradloom.frontends.common.compiled.variant import Arguments
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_plain_tensor
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.symbols import FreeAxes
from gradloom.frontends.common.tracing.unfilled import ANY_RANK, FREE, Unfilled
from gradloom.frontends.mindspore._core.extent_limits import USUAL_EXAMPLE
from gradloom.frontends.mindspore._core.tensors import wrap


def is_placeholder(item: Any) -> bool:
    return is_plain_tensor(item) and type(item._value) is Unfilled


def _is_input(item: Any) -> bool:
    return is_plain_tensor(item) or isinstance(item, np.ndarray)


def _inputs_in(tree: Any) -> list[Any]:
    return trees.flatten(tree, _is_input)[0]


def _free_axes(declared: Any, shape: Shape) -> Sequence[int]:
    """A tensor of another rank is not the one that was described."""
    if declared.shape == ANY_RANK:
        return range(len(shape))
    return [n for n, x in enumerate(declared.shape) if x == FREE and declared.ndim == len(shape)]


def examples_for(tree: Any, extent: int = USUAL_EXAMPLE) -> tuple[Any, FreeAxes]:
    """The tree with zeros in place of each placeholder, and which of its axes are free."""

    def example(tensor: Any) -> Any:
        value: Unfilled = tensor._value
        if value.shape == ANY_RANK:
            raise bad_value("a graph needs the rank of each input, so give its shape")
        shape = [
            value.examples.get(n, extent) if x == FREE else x for n, x in enumerate(value.shape)
        ]
        return wrap(Known(np.zeros(shape, value.dtype.numpy)))

    filled = trees.map_leaves(example, tree, is_placeholder)
    inputs = enumerate(_inputs_in(tree))
    return filled, {(n, axis): None for n, x in inputs for axis in _free_axes(x, x.shape)}


class DeclaredInputs(NamedTuple):
    """A call that does not fit them is traced like any other."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def free_axes(self, function: Callable[..., Any], arguments: Arguments) -> FreeAxes:
        numbers = {id(x): n for n, x in reversed(list(enumerate(_inputs_in(arguments.tree))))}
        # Tensors inside a dataclass count for a call and not here, so the numbers would differ.
        if len(_inputs_in(arguments.tree)) != len(arguments.tensors):
            return {}
        return {
            (numbers[id(given)], axis): None
            for declared, given in self._pairs(function, *arguments.tree)
            for axis in _free_axes(declared, given.shape)
        }

    def _pairs(
        self, function: Callable[..., Any], args: Any, kwargs: Any
    ) -> Iterator[tuple[Any, Any]]:
        yield from zip(_inputs_in(self.args), _inputs_in((args, kwargs)), strict=False)
        names = inspect.signature(function).parameters if self.kwargs else ()
        named = dict(zip(names, args, strict=False)) | kwargs
        for name, declared in self.kwargs.items():
            yield from zip(_inputs_in(declared), _inputs_in(named.get(name)), strict=False)


def declared_axes(target: Any, arguments: Arguments) -> FreeAxes:
    """Those that were declared free for a cell, or for a function or what it wraps."""
    function = getattr(type(target), "construct", None) and target.construct
    owner = target if function else inspect.unwrap(target)
    declared: DeclaredInputs | None = getattr(owner, "_declared_inputs", None)
    return declared.free_axes(function or target, arguments) if declared else {}
