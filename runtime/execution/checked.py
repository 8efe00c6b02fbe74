"""`--check`: holds every pass and kernel to the reference device, and watches for NaN."""

from collections.abc import Callable, Sequence

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.checking.blame import first_nan
from gradloom.compiler.checking.replay import RecordedStep, Replay, reads_queue
from gradloom.compiler.checking.rounding import disagreement
from gradloom.compiler.checking.stages import Stages
from gradloom.compiler.errors import CheckError, MismatchError, UnsupportedError, notice
from gradloom.compiler.ir import Array, Graph, Node, located
from gradloom.compiler.ops.host_call import recording_host_calls
from gradloom.compiler.plan.steps import headline
from gradloom.runtime.devices.interface import Executable, Wrapper, graph_bytes
from gradloom.runtime.state.queue import BatchQueue
from gradloom.runtime.state.state import State

Load = Callable[[Graph, Sequence[State]], Executable]


class Checked(Wrapper):
    """The first step is checked in full. Later ones are if they give a NaN."""

    def __init__(
        self, inner: Executable, state: Sequence[State], stages: Stages, load: Load
    ) -> None:
        if reads_queue(stages.traced):
            raise UnsupportedError("a graph that is already sunk cannot be checked")
        super().__init__(inner, sink=reads_queue(inner.graph))
        self._state, self._stages, self._load = state, stages, load
        self.nbytes += len(stages) * graph_bytes(stages.traced)
        self._steps = 0

    def _run_once(self, inputs: Sequence[Array], queue: BatchQueue | None) -> list[Array]:
        return self._step(lambda: self._inner.run(inputs, queue), inputs)

    def _run_sunk(self, most: int, queue: BatchQueue | None) -> tuple[int, list[Array]]:
        batch_types = tuple(value.type for value in self._stages.traced.inputs)
        done, results = 0, list[Array]()
        while queue and done < most and queue.next_types() == batch_types:
            results = self._step(lambda: self._inner.run_steps(1, queue)[1], queue.peek())
            done += 1
        return (done, results) if done else self._inner.run_steps(most, queue)

    def _step(self, run: Callable[[], list[Array]], data: Sequence[Array]) -> list[Array]:
        before = [state.read() for state in self._state]
        with recording_host_calls() as host_results:
            results = run()
        outcome = [*results, *(state.read() for state in self._state)]
        # Each array is its own object, which is how a replay tells them apart.
        step = RecordedStep([np.asarray(array).view() for array in data], before, host_results)
        self._steps += 1
        has_nan = any(array.dtype.kind == "f" and np.isnan(array).any() for array in outcome)
        if has_nan and (origin := first_nan(self._stages.traced, step)):
            raise CheckError(f"in step {self._steps} of @{self.graph.name}: {origin}")
        if has_nan or self._steps == 1:
            self._compare(step, outcome)
        return results

    def _compare(self, step: RecordedStep, outcome: Sequence[Array]) -> None:
        graph, expected = self.graph, self._stages.compare(step)
        # A replay only pretends the other ranks, so then it cannot predict the whole step.
        alone = not any(isinstance(node.op, ops.GroupOp) for node in graph.walk())
        fault = disagreement(outcome, expected, graph, step) if alone else None
        if fault or not alone:
            _KernelByKernel(step, self._load).outcome(graph)
        if fault:
            raise MismatchError(
                f"@{graph.name} is wrong on the device: {self._stages.describe(*fault)}\n"
                "Every kernel is right alone, which points to the memory plan or the executor."
            )
        notice(f"checked @{graph.name}: {len(self._stages)} stages and the device agree")


class _KernelByKernel(Replay):
    """Also runs each kernel on the device, from the operands that the reference gives it."""

    def __init__(self, step: RecordedStep, load: Load) -> None:
        super().__init__(step)
        self._load = load
        self._checked: set[Node] = set()

    def run_node(self, node: Node, inputs: Sequence[Array]) -> list[Array]:
        expected = super().run_node(node, inputs)
        if isinstance(node.op, ops.Fused) and node not in self._checked:
            self._checked.add(node)
            graph = _alone(node)
            found = self._load(graph, ()).run(inputs)
            if fault := disagreement(found, expected, graph, RecordedStep(inputs, ())):
                kernel = located(node.location, f"the kernel {headline(node)}")
                raise MismatchError(f"{kernel} is wrong: result {fault[0]} is {fault[1]}")
        return expected


def _alone(node: Node) -> Graph:
    copy = node.clone({value: value for value in node.inputs})
    copy.inputs = [value.clone() for value in node.inputs]
    return Graph("kernel", list(copy.inputs), [copy], list(copy.outputs))
