"""Ops that have been applied and not yet run.

There is no lock, for a fork or a signal handler to find held. A graph only grows, and running it
again gives nothing but the values that are still missing. So any thread may read any value.
"""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Sequence

import numpy as np

from gradloom.compiler.ir import Array, TensorType
from gradloom.frontends.common.tracing.eager.applications import Application
from gradloom.frontends.common.tracing.eager.computations import Applied, Slots
from gradloom.frontends.common.tracing.eager.loans import Loan
from gradloom.frontends.common.tracing.eager.routines import routine_for
from gradloom.frontends.common.tracing.known import Known, SharedArray, nominal_layout
from gradloom.runtime.data import draws

_FULL_STEPS, _FULL_RESULT_BYTES, _FULL_INPUT_BYTES = 512, 256 << 20, 64 << 20
"""Any of these makes a graph's load 1. It keeps its inputs alive, but not its results."""
_LARGEST_COPIED_BYTES = 64 << 10


class Pending(Known):
    """A result of a pending graph. Asking for its array runs the graph."""

    __slots__ = ("__weakref__", "_array", "graph", "is_waiting", "slot")
    _array: Array

    def __init__(self, type: TensorType, graph: PendingGraph, slot: int) -> None:
        self.type, self.layout = type, nominal_layout(len(type.shape))
        self.name = self.node = None
        self.graph: PendingGraph | None = graph
        self.slot, self.is_waiting = slot, True

    @property
    def array(self) -> Array:  # type: ignore[override]
        if graph := self.graph:
            graph.run()
        return self._array

    def fill(self, array: Array) -> None:
        if self.graph:
            self._array, self.graph, self.is_waiting = array, None, False


class PendingGraph:
    """Only its results refer to it, so it goes, with its inputs, when none of them is left."""

    def __init__(self, first: Application) -> None:
        self.first = first
        self.load = 0.0
        self.is_open = True
        self.shares_arrays = False
        """Whether it reads arrays of the script's, and so must run before the script goes on."""
        self._may_compile = not draws.is_in_pipeline()
        self._slots = itertools.count()
        self._inputs: dict[Known, int] = {}
        self._steps: list[Applied] = []
        self._results: list[weakref.ref[Pending]] = []

    def add(self, application: Application, operands: Sequence[Known]) -> list[Pending]:
        step, results = Applied(application, tuple(map(self._slot_of, operands)), ()), []
        for type in application.results:
            step.results += (slot := next(self._slots),)
            results.append(Pending(type, self, slot))
        self._steps.append(step)
        self._results += map(weakref.ref, results)
        self.load += 1 / _FULL_STEPS + application.nbytes / _FULL_RESULT_BYTES
        return results

    def _slot_of(self, value: Known) -> int:
        if type(value) is Pending and value.graph is self:
            return value.slot
        if value in self._inputs:
            return self._inputs[value]
        if type(value) is not Loan:
            nbytes = value.array.nbytes
            self.load += nbytes / _FULL_INPUT_BYTES
            if type(value) is SharedArray and nbytes <= _LARGEST_COPIED_BYTES:
                value = Known(value.array.copy())
            self.shares_arrays |= type(value) is SharedArray
        slot = self._inputs[value] = next(self._slots)
        return slot

    def run(self) -> None:
        """Give an array to each result that is still in use."""
        self.is_open = False
        # In this order, since another thread may be adding a step.
        alive = [x for x in map(operator.call, self._results.copy()) if x and x.graph]
        steps, inputs = self._steps.copy(), self._inputs.copy()
        if alive:
            arrays = self._evaluate(steps, inputs, tuple([value.slot for value in alive]))
            for value in alive:
                value.fill(arrays[value.slot])

    def _evaluate(
        self, steps: list[Applied], inputs: dict[Known, int], wanted: Slots
    ) -> dict[int, Array]:
        while True:
            arrays = {slot: x.lent if type(x) is Loan else x.array for x, slot in inputs.items()}
            lent = {x: arrays[slot] for x, slot in inputs.items() if type(x) in (Loan, SharedArray)}
            routine_for(steps, arrays, wanted).run(arrays, may_compile=self._may_compile)
            if lent:
                _stop_sharing(arrays, wanted, list(lent.values()))
            # Another thread recalls a loan just before it writes to the buffer that was read here.
            if all(type(x) is not Loan or x.lent is array for x, array in lent.items()):
                return arrays


def _stop_sharing(arrays: dict[int, Array], wanted: Slots, changing: Sequence[Array]) -> None:
    owners = set(map(_owner, changing))
    for slot in wanted:
        if _owner(arrays[slot]) in owners:
            arrays[slot] = arrays[slot].copy("K")


def _owner(array: Array) -> int:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return id(array)
