"""Plans a lowered graph, loads its kernels on a GPU, and runs it."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.draft import Gemm, Matrices
from gradloom.compiler.codegen.cuda.source import module_source
from gradloom.compiler.codegen.loops.instructions import Operand, Place
from gradloom.compiler.ir import Array, DType, Graph, Node
from gradloom.compiler.passes.target_info import CUDA
from gradloom.compiler.plan.buffers import plan_memory
from gradloom.compiler.plan.steps import Buffer, Plan, Run, flatten
from gradloom.compiler.reference.interpreter import Interpreter
from gradloom.runtime.comm.world import world
from gradloom.runtime.devices import gpu_number
from gradloom.runtime.devices.cuda.buckets import Links
from gradloom.runtime.devices.cuda.calls import Printed, locate, seconds_of, timed
from gradloom.runtime.devices.cuda.command_list import CommandList, Enqueue
from gradloom.runtime.devices.cuda.cublas import Cublas
from gradloom.runtime.devices.cuda.driver import Block, Gpu, gpu_count
from gradloom.runtime.devices.cuda.feeder import Feeder, feeder_bytes
from gradloom.runtime.devices.cuda.host_side import HostSide
from gradloom.runtime.devices.cuda.library import Library
from gradloom.runtime.devices.cuda.storage import Residents, Storage
from gradloom.runtime.devices.interface import Device, Executable
from gradloom.runtime.devices.numbering import heading, kernel_nodes, numbered_plan, start_timing
from gradloom.runtime.state.queue import BatchQueue
from gradloom.runtime.state.state import State
from gradloom.runtime.system import profile, settings
from gradloom.runtime.system.job import current_job

_PROBE_SIDE = 4096


class CudaDevice(Device):
    target = CUDA

    def __init__(self) -> None:
        super().__init__()
        job = current_job()
        self.gpu = Gpu(job.local_rank % gpu_count() if job.size > 1 else gpu_number())
        self.library, self.residents = Library(self.gpu, self.statistics), Residents()
        with self.gpu.current():
            self.links, self.input_stream = Links(self.gpu), self.gpu.new_stream()

    @cached_property
    def cublas(self) -> Cublas:
        return Cublas(self.gpu)

    def load(self, graph: Graph, state: Sequence[State]) -> Executable:
        with self.gpu.current():
            return CudaExecutable(self, graph, state)

    def measure_peaks(self) -> profile.Peaks:
        """Those of a large cuBLAS product, and of a copy."""
        gpu, side = self.gpu, _PROBE_SIDE
        with gpu.current():
            blocks: dict[Place, Block] = {
                Operand(n): gpu.allocate(4 * side * side) for n in range(3)
            }
            a, b, c = (Matrices(place, 0, False, side, 0) for place in blocks)
            gemm = Gemm(DType.F32, side, side, side, 1, a, b, c)
            product = self.cublas.prepare(gemm, blocks.__getitem__, settings.current().tf32)
            copy = partial(gpu.copy, *list(blocks.values())[:2])
            best = [min(seconds_of(gpu, [call]) for _ in range(3)) for call in (product, copy)]
        return profile.Peaks(2 * side**3 / best[0], 8 * side**2 / best[1])


class CudaExecutable(Executable):
    def __init__(self, device: CudaDevice, graph: Graph, state: Sequence[State]) -> None:
        super().__init__(graph, state, device.statistics)
        self._gpu = device.gpu
        self._streams = device.gpu.stream, device.input_stream, device.links.stream
        self._plan = plan = plan_memory(graph)
        self._host = host = HostSide(plan, state)
        host.load(alike := kernel_nodes(graph))
        on_gpu = ([node for node in nodes if node not in host.nodes] for nodes in alike.values())
        self._kernels = [(x, Printed.of(x[0].regions[0])) for x in on_gpu if x]
        workspace = max((x.kernel.workspace_bytes for _, x in self._kernels), default=0)
        batches = [x for x in _batches(plan) if host.views.keys().isdisjoint(x)]
        *starts, extra = accumulate(map(feeder_bytes, batches), initial=workspace)
        self._storage = storage = Storage(
            device.gpu, plan, state, device.residents, extra, host.views
        )
        device.library.load(x for _, printed in self._kernels for x in printed.functions)
        self._feeders: dict[Buffer, Feeder] = {}
        for buffers, start in zip(batches, starts, strict=True):
            targets, room = [storage.block(x) for x in buffers], storage.extra[start:]
            self._feeders[buffers[0]] = Feeder(
                device.gpu, device.input_stream, buffers, targets, room
            )
        kernel = partial(_calls, device, storage, self._by_node(device))
        program = CommandList(device.links, storage, kernel, self._feeders, host, device.statistics)
        self._prepare, self._main = program.action(plan.preparation), program.action(plan.steps)
        pairs = list(zip(plan.state, state, strict=True))
        self._steady = [held for buffer, held in pairs if buffer in plan.invariant]
        self._updated = [held for buffer, held in pairs if buffer not in plan.invariant]
        self._prepared_for = -1

    def _by_node(self, device: CudaDevice) -> dict[Node, tuple[Printed, Array | None]]:
        """Each node's kernel, and its counters if there is a profile."""
        found: dict[Node, tuple[Printed, Array | None]] = {}
        for nodes, printed in self._kernels:
            counters = None
            if report := profile.current():
                counters, report.measure_peaks = (
                    start_timing(nodes, 1, report),
                    device.measure_peaks,
                )
            found.update(dict.fromkeys(nodes, (printed, counters)))
        return found

    def _run(self, inputs: Sequence[Array], queue: BatchQueue | None) -> list[Array]:
        interpreter, storage = Interpreter(queue, communicator=world), self._storage
        with self._gpu.current():
            State.bring_home(self._host.state)
            storage.send_state()
            storage.claim(self._updated)
            try:
                self._execute(inputs, interpreter)
                results = storage.read(self._plan.results)
            finally:
                # The arena may be freed next, and a batch may still be on its way into it.
                for stream in self._streams:
                    stream.synchronize()
            return [np.array(array, order="C") for array in results]

    def _execute(self, inputs: Sequence[Array], interpreter: Interpreter) -> None:
        if inputs and (feeder := self._feeders.get(self._plan.inputs[0])):
            feeder.deliver(inputs)
        elif inputs:
            self._storage.write(self._plan.inputs, inputs)
        if (version := sum(state.version for state in self._steady)) != self._prepared_for:
            self._prepare(interpreter)
            self._prepared_for = version
        self._main(interpreter)

    def listings(self) -> dict[str, str]:
        parts = [module_source(())]
        for number, (nodes, printed) in enumerate(self._kernels):
            parts.append(heading(number, nodes))
            functions = iter(printed.functions)
            for step in printed.kernel.steps:
                if isinstance(step, Gemm):
                    parts.append(f"// cuBLAS: {step}\n")
                else:
                    parts.append(f"// {step.tasks} blocks\n{next(functions).text}")
        on_host = [[node] for node in self.graph.walk() if node in self._host.nodes]
        plan = numbered_plan(self._plan, [*(nodes for nodes, _ in self._kernels), *on_host])
        return {"plan.txt": plan, "kernels.txt": "".join(parts)}


def _batches(plan: Plan) -> list[Sequence[Buffer]]:
    """The buffers that the host fills together: the inputs, and each `dequeue`'s results."""
    runs = (step for step in flatten(plan.steps) if isinstance(step, Run))
    dequeued = [run.outputs for run in runs if isinstance(run.node.op, ops.Dequeue)]
    return [buffers for buffers in (plan.inputs, *dequeued) if buffers]


def _calls(
    device: CudaDevice,
    storage: Storage,
    kernels: Mapping[Node, tuple[Printed, Array | None]],
    step: Run,
) -> Sequence[Enqueue]:
    printed, counters = kernels[step.node]
    block = partial(locate, storage, step, printed.kernel)

    def prepare(gemm: Gemm) -> Enqueue:
        return device.cublas.prepare(gemm, block, settings.current().tf32)

    calls = printed.bound(device.gpu, block, device.library.functions.__getitem__, prepare)
    return calls if counters is None else timed(device.gpu, calls, counters)
