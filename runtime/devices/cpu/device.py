"""Plans a lowered graph, generates and loads its kernels, and runs it."""

import mmap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.codegen.cpu.target import Machine
from gradloom.compiler.ir import Array, Graph, Node
from gradloom.compiler.passes.target_info import CPU
from gradloom.compiler.plan.buffers import plan_memory
from gradloom.compiler.plan.steps import Buffer, Run
from gradloom.compiler.reference.interpreter import Interpreter
from gradloom.runtime.comm.world import PendingCollective, world
from gradloom.runtime.devices.cpu import processor
from gradloom.runtime.devices.cpu.command_list import Call, Code, CommandList, LoadedKernel
from gradloom.runtime.devices.cpu.executor import Executor
from gradloom.runtime.devices.cpu.library import load_kernels
from gradloom.runtime.devices.cpu.listings import listings
from gradloom.runtime.devices.cpu.loader import Loader
from gradloom.runtime.devices.cpu.peaks import measure_peaks
from gradloom.runtime.devices.interface import Device, Executable
from gradloom.runtime.devices.numbering import kernel_nodes, start_timing
from gradloom.runtime.state.queue import SLOTS, BatchQueue
from gradloom.runtime.state.state import State
from gradloom.runtime.system import memory, profile


class CpuDevice(Device):
    target = CPU

    def __init__(self) -> None:
        super().__init__()
        self.loader = Loader(self.statistics)
        self._executors: dict[int, Executor] = {}

    def executor(self, machine: Machine) -> Executor:
        if machine.threads not in self._executors:
            self._executors[machine.threads] = Executor(self.loader, machine, self.statistics)
        return self._executors[machine.threads]

    def load(self, graph: Graph, state: Sequence[State]) -> Executable:
        return CpuExecutable(self, graph, state)

    def load_kernels(
        self, alike: Mapping[str, Sequence[Node]], machine: Machine
    ) -> dict[Node, LoadedKernel]:
        regions = {key: nodes[0].regions[0] for key, nodes in alike.items()}
        executor, by_node = self.executor(machine), dict[Node, LoadedKernel]()
        for key, kernel in load_kernels(regions, machine, self.loader).items():
            if report := profile.current():
                kernel = replace(kernel, calls=_timed(kernel.calls, alike[key], report))
                report.measure_peaks = partial(measure_peaks, self.loader, executor, machine)
            by_node.update(dict.fromkeys(alike[key], kernel))
        executor.reserve_scratch(max((x.scratch_bytes for x in by_node.values()), default=0))
        return by_node


def _timed(calls: Sequence[Call], nodes: Sequence[Node], report: profile.Profile) -> list[Call]:
    counters = start_timing(nodes, len(calls), report)
    pairs = zip(calls, counters, strict=True)
    return [replace(call, counter=memory.address(counter)) for call, counter in pairs]


class CpuExecutable(Executable):
    def __init__(self, device: CpuDevice, graph: Graph, state: Sequence[State]) -> None:
        super().__init__(graph, state, device.statistics)
        self._machine = processor.machine()
        self._executor = device.executor(self._machine)
        self._plan = plan = plan_memory(graph)
        memory.require(plan.arena_bytes, f"@{graph.name}")
        kernels = device.load_kernels(kernel_nodes(graph), self._machine)
        workspace_bytes = max((kernel.workspace_bytes for kernel in kernels.values()), default=0)
        self._arena = memory.allocate(plan.arena_bytes + workspace_bytes)
        if profile.current():
            # The first touch of a page is slow, and would be charged to whichever kernel made it.
            self._arena[:: mmap.PAGESIZE] = 0
        self._views = {buffer: held.view for buffer, held in zip(plan.state, state, strict=True)}
        self._views.update((b, memory.stored(x, b.layout)) for b, x in plan.constants.items())
        workspace = memory.address(self._arena) + plan.arena_bytes
        for buffer in (buffer for run in plan.preparation for buffer in run.outputs):
            block = memory.allocate(buffer.type.nbytes)
            self._views[buffer] = memory.view(block, buffer.type, buffer.layout)
        self._program = CommandList(plan, kernels, self._address, workspace)
        pairs = list(zip(plan.state, state, strict=True))
        self._steady = [held for buffer, held in pairs if buffer in plan.invariant]
        self._updated = [held for buffer, held in pairs if buffer not in plan.invariant]
        self._prepared_for = self._changes_seen = -1
        self._transfers: dict[Buffer, PendingCollective] = {}
        self._program_address = memory.address(self._program.commands)

    def _view(self, buffer: Buffer) -> Array:
        if buffer not in self._views:
            offset = buffer.offset or 0
            self._views[buffer] = memory.view(self._arena, buffer.type, buffer.layout, offset)
        return self._views[buffer]

    def _address(self, buffer: Buffer) -> int:
        if buffer.offset is None:
            return memory.address(self._views[buffer])
        return memory.address(self._arena) + buffer.offset

    def _run(self, inputs: Sequence[Array], queue: BatchQueue | None) -> list[Array]:
        # An error may have ended the last run with a bucket still being written.
        while self._transfers:
            world.finish(self._transfers.popitem()[1])
        State.bring_home(self._state)
        for buffer, array in zip(self._plan.inputs, inputs, strict=True):
            self._view(buffer)[...] = array
        version, changes = self._prepared_for, State.changes
        if changes != self._changes_seen:
            version = sum(state.version for state in self._steady)
        if self._updated:
            State.note_change(self._updated)
        self._execute(self._program.main if version == self._prepared_for else 0, queue)
        self._prepared_for, self._changes_seen = version, changes
        return [np.array(self._view(buffer), order="C") for buffer in self._plan.results]

    def _execute(self, command: int, queue: BatchQueue | None) -> None:
        interpreter, program = Interpreter(queue, communicator=world), self._program
        ring = memory.address(queue.ring) if queue else _EMPTY_RING_ADDRESS
        while (command := self._executor.run(self._program_address, command, ring)) != program.end:
            if program.commands[command, 0] == Code.PEEK:
                with profile.activity("waiting for data"):
                    interpreter.queue.next_types()
                continue
            if command in program.host_steps:
                self._run_on_host(program.host_steps[command], interpreter)
            elif queue:
                queue.raise_old_error()
            command += 1

    def _run_on_host(self, step: Run, interpreter: Interpreter) -> None:
        if isinstance(step.node.op, ops.AllReduceStart):
            bucket = step.inputs[0].within
            assert bucket
            self._transfers[step.inputs[0]] = world.start(step.node, self._view(bucket[0]))
            return
        if isinstance(step.node.op, ops.AllReduceWait):
            world.finish(self._transfers.pop(step.inputs[0]))
            return
        results = interpreter.run_node(step.node, [self._view(buffer) for buffer in step.inputs])
        for buffer, array in zip(step.outputs, results, strict=True):
            self._view(buffer)[...] = array

    def listings(self) -> dict[str, str]:
        return listings(self._plan, list(kernel_nodes(self.graph).values()), self._machine)


_EMPTY_RING = np.zeros(SLOTS, np.int64)
"""Stands in for a missing queue. A graph that reads it returns to Python, and is refused there."""
_EMPTY_RING_ADDRESS = memory.address(_EMPTY_RING)
