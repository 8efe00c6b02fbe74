"""The steps of a pending graph, and the two ways to run them."""

import dataclasses
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Builder, DType, Graph, Kind, Op, TensorType
from gradloom.compiler.ir.dims import Dim
from gradloom.frontends.common.tracing.eager.applications import Application
from gradloom.frontends.common.tracing.input_layouts import laid_out, layouts_of
from gradloom.runtime import Executable, compile_graph
from gradloom.runtime.state.device_array import on_host

Slots = tuple[int, ...]
"""A pending graph numbers its values."""
_EXTENT_FIELDS = ("start", "shape")


@dataclass(slots=True)
class Applied:
    application: Application
    operands: Slots
    results: Slots


def needed(steps: Sequence[Applied], wanted: Iterable[int]) -> list[Applied]:
    slots, found = set(wanted), []
    for step in reversed(steps):
        if not slots.isdisjoint(step.results):
            slots.update(step.operands)
            found.append(step)
    return found[::-1]


def interpret(steps: Sequence[Applied], arrays: dict[int, Array], wanted: Slots) -> None:
    """Add the wanted arrays. Others go as soon as they have been read for the last time."""
    last_reader = {slot: step for step in steps for slot in step.operands}
    with np.errstate(all="ignore"):
        for step in steps:
            made = step.application.evaluate([arrays[slot] for slot in step.operands])
            arrays.update(zip(step.results, made, strict=True))
            for slot in step.operands:
                if last_reader[slot] is step and slot not in wanted:
                    arrays.pop(slot, None)


def unrepeated(array: Array) -> Array:
    """What a broadcast array repeats."""
    if 0 not in array.strides:
        return array
    return array[tuple([slice(None if stride else 1) for stride in array.strides])]


def compile_for_host(graph: Graph) -> Executable:
    """Tensors lie in the host's memory, whichever device runs the networks."""
    return compile_graph(graph, device="cpu")


class Computation:
    """The steps as kernels run them. Views at the end are left to NumPy, which copies nothing."""

    def __init__(
        self, steps: Sequence[Applied], arrays: Mapping[int, Array], wanted: Slots
    ) -> None:
        stored, self._views, self._wanted = set(wanted), list[Applied](), wanted
        for step in reversed(steps):
            if step.application.op.op_kind is Kind.VIEW and step.results[0] in stored:
                stored.remove(step.results[0])
                stored.update(step.operands)
                self._views.insert(0, step)
        self._results = tuple(sorted(stored - arrays.keys()))
        self._steps = needed(steps, self._results)
        self._inputs = sorted(arrays.keys() & {x for step in self._steps for x in step.operands})
        given = self._given(arrays)
        self._forms, self._layouts = tuple([(x.dtype, x.ndim) for x in given]), layouts_of(given)
        shapes = [
            x for n, a in zip(self._inputs, given, strict=True) for x in (a.shape, arrays[n].shape)
        ]
        shapes += [x for step in self._steps for x in _extent_fields(step.application.op).values()]
        self.extents = tuple([extent for shape in shapes for extent in shape])
        """Those of the inputs, as stored and as broadcast, and then those that the ops hold."""

    def outline(self) -> Hashable:
        """Equal for computations that differ in nothing but extents of 2 or more."""
        steps = [(_without_extents(x.application), x.operands, x.results) for x in self._steps]
        least = tuple([min(extent, 2) for extent in self.extents])
        return tuple(steps), tuple(self._inputs), self._results, self._forms, self._layouts, least

    def graph(self, extents: Iterable[Dim]) -> Graph:
        """With these in place of its own."""
        graph, rest, values = Graph("eager"), iter(extents), {}
        with Builder(graph):
            for slot, (dtype, rank) in zip(self._inputs, self._forms, strict=True):
                param = graph.add_param(TensorType(DType.of(dtype), tuple(islice(rest, rank))))
                values[slot] = ops.broadcast(param, tuple(islice(rest, rank)))
            for step in self._steps:
                op = _with_extents(step.application.op, rest)
                operands = step.application.for_passes([values[slot] for slot in step.operands])
                values.update(zip(step.results, op.emit(*operands), strict=True))
        graph.results = [values[slot] for slot in self._results]
        return laid_out(graph, self._layouts)

    def run(self, executable: Executable, arrays: dict[int, Array], more: Sequence[Array]) -> None:
        """Add the wanted arrays. The executable takes `more` inputs after the steps' own."""
        results = on_host(executable.run_as_stored([*self._given(arrays), *more]))
        arrays.update(zip(self._results, results, strict=True))
        if self._views:
            interpret(self._views, arrays, self._wanted)

    def _given(self, arrays: Mapping[int, Array]) -> list[Array]:
        return [unrepeated(arrays[slot]) for slot in self._inputs]


def _extent_fields(op: Op) -> dict[str, tuple[int, ...]]:
    return {name: getattr(op, name) for name in _EXTENT_FIELDS if hasattr(op, name)}


def _with_extents(op: Op, extents: Iterator[Dim]) -> Op:
    new: dict[str, Any] = {
        x: tuple(islice(extents, len(old))) for x, old in _extent_fields(op).items()
    }
    return dataclasses.replace(op, **new) if new else op


def _without_extents(application: Application) -> Hashable:
    return _with_extents(application.op, repeat(0)), application.power
