"""A kernel under construction."""

from gradloom.compiler.codegen.cpu.target import Machine
from gradloom.compiler.codegen.loops.index import round_up
from gradloom.compiler.codegen.loops.instructions import Kernel, Launch, Workspace
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.codegen.regions.base_draft import BaseDraft
from gradloom.compiler.ir import DType, Graph
from gradloom.compiler.ir.dims import Dim, is_symbolic, maximum, minimum

_TASKS_PER_THREAD = 8
"""Enough that a thread which is held up loses its work to the others."""


class Draft(BaseDraft):
    def __init__(self, body: Graph, machine: Machine) -> None:
        super().__init__(body)
        self.machine, self.costs = machine, machine.costs
        self.kernel = Kernel()

    def launch(self, name: str, tasks: int, dtype: DType = DType.F32) -> LoopBuilder:
        """Add a launch whose vectors fill a register with the given type."""
        self.kernel.launches.append(Launch(name, tasks))
        k = LoopBuilder(self.kernel.launches[-1], self.machine.target.lanes(dtype))
        k.has_wide_multiply = True
        return k

    def workspace(self, dtype: DType, elements: int) -> Workspace:
        place = Workspace(self.kernel.workspace_bytes)
        self.kernel.workspace_bytes += round_up(elements * dtype.itemsize, 64)
        return place

    def tasks_for(self, count: Dim, cycles_each: float = 1) -> Dim:
        """How many tasks so much work deserves: one, or a multiple of the threads if it can be."""
        threads, share = self.machine.threads, cycles_each / self.costs.task
        if threads == 1 or not share:
            return 1
        if not is_symbolic(count):
            worth = int(count * share)
        else:
            worth = count * int(share) if share >= 1 else count // round(1 / share)
        few = minimum(maximum(worth, 1), threads)
        return maximum(few, minimum(worth // threads, _TASKS_PER_THREAD) * threads)
