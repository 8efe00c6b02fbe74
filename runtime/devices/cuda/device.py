"""Plans a lowered graph, loads its kernels on a GPU, and runs it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from cachetools import LRUCache

from gradloom.compiler.codegen.cuda.library_steps import Gemm, Matrices
from gradloom.compiler.codegen.cuda.source import module_source
from gradloom.compiler.codegen.cuda.tensor_cores import tensor_core_types
from gradloom.compiler.codegen.loops.instructions import Operand, Place
from gradloom.compiler.errors import DeviceError, TooLargeError
from gradloom.compiler.ir import Array, DType, Graph, Node
from gradloom.compiler.ir.dims import Dim, Sizes, hint, substitute
from gradloom.compiler.ir.sizing import substituted
from gradloom.compiler.passes.target_info import CUDA
from gradloom.compiler.plan.arena import assign_offsets, with_room
from gradloom.compiler.plan.sharing import restricted
from gradloom.compiler.plan.steps import Buffer, Run
from gradloom.runtime.devices import gpu_number
from gradloom.runtime.devices.arenas import ArenaPool
from gradloom.runtime.devices.cuda import cudnn
from gradloom.runtime.devices.cuda.buckets import Links, Reducer
from gradloom.runtime.devices.cuda.command_list import CommandList, runs_script_code
from gradloom.runtime.devices.cuda.driver import Block, Gpu, GpuMemoryError, gpu_count
from gradloom.runtime.devices.cuda.forking import watch_forks
from gradloom.runtime.devices.cuda.host_side import HostSide
from gradloom.runtime.devices.cuda.kernel_calls import Binder, Printed, timed
from gradloom.runtime.devices.cuda.library import Library
from gradloom.runtime.devices.cuda.residents import Residents
from gradloom.runtime.devices.cuda.storage import Storage
from gradloom.runtime.devices.cuda.stretch import Action, HostOfRun
from gradloom.runtime.devices.cuda.tapes import GpuTapes
from gradloom.runtime.devices.cuda.tensor_transfers import Transfers
from gradloom.runtime.devices.cuda.tuner import Enqueue, seconds_of
from gradloom.runtime.devices.cuda.vendor_calls import Vendor
from gradloom.runtime.devices.interface import Device, Loaded
from gradloom.runtime.devices.numbering import heading, start_timing
from gradloom.runtime.devices.planned import Planned
from gradloom.runtime.state.device_array import Stored
from gradloom.runtime.state.queue import BatchQueue
from gradloom.runtime.state.state import State
from gradloom.runtime.system import profile
from gradloom.runtime.system.job import current_job
from gradloom.runtime.system.settings import Settings

_PROBE_SIDE = 4096
_MOST_PROGRAMS = 64
"""Sets of sizes whose launches and captured graphs an executable keeps."""


class CudaDevice(Device):
    def __init__(self) -> None:
        super().__init__()
        job = current_job()
        self.gpu = Gpu(job.local_rank % gpu_count() if job.size > 1 else gpu_number())
        self.library = Library(self.gpu, self.statistics)
        self.arenas = ArenaPool(self.gpu.allocate_arena)
        with self.gpu.current():
            self.links, self.transfers = Links(self.gpu), Transfers(self.gpu)
        self.vendor = Vendor(self.gpu)
        has_attention = cudnn.is_installed() and int(self.gpu.architecture[3:]) >= 80
        self.target = replace(CUDA, fuses_attention=has_attention)
        self.gpu.make_room = self.transfers.kept.evict
        watch_forks(self.gpu, self.transfers.kept)

    def load(self, graph: Graph, state: Sequence[State], options: Settings) -> Loaded:
        with self.gpu.current():
            return CudaExecutable(self, graph, state, options.tf32)

    def measure_peaks(self, tf32: bool) -> profile.Peaks:
        """Those of a large cuBLAS product, and of a copy."""
        gpu, side = self.gpu, _PROBE_SIDE
        with gpu.current():
            blocks: dict[Place, Block] = {
                Operand(n): gpu.allocate(4 * side * side) for n in range(3)
            }
            a, b, c = (Matrices(place, 0, False, side, 0) for place in blocks)
            gemm = Gemm(DType.F32, side, side, side, 1, a, b, c)
            product = self.vendor.cublas.prepare(gemm, blocks.__getitem__, tf32)
            copy = partial(gpu.copy, *list(blocks.values())[:2])
            best = [min(seconds_of(gpu, [call]) for _ in range(3)) for call in (product, copy)]
        return profile.Peaks(2 * side**3 / best[0], 8 * side**2 / best[1])


class _Program(NamedTuple):
    """For one set of sizes. Kernels serve all, but a captured graph holds its arguments."""

    storage: Storage
    preparation: Action
    steps: Action
    tapes: GpuTapes
    ends_at_rest: bool


class _Binding(NamedTuple):
    arena: Block
    programs: LRUCache[tuple[int, ...], _Program]
    reducers: dict[Buffer, Reducer]


class CudaExecutable(Planned[_Binding]):
    alignment = 256

    def __init__(
        self, device: CudaDevice, graph: Graph, state: Sequence[State], tf32: bool
    ) -> None:
        super().__init__(graph, state, device.statistics, device.arenas)
        self._device, self._tf32, gpu, plan = device, tf32, device.gpu, self._plan
        self._host = host = HostSide(plan, state, graph.sizes)
        host.load(self._shared)
        on_gpu = restricted(self._shared, lambda node: node not in host.nodes)
        on_host = restricted(self._shared, host.nodes.__contains__)
        self._shared = {**on_gpu, **{f"host {key}": x for key, x in on_host.items()}}
        types = tensor_core_types(gpu.architecture, tf32=tf32)
        self._kernels = [(x, Printed.of(x.region, types)) for x in on_gpu.values()]
        self._starts = {node: at for x in on_gpu.values() for node, at in x.starts.items()}
        device.library.load(x for _, printed in self._kernels for x in printed.functions.values())
        self._by_node = self._timed_kernels()
        self._storage = storage = Storage(gpu, plan, state, host.views)
        self.nbytes += storage.nbytes
        self._workspaces = {x.kernel.workspace_bytes for _, x in self._kernels}
        self._workspace_bytes = max(map(hint, self._workspaces), default=0)
        # The first run takes the arena, so that a graph that is only compiled holds little memory.
        self._arena_bytes = storage.workspace_start + self._workspace_bytes
        with self._explaining_lack_of_memory():
            storage.allocate()
        self._residents = Residents(gpu, storage.state, self._updated)
        self._needs_host = runs_script_code(plan.steps) or bool(host.views)
        self._has_announced = False
        """Whether the state has been told of a change that has yet to be noted."""

    @contextmanager
    def _explaining_lack_of_memory(self) -> Iterator[None]:
        try:
            yield
        except GpuMemoryError:
            gpu, step = self._device.gpu, self._arena_bytes + self._storage.nbytes
            state, (free, total) = sum(x.type.nbytes for x in self._storage.new_state), gpu.memory()
            raise DeviceError(
                f"the plan needs {step + state:,} bytes of GPU memory ({step:,} for the step and "
                f"{state:,} for state), but {gpu.name} has {free:,} free of {total:,}. "
                "Try a smaller batch"
            ) from None

    def _timed_kernels(self) -> dict[Node, tuple[Printed, Array | None]]:
        """Each node's kernel, and its counters if there is a profile."""
        found: dict[Node, tuple[Printed, Array | None]] = {}
        for shared, printed in self._kernels:
            counters = None
            if report := profile.current():
                counters = start_timing(shared.nodes, 1, report)
                report.measure_peaks = partial(self._device.measure_peaks, self._tf32)
            found.update(dict.fromkeys(shared.nodes, (printed, counters)))
        return found

    def _make_room(self, sizes: Sizes) -> None:
        super()._make_room(sizes)
        workspace = max(substituted(list(self._workspaces), sizes), default=0)
        if workspace > self._workspace_bytes:
            self._workspace_bytes = with_room(workspace)
        self._arena_bytes = self._storage.workspace_start + self._workspace_bytes

    def _pack_again(self) -> None:
        assign_offsets(self._plan, elsewhere=self._host.buffers)
        self._bindings.clear()

    def _require_arena(self) -> None:
        gpu = self._device.gpu
        with gpu.current():
            needed, total = self._plan.arena_bytes, gpu.memory()[1]
        if needed > total:
            message = f"the plan needs {needed:,} bytes of GPU memory, but {gpu.name} has {total:,}"
            raise TooLargeError(f"{message}. Try a smaller batch")

    def _bind(self, block: Block) -> _Binding:
        binding = _Binding(block, LRUCache(_MOST_PROGRAMS), {})
        if not self.graph.sizes:
            self._program(binding)
        return binding

    def _program(self, binding: _Binding) -> _Program:
        if (key := tuple(self.sizes.values()) if self.graph.sizes else ()) not in binding.programs:
            device, storage = self._device, self._storage.within(binding.arena, self.sizes)
            commands = CommandList(
                device.links,
                storage,
                self._calls,
                device.transfers,
                self._residents,
                self._host,
                device.statistics,
                binding.reducers,
            )
            actions = commands.action(self._plan.preparation), commands.action(self._plan.steps)
            binding.programs[key] = _Program(
                storage, *actions, commands.tapes, commands.ends_at_rest
            )
        return binding.programs[key]

    def _calls(self, storage: Storage, step: Run) -> Sequence[Enqueue]:
        device, (printed, counters) = self._device, self._by_node[step.node]
        starts = self._starts[step.node]

        def number(extent: Dim) -> int:
            return storage.number(substitute(extent, starts))

        operands, results = (list(map(storage.block, x)) for x in (step.inputs, step.outputs))
        code = device.vendor, self._tf32, printed, device.library.functions
        calls = Binder(*code, operands, results, storage.workspace, number).calls(printed.kernel)
        return calls if counters is None else timed(device.gpu, calls, counters)

    def _run(self, inputs: Sequence[Stored], queue: BatchQueue | None) -> Sequence[Stored]:
        if self._needs_host or not self._residents.are_undisturbed:
            # Not under the GPU's lock, because ending a loan may compile.
            State.before_change(self._updated)
            self._has_announced = True
        with self._device.gpu.current(), self._explaining_lack_of_memory():
            State.bring_home(self._host.state)
            self._has_announced |= not self._residents.are_undisturbed
            self._residents.refresh()
            return self._run_in_arena(inputs, queue)

    def _execute(
        self, binding: _Binding, inputs: Sequence[Stored], queue: BatchQueue | None, prepare: bool
    ) -> Sequence[Stored]:
        """It only queues the work, unless a step needs the host."""
        storage, preparation, steps, tapes, ends_at_rest = self._program(binding)
        device, run = self._device, HostOfRun(inputs, queue)
        is_in_order = False
        try:
            device.transfers.deliver(storage, self._plan.inputs, inputs)
            if prepare:
                preparation(run)
            steps(run)
            results = [device.transfers.collect(storage, x) for x in self._plan.results]
            is_in_order = not ends_at_rest
            return results
        finally:
            # The arena's next user comes after the main stream, but not after NCCL's.
            for stream in () if is_in_order else (device.gpu.stream, device.links.stream):
                stream.synchronize()
            tapes.clear()

    def _note_updates(self) -> None:
        if self._has_announced or self._needs_host:
            self._residents.note_run(self._updated)
            self._has_announced = False

    def _kernel_listings(self) -> dict[str, str]:
        parts = [module_source(())]
        for number, (shared, printed) in enumerate(self._kernels):
            parts += heading(number, shared.nodes), printed.listing()
        return {"kernels.txt": "".join(parts)}
