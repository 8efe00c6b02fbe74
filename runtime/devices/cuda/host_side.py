"""The part of a GPU's plan that stays on the host: its memory, and its kernels on the CPU."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from gradloom.compiler.ir import Array, Node
from gradloom.compiler.ir.dims import NeedsNumberError, Sizes, symbol, symbols_in
from gradloom.compiler.ir.sizing import depends_on_sizes
from gradloom.compiler.plan.arena import assign_offsets, pack
from gradloom.compiler.plan.host_buffers import host_buffers
from gradloom.compiler.plan.sharing import Kernels, restricted
from gradloom.compiler.plan.steps import Buffer, Move, Plan, Run, Step, flatten
from gradloom.runtime.devices import get_device
from gradloom.runtime.devices.cpu import processor
from gradloom.runtime.devices.cpu.command_list import CommandList
from gradloom.runtime.devices.cpu.device import CpuDevice
from gradloom.runtime.devices.cpu.loaded_kernel import LoadedKernel
from gradloom.runtime.state.state import State
from gradloom.runtime.system import memory


def _require_numbers(symbols: Iterable[str]) -> None:
    if names := list(symbols):
        raise NeedsNumberError(sum(map(symbol, names)), "the part that stays off the GPU")


class HostSide:
    def __init__(self, plan: Plan, state: Sequence[State], sizes: Sizes) -> None:
        """Takes the host's buffers out of the plan's arena."""
        self.buffers = own = host_buffers(plan)
        self.views = {x: held.view for x, held in zip(plan.state, state, strict=True) if x in own}
        self.state = [held for x, held in zip(plan.state, state, strict=True) if x in own]
        self._plan, self._constants = plan, dict[Buffer, Array]()
        self._kernels: Mapping[Node, LoadedKernel] = {}
        _require_numbers(symbols_in(*(n for buffer in own for n in buffer.type.shape)))
        if own:
            assign_offsets(plan, elsewhere=own)
            self._allocate(own - self.views.keys())
        steps = flatten([*plan.preparation, *plan.steps])
        self.nodes = {step.node for step in steps if isinstance(step, Run) and self.runs(step)}
        if any(map(depends_on_sizes, self.nodes)):
            _require_numbers(sizes)

    def _allocate(self, buffers: set[Buffer]) -> None:
        arena = memory.allocate(pack(self._plan, buffers - self._plan.invariant))
        for buffer in buffers:
            block = memory.allocate(buffer.type.nbytes) if buffer in self._plan.invariant else arena
            self.views[buffer] = memory.view(block, buffer.type, buffer.layout, buffer.offset or 0)

    def runs(self, step: Step) -> bool:
        """Whether a step is a kernel or a move of this side."""
        if isinstance(step, Move):
            return step.target in self.views
        if isinstance(step, Run) and step.node.regions:
            return any(buffer in self.views for buffer in step.outputs)
        return False

    def load(self, kernels: Kernels) -> None:
        """Load this side's kernels, from among all the graph's."""
        ours = restricted(kernels, self.nodes.__contains__)
        if self.views:
            cpu, machine = get_device("cpu"), processor.machine()
            assert isinstance(cpu, CpuDevice)
            self._executor, self._kernels = cpu.executor(machine), cpu.load_kernels(ours, machine)
            needs = (kernel.workspace_bytes for kernel in self._kernels.values())
            self._workspace = memory.allocate(max(needs, default=0))

    def action(self, steps: Sequence[Step]) -> Callable[[object], None]:
        """One native call for the steps."""
        stretch, workspace = Plan([], [], steps=list(steps)), memory.address(self._workspace)
        program = CommandList(stretch, self._kernels, self._address, workspace, {})

        def run(interpreter: object) -> None:
            # With no loop, queue or host op among the steps, nothing returns before the end.
            self._executor.run(program.address, 0, 0)

        return run

    def _address(self, buffer: Buffer) -> int:
        if buffer in self.views:
            return memory.address(self.views[buffer])
        if buffer not in self._constants:
            self._constants[buffer] = memory.stored(self._plan.constants[buffer], buffer.layout)
        return memory.address(self._constants[buffer])
