"""Work for the GPU that needs nothing from the host, and so can be one CUDA graph."""

from collections.abc import Callable, Sequence
from functools import partial

from gradloom.compiler.reference.interpreter import Interpreter
from gradloom.runtime.comm.world import world
from gradloom.runtime.devices.cuda.driver import Gpu
from gradloom.runtime.devices.cuda.tuner import Enqueue
from gradloom.runtime.devices.interface import Statistics
from gradloom.runtime.state.device_array import Stored
from gradloom.runtime.state.queue import BatchQueue
from gradloom.runtime.system import profile


class HostOfRun(Interpreter):
    """It runs the steps that are the host's."""

    def __init__(self, inputs: Sequence[Stored], queue: BatchQueue | None) -> None:
        super().__init__(queue, communicator=world)
        self.inputs = inputs


Action = Callable[[HostOfRun], None]


def in_order(actions: Sequence[Action]) -> Action:
    return actions[0] if len(actions) == 1 else partial(_run_each, actions)


def _run_each(actions: Sequence[Action], run: HostOfRun) -> None:
    for action in actions:
        action(run)


class GpuStretch:
    """It runs plainly once, which warms up cuBLAS and spares a graph that runs no second time."""

    def __init__(
        self, gpu: Gpu, calls: Sequence[Enqueue], statistics: Statistics, *, is_warm: bool = False
    ) -> None:
        self._gpu, self.calls, self._statistics = gpu, calls, statistics
        # A profile times each kernel, and so must see them one by one.
        self.is_worth_capturing = len(calls) > 1 and not profile.current()
        self._is_warm = is_warm
        self._replay: Enqueue | None = None

    def _enqueue(self) -> None:
        for call in self.calls:
            call()

    def __call__(self, run: HostOfRun) -> None:
        if self._is_warm and self.is_worth_capturing and not self._replay:
            self._replay = self._gpu.capture(self._enqueue)
        (self._replay or self._enqueue)()
        self._is_warm = True
        self._statistics.kernels_launched += len(self.calls)
        self._statistics.native_calls += 1 if self._replay else len(self.calls)
