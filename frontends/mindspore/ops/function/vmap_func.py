"""Mapping a function over an axis of its arguments."""

from collections.abc import Callable, Sequence
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.compiled.ast_transform import traceable
from gradloom.frontends.common.script.location import bad_usage
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.common.tracing.gradients import tracing_frame
from gradloom.frontends.common.tracing.trace import Restart, Strategy
from gradloom.frontends.common.tracing.transforms import mapped
from gradloom.frontends.common.tracing.varying import Pinned
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, wrap
from gradloom.frontends.mindspore.common.api import _compiled_call
from gradloom.frontends.mindspore.ops.function.grad_func import _require_callable


def _frozen(name: str, axes: Any) -> Any:
    if isinstance(axes, tuple | list):
        return tuple(_frozen(name, x) for x in axes)
    if not (axes is None or type(axes) is int):
        raise bad_usage(f"'{name}' is made of integers and None, not of {axes!r}")
    return axes


def _axis_of_each(name: str, axes: Any, tree: Any) -> list[int | None]:
    """For the tensors of a tree. One entry serves all that lies under its place."""
    if not isinstance(axes, tuple):
        return [axes] * len(trees.flatten(tree, is_tensor)[0])
    parts = tree if isinstance(tree, tuple | list) else (tree,)
    if len(parts) != len(axes):
        raise bad_usage(f"'{name}' has {len(axes)} entries for {len(parts)} values")
    return [x for pair in zip(axes, parts, strict=True) for x in _axis_of_each(name, *pair)]


def _order(name: str, axis: int, rank: int) -> list[int]:
    """The axes, with that one first."""
    if not -rank <= axis < rank:
        raise bad_usage(f"'{name}' has the axis {axis} for a tensor of rank {rank}")
    return [axis % rank, *(n for n in range(rank) if n != axis % rank)]


def _from_front(stack: Value, axis: int) -> Value:
    order = _order("out_axes", axis, stack.rank)
    return ops.transpose(stack, [order.index(n) for n in range(stack.rank)])


class _Mapping:
    """One call. `on_slices` applies a function to one slice of each of the `batches`."""

    def __init__(self, args: Any, kwargs: Any, in_axes: Any, out_axes: Any) -> None:
        self._tensors, self._inputs = trees.flatten(args, is_tensor)
        self._kwargs, self._out_axes = kwargs, out_axes
        axes = enumerate(_axis_of_each("in_axes", in_axes, args))
        self._axes = {number: axis for number, axis in axes if axis is not None}
        self.batches = [
            ops.transpose(self._tensors[n]._read(), _order("in_axes", axis, self._tensors[n].ndim))
            for n, axis in self._axes.items()
        ]

    def on_slices(self, fn: Any, slices: list[Value]) -> tuple[list[Value], list[Value]]:
        """The values to stack, which end with the arguments that it changed, and the others."""
        given = dict(zip(self._axes, map(wrap, slices), strict=True))
        before = [x._read() for x in given.values()]
        leaves = [given.get(number, x) for number, x in enumerate(self._tensors)]
        output = traceable(fn)(*trees.unflatten(self._inputs, leaves), **self._kwargs)
        output = trees.map_leaves(Tensor, output, lambda x: isinstance(x, int | float))
        tensors, self._outputs = trees.flatten(output, is_tensor)
        self._places = _axis_of_each("out_axes", self._out_axes, output)
        self._changed = [n for n, x in zip(given, before, strict=True) if given[n]._read() is not x]
        pairs = list(zip(tensors, self._places, strict=True))
        stacked = [x for x, axis in pairs if axis is not None] + [given[n] for n in self._changed]
        return [x._read() for x in stacked], [x._read() for x, axis in pairs if axis is None]

    def finish(self, results: list[Value]) -> Any:
        count = len(self._places) - self._places.count(None)
        stacks, rest = iter(results[:count]), iter(results[count:])
        for number in self._changed:
            self._tensors[number]._write(_from_front(next(rest), self._axes[number]))
        values = [next(rest) if x is None else _from_front(next(stacks), x) for x in self._places]
        return trees.unflatten(self._outputs, list(map(wrap, values)))


def _vectorized(fn: Any, call: _Mapping) -> list[Value]:
    """A function that needs its arguments' values is called for each slice instead."""
    trace = tracing_frame().trace
    try:
        return mapped(lambda slices: call.on_slices(fn, slices), call.batches)
    except Restart as restart:
        if isinstance(restart, Pinned) or restart.strategy is Strategy.REGIONS:
            raise
        trace.restart = None
        trace.observer.resume()
    return _in_turn([fn] * int(call.batches[0].shape[0]), call)


def _in_turn(functions: Sequence[Any], call: _Mapping) -> list[Value]:
    if not functions:
        raise bad_usage("vmap must call this function for each slice, and there is none")
    rows = [
        call.on_slices(fn, [ops.Gather()(x, ops.constant(n, DType.I32)) for x in call.batches])
        for n, fn in enumerate(functions)
    ]
    if len({len(stacked) for stacked, _ in rows}) > 1:
        raise bad_usage("under vmap, every slice must give the same results")
    columns = zip(*(stacked for stacked, _ in rows), strict=True)
    stacks = [ops.Concat(0)(*(ops.reshape(x, (1, *x.shape)) for x in xs)) for xs in columns]
    return [*stacks, *rows[0][1]]


def vmap(fn: Any, in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that applies `fn` to each slice, and stacks the results.

    Each member of a CellList takes one slice.
    """
    axes = _frozen("in_axes", in_axes), _frozen("out_axes", out_axes)
    is_ensemble = getattr(type(_require_callable(fn)), "_is_ensemble", False)

    def body(*args: Any, **kwargs: Any) -> Any:
        call = _Mapping(args, kwargs, *axes)
        lengths = [x.shape[0] for x in call.batches] + ([len(fn)] if is_ensemble else [])
        if not lengths:
            raise bad_usage("'in_axes' must give an axis for at least one tensor")
        if any(length != lengths[0] for length in lengths):
            raise bad_usage(f"vmap maps over axes of one length, not of {lengths}")
        return call.finish(_in_turn(list(fn), call) if is_ensemble else _vectorized(fn, call))

    return lambda *args, **kwargs: _compiled_call(fn, (vmap, axes), body, args, kwargs)


publish(globals())
