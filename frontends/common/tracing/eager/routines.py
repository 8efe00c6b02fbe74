"""Runs the part of a pending graph that is needed, with NumPy or as kernels."""

import threading
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache
from cachetools.keys import hashkey

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Builder, Graph, Kind, TensorType
from gradloom.frontends.common.tracing.eager import payoff
from gradloom.frontends.common.tracing.eager.applications import Application
from gradloom.frontends.common.tracing.input_layouts import laid_out, layouts_of
from gradloom.runtime import Executable, compile_graph
from gradloom.runtime.data import draws
from gradloom.runtime.devices import selected_device
from gradloom.runtime.system import memory, settings
from gradloom.runtime.system.job import current_job

_MOST_STEPS_KEPT, _STEPS_PER_ROUTINE = 32_000, 30
"""A compiled step takes about a kilobyte."""

Slots = tuple[int, ...]
"""A pending graph numbers its values."""


@dataclass(slots=True)
class Applied:
    application: Application
    operands: Slots
    results: Slots


def _needed(steps: Sequence[Applied], wanted: Iterable[int]) -> list[Applied]:
    slots, needed = set(wanted), []
    for step in reversed(steps):
        if not slots.isdisjoint(step.results):
            slots.update(step.operands)
            needed.append(step)
    return needed[::-1]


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


def _unrepeated(array: Array) -> Array:
    """What a broadcast array repeats."""
    if 0 not in array.strides:
        return array
    return array[tuple([slice(None if stride else 1) for stride in array.strides])]


class _Kernels:
    """Views that end the graph are left to NumPy, which makes them without a copy."""

    def __init__(
        self, steps: Sequence[Applied], arrays: Mapping[int, Array], wanted: Slots
    ) -> None:
        stored, self._views = set(wanted), list[Applied]()
        for step in reversed(steps):
            if step.application.op.op_kind is Kind.VIEW and step.results[0] in stored:
                stored.remove(step.results[0])
                stored.update(step.operands)
                self._views.insert(0, step)
        self._results = sorted(stored - arrays.keys())
        steps = _needed(steps, self._results)
        self._inputs = sorted(arrays.keys() & {slot for step in steps for slot in step.operands})
        self._executable = self._compile(steps, arrays)

    def _given(self, arrays: Mapping[int, Array]) -> list[Array]:
        return [_unrepeated(arrays[slot]) for slot in self._inputs]

    def _compile(self, steps: Sequence[Applied], arrays: Mapping[int, Array]) -> Executable:
        graph, inputs = Graph("eager"), self._given(arrays)
        with Builder(graph):
            values = {
                slot: ops.broadcast(graph.add_param(TensorType.of(array)), arrays[slot].shape)
                for slot, array in zip(self._inputs, inputs, strict=True)
            }
            for step in steps:
                made = step.application.emit([values[slot] for slot in step.operands])
                values.update(zip(step.results, made, strict=True))
        graph.results = [values[slot] for slot in self._results]
        # Tensors lie in the host's memory, whichever device runs the networks.
        return compile_graph(laid_out(graph, layouts_of(inputs)), device="cpu")

    def run(self, arrays: dict[int, Array], wanted: Slots) -> None:
        results = self._executable.run_as_stored(self._given(arrays))
        arrays.update(zip(self._results, results, strict=True))
        if self._views:
            interpret(self._views, arrays, wanted)


class Routine:
    """What pending graphs with the same steps and the same live values have in common."""

    def __init__(
        self, steps: Sequence[Applied], arrays: Mapping[int, Array], wanted: Slots
    ) -> None:
        self.size = _STEPS_PER_ROUTINE + len(steps)
        self._steps, self._wanted = _needed(steps, wanted), wanted
        work = [x.application for x in self._steps if x.application.op.op_kind is not Kind.VIEW]
        copied = sum([x.size for x in map(_unrepeated, arrays.values()) if not memory.is_dense(x)])
        self._account = payoff.Account(
            payoff.saving_ns(sum([x.saving_ns for x in work]), len(arrays) + len(wanted), copied),
            payoff.compile_ns([x.op for x in work]),
        )
        self._compiled: _Kernels | None = None

    def run(self, arrays: dict[int, Array], *, may_compile: bool) -> None:
        """Add the wanted arrays to the inputs."""
        account, budget = self._account, _own.budget
        uses_kernels = may_compile and account.saving > 0 and _kernels_are_allowed()
        if uses_kernels and not self._compiled and budget.grants(account) and _is_alone():
            self._compiled = _Kernels(self._steps, arrays, self._wanted)
        if uses_kernels and self._compiled:
            self._compiled.run(arrays, self._wanted)
            budget.earn(account)
        else:
            interpret(self._steps, arrays, self._wanted)


def _kernels_are_allowed() -> bool:
    """Under `--check` a NaN in a kernel is an error, though here the script may expect one."""
    is_oracle = selected_device() == "reference" or settings.current_value("check")
    return not (is_oracle or draws.is_in_pipeline())


def _is_alone() -> bool:
    """Ranks that print different things would compile at different times, and round apart."""
    return current_job().size == 1


class _OfThread(threading.local):
    """Counts that threads shared would depend on the order in which the threads ran."""

    def __init__(self) -> None:
        self.routines = LRUCache[Hashable, Routine](
            _MOST_STEPS_KEPT, lambda routine: min(routine.size, _MOST_STEPS_KEPT)
        )
        self.budget = payoff.Budget()


_own = _OfThread()


def routine_for(steps: Sequence[Applied], arrays: Mapping[int, Array], wanted: Slots) -> Routine:
    names = tuple([step.application.name for step in steps])
    operands = tuple([step.operands for step in steps])
    key = hashkey(names, operands, wanted, *arrays, *[x.strides for x in arrays.values()])
    try:
        return _own.routines[key]
    except KeyError:
        routine = _own.routines[key] = Routine(steps, arrays, wanted)
        return routine
