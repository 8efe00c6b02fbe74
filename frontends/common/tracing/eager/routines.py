"""Chooses between NumPy and kernels for a pending graph, from what its thread has run before."""

import threading
from collections.abc import Hashable, Mapping, Sequence

from cachetools import LRUCache
from cachetools.keys import hashkey

from gradloom.compiler.ir import Array, Kind
from gradloom.frontends.common.tracing.eager import payoff
from gradloom.frontends.common.tracing.eager.computations import (
    Applied,
    Computation,
    Slots,
    compile_for_host,
    interpret,
    needed,
    unrepeated,
)
from gradloom.frontends.common.tracing.eager.families import Family, Service
from gradloom.runtime.data import draws
from gradloom.runtime.devices import selected_device
from gradloom.runtime.system import memory, settings
from gradloom.runtime.system.job import current_job

_MOST_STEPS_KEPT, _STEPS_PER_ROUTINE = 32_000, 30
"""A compiled step takes about a kilobyte."""
_MOST_FAMILIES = 64
_REPEATS_OF_A_SETTLED_SHAPE = 3


class Routine:
    """What pending graphs with the same steps and the same live values have in common."""

    def __init__(
        self, steps: Sequence[Applied], arrays: Mapping[int, Array], wanted: Slots
    ) -> None:
        self.size = _STEPS_PER_ROUTINE + len(steps)
        self._steps, self._wanted = needed(steps, wanted), wanted
        work = [x.application for x in self._steps if x.application.op.op_kind is not Kind.VIEW]
        copied = sum([x.size for x in map(unrepeated, arrays.values()) if not memory.is_dense(x)])
        self._account = payoff.Account(
            payoff.saving_ns(sum([x.saving_ns for x in work]), len(arrays) + len(wanted), copied),
            payoff.compile_ns([x.op for x in work]),
        )
        self._computation: Computation | None = None
        self._family: Family | None = None
        self._own: Service | None = None
        self._shared: Service | None = None

    def run(self, arrays: dict[int, Array], *, may_compile: bool) -> None:
        """Add the wanted arrays to the inputs."""
        uses_kernels = may_compile and self._account.saving > 0 and _kernels_are_allowed()
        if uses_kernels and (service := self._own or self._find_service(arrays)):
            self._as_kernels(arrays).run(service.executable, arrays, service.more_inputs)
            _thread.budget.earn(self._account)
        else:
            interpret(self._steps, arrays, self._wanted)

    def _find_service(self, arrays: Mapping[int, Array]) -> Service | None:
        account, budget = self._account, _thread.budget
        if account.saving >= payoff.WORTH_RESIZING_NS:
            computation = self._as_kernels(arrays)
            family = self._family = self._family or _family_of(computation, account)
            repeats = family.note(computation)
            self._shared = self._shared or family.serve(computation, account.saving, budget)
            if self._shared and repeats < _REPEATS_OF_A_SETTLED_SHAPE:
                return self._shared
        if budget.grants(account):
            computation = self._as_kernels(arrays)
            self._own = Service(compile_for_host(computation.graph(computation.extents)))
        return self._own or self._shared

    def _as_kernels(self, arrays: Mapping[int, Array]) -> Computation:
        self._computation = self._computation or Computation(self._steps, arrays, self._wanted)
        return self._computation


def _kernels_are_allowed() -> bool:
    """Under `--check` a NaN in a kernel is an error, though here the script may expect one."""
    is_oracle = selected_device() == "reference" or settings.current_value("check")
    return _thread.is_alone and not (is_oracle or draws.is_in_pipeline())


class _OfThread(threading.local):
    """Counts that threads shared would depend on the order in which the threads ran."""

    def __init__(self) -> None:
        self.routines = LRUCache[Hashable, Routine](
            _MOST_STEPS_KEPT, lambda routine: min(routine.size, _MOST_STEPS_KEPT)
        )
        self.families = LRUCache[Hashable, Family](_MOST_FAMILIES)
        self.budget = payoff.Budget()
        self.is_alone = current_job().size == 1
        """Ranks that print different things would compile at different times, and round apart."""


_thread = _OfThread()


def _family_of(computation: Computation, account: payoff.Account) -> Family:
    return _thread.families.setdefault(computation.outline(), Family(account))


def routine_for(steps: Sequence[Applied], arrays: Mapping[int, Array], wanted: Slots) -> Routine:
    names = tuple([step.application.name for step in steps])
    operands = tuple([step.operands for step in steps])
    key = hashkey(names, operands, wanted, *arrays, *[x.strides for x in arrays.values()])
    try:
        return _thread.routines[key]
    except KeyError:
        routine = _thread.routines[key] = Routine(steps, arrays, wanted)
        return routine
