"""Plans a lowered graph, generates and loads its kernels, and runs it."""

import mmap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.codegen.cpu.target import Machine
from gradloom.compiler.ir import Array, Graph, Node
from gradloom.compiler.ir.assumptions import Assumptions
from gradloom.compiler.ir.dims import Dim, Sizes, hint
from gradloom.compiler.ir.sizing import has_symbols, specialized_node, substituted
from gradloom.compiler.passes.target_info import CPU
from gradloom.compiler.plan.arena import with_room
from gradloom.compiler.plan.sharing import Kernels
from gradloom.compiler.plan.steps import Buffer, Run
from gradloom.compiler.reference.interpreter import Interpreter
from gradloom.runtime.comm.world import PendingCollective, world
from gradloom.runtime.devices.arenas import ArenaPool
from gradloom.runtime.devices.cpu import processor
from gradloom.runtime.devices.cpu.command_list import Code, CommandList
from gradloom.runtime.devices.cpu.crossings import Crossings, movable_buffers
from gradloom.runtime.devices.cpu.executor import Executor
from gradloom.runtime.devices.cpu.library import load_kernels
from gradloom.runtime.devices.cpu.listings import listings
from gradloom.runtime.devices.cpu.loaded_kernel import Call, LoadedKernel
from gradloom.runtime.devices.cpu.loader import Loader
from gradloom.runtime.devices.cpu.peaks import measure_peaks
from gradloom.runtime.devices.cpu.prepacking import allocate_packed, packed_bytes
from gradloom.runtime.devices.interface import Device, Loaded
from gradloom.runtime.devices.numbering import start_timing
from gradloom.runtime.devices.planned import Planned
from gradloom.runtime.state.device_array import Stored, on_host
from gradloom.runtime.state.queue import SLOTS, BatchQueue
from gradloom.runtime.state.state import State
from gradloom.runtime.system import memory, profile
from gradloom.runtime.system.settings import Settings


class CpuDevice(Device):
    target = CPU

    def __init__(self) -> None:
        super().__init__()
        self.loader = Loader(self.statistics)
        self.arenas = ArenaPool(_new_arena)
        self._executors: dict[int, Executor] = {}

    def executor(self, machine: Machine) -> Executor:
        if machine.threads not in self._executors:
            self._executors[machine.threads] = Executor(self.loader, machine, self.statistics)
        return self._executors[machine.threads]

    def load(self, graph: Graph, state: Sequence[State], options: Settings) -> Loaded:
        return CpuExecutable(self, graph, state)

    def load_kernels(
        self, shared: Kernels, machine: Machine, sizes: Sizes | None = None
    ) -> dict[Node, LoadedKernel]:
        regions = {key: kernel.region for key, kernel in shared.items()}
        executor, by_node = self.executor(machine), dict[Node, LoadedKernel]()
        for key, kernel in load_kernels(regions, machine, self.loader, sizes or {}).items():
            if report := profile.current():
                kernel = replace(kernel, calls=_timed(kernel.calls, shared[key].nodes, report))
                report.measure_peaks = partial(measure_peaks, self.loader, executor, machine)
            by_node.update({x: kernel.starting(at) for x, at in shared[key].starts.items()})
        executor.reserve_scratch(max((hint(x.scratch_bytes) for x in by_node.values()), default=0))
        return by_node


def _timed(calls: Sequence[Call], nodes: Sequence[Node], report: profile.Profile) -> list[Call]:
    counters = start_timing(nodes, len(calls), report)
    pairs = zip(calls, counters, strict=True)
    return [replace(call, counter=memory.address(counter)) for call, counter in pairs]


def _new_arena(nbytes: int) -> Array:
    block = memory.allocate(nbytes)
    if profile.current():
        # The first touch of a page is slow, and would be charged to whichever kernel made it.
        block[:: mmap.PAGESIZE] = 0
    return block


class BufferViews(dict[Buffer, Array]):
    """Those that it is not given lie in the arena."""

    def __init__(self, own: Mapping[Buffer, Array], arena: Array) -> None:
        super().__init__(own)
        self._arena, self._start = arena, memory.address(arena)
        self.sizes: Sizes = {}
        self._sized: list[Buffer] = []
        self._offsets: dict[Buffer, Dim] = {}
        """As the commands have them. A call from within a run may have the arena packed again."""

    def resize(self, sizes: Sizes) -> None:
        self.sizes = sizes
        while self._sized:
            del self[self._sized.pop()]

    def __missing__(self, buffer: Buffer) -> Array:
        type, offset = buffer.type, self._offset(buffer)
        if self.sizes and has_symbols((type, offset)):
            type, offset = substituted((type, offset), self.sizes)
            self._sized.append(buffer)
        self[buffer] = memory.view(self._arena, type, buffer.layout, offset)
        return self[buffer]

    def address(self, buffer: Buffer) -> Dim:
        if buffer.offset is None:
            return memory.address(self[buffer])
        return self._start + self._offset(buffer)

    def _offset(self, buffer: Buffer) -> Dim:
        if buffer.within:
            return self._offset(buffer.within[0]) + buffer.within[1]
        return self._offsets.setdefault(buffer, buffer.offset or 0)


_Binding = tuple[BufferViews, CommandList, Crossings]


class CpuExecutable(Planned[_Binding]):
    def __init__(self, device: CpuDevice, graph: Graph, state: Sequence[State]) -> None:
        super().__init__(graph, state, device.statistics, device.arenas)
        plan, self._machine = self._plan, processor.machine()
        self._executor = device.executor(self._machine)
        self._require_arena()
        self._kernels = device.load_kernels(self._shared, self._machine, graph.sizes)
        kernels = {id(kernel): kernel for kernel in self._kernels.values()}.values()
        graph.guards += tuple(guard for kernel in kernels for guard in kernel.guards)
        self._scratches = {kernel.scratch_bytes for kernel in kernels}
        self._workspaces = {kernel.workspace_bytes for kernel in kernels}
        self._own = {b: memory.stored(x, b.layout) for b, x in plan.constants.items()}
        for buffer in (buffer for run in plan.preparation for buffer in run.outputs):
            block = memory.allocate(buffer.type.nbytes)
            self._own[buffer] = memory.view(block, buffer.type, buffer.layout)
        self._packed = allocate_packed(plan, self._kernels)
        self.nbytes += sum(x.nbytes for x in self._own.values()) + packed_bytes(self._packed)
        self._own.update(zip(plan.state, (held.view for held in state), strict=True))
        self._transfers: dict[Buffer, PendingCollective] = {}
        self._workspace_bytes = max(map(hint, self._workspaces), default=0)
        self._reserve(plan.arena_bytes + self._workspace_bytes)

    def _reserve(self, arena_bytes: int) -> None:
        """The last part of loading, so that a lack of memory shows before anything has run."""
        self._arena_bytes = arena_bytes
        arena = self._arenas.take(arena_bytes, self)
        self._bindings[arena] = self._bind(arena.block)
        self._arenas.give_back(arena)

    def _make_room(self, sizes: Sizes) -> None:
        super()._make_room(sizes)
        scratch, workspace = (
            max(substituted(list(extents), sizes), default=0)
            for extents in (self._scratches, self._workspaces)
        )
        if workspace > self._workspace_bytes:
            self._workspace_bytes = with_room(workspace)
        self._arena_bytes = self._plan.arena_bytes + self._workspace_bytes
        self._executor.reserve_scratch(scratch)

    def _require_arena(self) -> None:
        memory.require(self._plan.arena_bytes, f"@{self.graph.name}")

    def _bind(self, block: Array) -> _Binding:
        plan, views = self._plan, BufferViews(self._own, block)
        workspace = memory.address(block) + plan.arena_bytes
        movable = movable_buffers(plan)
        program = CommandList(plan, self._kernels, views.address, workspace, self._packed, movable)
        return views, program, Crossings(plan, views, movable, views.address)

    def _is_at_rest(self) -> bool:
        """An error may end a run with a bucket still being written."""
        return not self._transfers

    def _execute(
        self, binding: _Binding, inputs: Sequence[Stored], queue: BatchQueue | None, prepare: bool
    ) -> list[Array]:
        views, program, crossings = binding
        if views.sizes != self.sizes:
            program.resize(self.sizes)
            views.resize(self.sizes)
            crossings.forget_sizes()
        while self._transfers:
            world.finish(self._transfers.popitem()[1])
        # State that moves to a GPU has changed, which for the invariant part sets `prepare`.
        State.bring_home(self._state if prepare else self._updated)
        try:
            program.move(crossings.enter(on_host(inputs)))
            self._run_commands(program, views, queue, prepare)
            return crossings.results()
        finally:
            crossings.leave()

    def _run_commands(
        self, program: CommandList, views: BufferViews, queue: BatchQueue | None, prepare: bool
    ) -> None:
        ring = memory.address(queue.ring) if queue else _EMPTY_RING_ADDRESS
        interpreter = Interpreter(queue, communicator=world)
        program.clear_tapes(views.sizes)
        command = 0 if prepare else program.main
        while (command := self._executor.run(program.address, command, ring)) != program.end:
            if program.commands[command, 0] == Code.PEEK:
                with profile.activity("waiting for data"):
                    interpreter.queue.next_types()
                continue
            if command in program.pushes:
                program.pushes[command].grow()
                continue
            if command in program.host_steps:
                self._run_on_host(program.host_steps[command], program, views, interpreter)
            elif queue:
                queue.raise_old_error()
            command += 1

    def _run_on_host(
        self, step: Run, program: CommandList, views: BufferViews, interpreter: Interpreter
    ) -> None:
        if isinstance(step.node.op, ops.AllReduceStart):
            bucket = step.inputs[0].within
            assert bucket
            # Another rank may have numbers where this one has symbols.
            node = step.node
            node = specialized_node(node, views.sizes) if has_symbols(bucket[0].type) else node
            self._transfers[step.inputs[0]] = world.start(node, views[bucket[0]])
            return
        if isinstance(step.node.op, ops.AllReduceWait):
            world.finish(self._transfers[step.inputs[0]])
            del self._transfers[step.inputs[0]]
            return
        node = specialized_node(step.node, views.sizes) if views.sizes else step.node
        if isinstance(node.op, ops.TapePop):
            raise node.op.refusal(node)
        results = interpreter.run_node(
            node, [program.view(buffer, views) for buffer in step.inputs]
        )
        for buffer, array in zip(step.outputs, results, strict=True):
            program.view(buffer, views)[...] = array

    def _kernel_listings(self) -> dict[str, str]:
        with Assumptions(self.graph.sizes):
            return listings(self._shared, self._machine)


_EMPTY_RING = np.zeros(SLOTS, np.int64)
"""Stands in for a missing queue. A graph that reads it returns to Python, and is refused there."""
_EMPTY_RING_ADDRESS = memory.address(_EMPTY_RING)
