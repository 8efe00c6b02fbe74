"""`--check`: holds every pass and kernel to the reference device, and watches for NaN."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.checking.blame import first_nan
from gradloom.compiler.checking.replay import RecordedStep, Replay, reads_queue
from gradloom.compiler.checking.rounding import disagreement
from gradloom.compiler.checking.stages import Stages
from gradloom.compiler.errors import CheckError, MismatchError, UnsupportedError, notice
from gradloom.compiler.ir import Array, Graph, Node, located
from gradloom.compiler.ir.printer import print_sizes
from gradloom.compiler.ir.sizing import assuming, specialized, substituted
from gradloom.compiler.ir.types import kind_of
from gradloom.compiler.ops.host_call import recording_host_calls
from gradloom.compiler.plan.steps import headline
from gradloom.runtime.devices.interface import Executable, Wrapper, graph_bytes
from gradloom.runtime.state.device_array import Stored, on_host
from gradloom.runtime.state.queue import BatchQueue
from gradloom.runtime.state.state import State

Load = Callable[[Graph, Sequence[State]], Executable]


class Checked(Wrapper):
    """The first step of each size is checked. Later ones are if they give a NaN."""

    def __init__(
        self, inner: Executable, state: Sequence[State], stages: Stages, load: Load
    ) -> None:
        if reads_queue(stages.traced):
            raise UnsupportedError("a graph that is already sunk cannot be checked")
        super().__init__(inner, sink=reads_queue(inner.graph))
        self._state, self._stages, self._load = state, stages, load
        self.nbytes += len(stages) * graph_bytes(stages.traced)
        self._steps = 0
        self._checked_sizes: set[str] = set()

    def _run_once(self, inputs: Sequence[Stored], queue: BatchQueue | None) -> Sequence[Stored]:
        arrays = on_host(inputs)
        return self._step(lambda: self._inner.run(arrays, queue), arrays)

    def _run_sunk(self, most: int, queue: BatchQueue | None) -> tuple[int, list[Array]]:
        batch_types = substituted(tuple(x.type for x in self._stages.traced.inputs), self.sizes)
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
        has_nan = any(kind_of(array) in "fc" and np.isnan(array).any() for array in outcome)
        if has_nan and (origin := first_nan(self._static(self._stages.traced), step)):
            raise CheckError(f"in step {self._steps} of @{self.graph.name}: {origin}")
        if has_nan or print_sizes(self.sizes) not in self._checked_sizes:
            self._check(step, outcome)
        return results

    def _static(self, graph: Graph) -> Graph:
        return specialized(graph, self.sizes) if graph.sizes else graph

    @cached_property
    def _is_alone(self) -> bool:
        """A replay only pretends the other ranks, so with any it cannot predict the whole step."""
        return not any(isinstance(node.op, ops.GroupOp) for node in self.graph.walk())

    def _check(self, step: RecordedStep, outcome: Sequence[Array]) -> None:
        at = f" at {print_sizes(self.sizes)}" * bool(self.sizes)
        # Once the stages have agreed, another size needs them only to say where a fault lies.
        if self._checked_sizes and self.sizes and self._agrees_with_the_trace(step, outcome):
            notice(f"checked @{self.graph.name}{at}: the trace and the device agree")
        else:
            try:
                self._compare(step, outcome)
            except MismatchError as error:
                raise MismatchError(f"{error}" + f"\nThe step is{at}." * bool(at)) from None
            notice(
                f"checked @{self.graph.name}{at}: {len(self._stages)} stages and the device agree"
            )
        self._checked_sizes.add(print_sizes(self.sizes))

    def _agrees_with_the_trace(self, step: RecordedStep, outcome: Sequence[Array]) -> bool:
        traced = self._static(self._stages.traced)
        return self._is_alone and not disagreement(
            outcome, Replay(step).outcome(traced), traced, step
        )

    def _compare(self, step: RecordedStep, outcome: Sequence[Array]) -> None:
        stages = self._stages.at(self.sizes) if self.sizes else self._stages
        graph, expected = self._static(self.graph), stages.compare(step)
        fault = disagreement(outcome, expected, graph, step) if self._is_alone else None
        if fault or not self._is_alone:
            as_compiled = dict(zip(graph.walk(), self.graph.walk(), strict=True))
            _KernelByKernel(step, lambda x: self._kernel(as_compiled[x])).outcome(graph)
        if fault:
            raise MismatchError(
                f"@{graph.name} is wrong on the device: {self._stages.describe(*fault)}\n"
                "Every kernel is right alone, which points to the memory plan or the executor."
            )

    def _kernel(self, node: Node) -> Executable:
        """With its symbols, since the code for numbers would be other code."""
        graph = _alone(node)
        graph.sizes = dict(self.graph.sizes)
        with assuming(graph):
            kernel = self._load(graph, ())
        kernel.resize(self.sizes)
        return kernel


class _KernelByKernel(Replay):
    """Also runs each kernel on the device, from the operands that the reference gives it."""

    def __init__(self, step: RecordedStep, load: Callable[[Node], Executable]) -> None:
        super().__init__(step)
        self._load = load
        self._checked: set[Node] = set()

    def run_node(self, node: Node, inputs: Sequence[Array]) -> list[Array]:
        expected = super().run_node(node, inputs)
        if isinstance(node.op, ops.Fused) and node not in self._checked:
            self._checked.add(node)
            graph, found = _alone(node), self._load(node).run(inputs)
            if fault := disagreement(found, expected, graph, RecordedStep(inputs, ())):
                kernel = located(node.location, f"the kernel {headline(node)}")
                raise MismatchError(f"{kernel} is wrong: result {fault[0]} is {fault[1]}")
        return expected


def _alone(node: Node) -> Graph:
    copy = node.clone({value: value for value in node.inputs})
    copy.inputs = [value.clone() for value in node.inputs]
    return Graph("kernel", list(copy.inputs), [copy], list(copy.outputs))
