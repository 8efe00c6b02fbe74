"""Runs one rank's share of a graph, and divides the state among the ranks as that needs."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import CommunicationError, UnsupportedError
from gradloom.compiler.ir import Builder, Graph
from gradloom.compiler.ir.printer import structure
from gradloom.compiler.ir.slicing import Slicing
from gradloom.compiler.passes.context import Pass, PassContext
from gradloom.compiler.passes.sharding.partition import partition_request, take_share
from gradloom.runtime.comm.parts import from_rank
from gradloom.runtime.comm.world import Purpose, world
from gradloom.runtime.devices.interface import Executable, Wrapper
from gradloom.runtime.state.state import State
from gradloom.runtime.system.job import current_job

Compile = Callable[[Graph, Sequence[str | Pass], Callable[[], Sequence[State]]], Executable]
"""Runs the passes on a graph, and only then asks for its state."""


def is_spread(graph: Graph, state: Sequence[State]) -> bool:
    """Whatever reads a sharded parameter is, even if it does not ask to be."""
    return bool(partition_request(graph)) or any(isinstance(x.cut, Slicing) for x in state)


class Partitioned(Wrapper):
    """Compiling leaves the state as it is, so that it can be done for a pretended rank."""

    def __init__(
        self, graph: Graph, state: Sequence[State], passes: Sequence[str | Pass], compile: Compile
    ) -> None:
        if "partition" not in passes and graph.params:
            raise UnsupportedError(f"@{graph.name} is sharded, and needs the pass 'partition'")
        self._whole, self._wholes, self._passes, self._compile = graph, list(state), passes, compile
        self._slicings, self._parts = list[Slicing](), list[State]()
        super().__init__(self._prepare())

    @property
    def is_stale(self) -> bool:
        """It compiles again by itself."""
        return False

    def _prepare(self) -> Executable:
        marked = self._marked = _marked(self._whole, self._wholes)
        self._started = False

        def partition(graph: Graph, context: PassContext) -> None:
            of_param = dict(zip(marked.params, take_share(graph, context), strict=True))
            self._slicings = [of_param[param] for param in marked.state_params]
            self._parts = list(map(_part, self._wholes, self._slicings))

        passes = [partition if entry == "partition" else entry for entry in self._passes]
        return self._compile(marked, passes, lambda: self._parts)

    def _before_run(self) -> None:
        pairs = zip(self._wholes, self._parts, strict=True)
        if any(state.cut and state.held is not part for state, part in pairs):
            self._wrap(self._prepare())
        if not self._started:
            self._start()

    def _start(self) -> None:
        """The ranks compute one network, so all take rank 0's weights and random seeds."""
        world.agree(_purpose(self._marked))
        for state, slicing, part in zip(self._wholes, self._slicings, self._parts, strict=True):
            if not state.cut:
                state.write(from_rank(0, state.view))
                if part is not state:
                    state.divide(slicing, part)
        self._started = True


def _part(state: State, slicing: Slicing) -> State:
    if state.cut or not slicing.used:
        return state.held
    return State(np.zeros(slicing.local(state.type).shape, state.type.dtype.numpy))


def _marked(graph: Graph, state: Sequence[State]) -> Graph:
    graph, job = graph.clone(), current_job()
    with Builder(graph):
        if not partition_request(graph):
            ops.Partition(job.size, rank=job.rank).emit()
        for param, held in zip(graph.state_params, state, strict=True):
            if isinstance(held.cut, Slicing):
                ops.Held(held.cut.axes).emit(param)
    return graph


def _purpose(marked: Graph) -> Purpose:
    """Ranks with other shapes or constants would compute parts of different things."""
    graph, size = marked.clone(), current_job().size
    request = partition_request(graph)
    assert request and isinstance(request.op, ops.Partition)
    if request.op.ranks != size:
        raise CommunicationError(
            f"@{graph.name} is partitioned for {request.op.ranks} ranks, but the job has {size}"
        )
    request.op = replace(request.op, rank=0)
    mark = hashlib.sha256(structure(graph).encode()).hexdigest()
    inputs = ", ".join(str(x.type) for x in graph.inputs)
    return Purpose(
        f"the first run of a sharded network (fingerprint {mark[:6]}) on ({inputs})", mark
    )
