"""Runs one rank's share of a graph, and divides the state among the ranks as that needs."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import CommunicationError, UnsupportedError
from gradloom.compiler.ir import Array, Builder, Graph
from gradloom.compiler.ir.printer import structure
from gradloom.compiler.ir.slicing import Slicing
from gradloom.compiler.passes.sharding.partition import partition_request
from gradloom.runtime.comm.parts import from_rank
from gradloom.runtime.comm.world import Purpose, world
from gradloom.runtime.devices.interface import Executable, Statistics
from gradloom.runtime.state.queue import BatchQueue
from gradloom.runtime.state.state import State
from gradloom.runtime.system.job import current_job

Placing = Callable[[Sequence[Slicing]], Sequence[State]]
"""Gives the state for a rank's graph, given how the whole graph's parameters are spread."""


def is_spread(graph: Graph, state: Sequence[State]) -> bool:
    """Whatever reads a sharded parameter is, even if it does not ask to be."""
    return bool(partition_request(graph)) or any(isinstance(x.cut, Slicing) for x in state)


class Partitioned(Executable):
    """Compiling leaves the state as it is, so that it can be done for a pretended rank."""

    def __init__(
        self, graph: Graph, state: Sequence[State], compile: Callable[[Graph, Placing], Executable]
    ) -> None:
        self._whole, self._wholes, self._compile = graph, list(state), compile
        self._prepare()
        super().__init__(self._inner.graph, (), Statistics())

    def _prepare(self) -> None:
        self._marked = _marked(self._whole, self._wholes)
        self._inner = self._compile(self._marked, self._place)
        self.graph, self._started = self._inner.graph, False

    def _place(self, slicings: Sequence[Slicing]) -> list[State]:
        if not slicings and self._marked.params:
            raise UnsupportedError(
                f"@{self._whole.name} is sharded, and needs the pass 'partition'"
            )
        of_param = dict(zip(self._marked.params, slicings, strict=True))
        self._slicings = [of_param[param] for param in self._marked.state_params]
        self._parts = list(map(_part, self._wholes, self._slicings))
        self._divisions_seen = State.divisions
        return self._parts

    def _run(self, inputs: Sequence[Array], queue: BatchQueue | None) -> list[Array]:
        if self._divisions_seen != State.divisions:
            pairs = zip(self._wholes, self._parts, strict=True)
            if any(state.cut and state.held is not part for state, part in pairs):
                self._prepare()
        if not self._started:
            self._start()
        self._divisions_seen = State.divisions
        return self._inner.run(inputs, queue)

    def _start(self) -> None:
        """The ranks compute one network, so all take rank 0's weights and random seeds."""
        world.agree(_purpose(self._marked))
        for state, slicing, part in zip(self._wholes, self._slicings, self._parts, strict=True):
            if not state.cut:
                state.write(from_rank(0, state.view))
                if part is not state:
                    state.divide(slicing, part)
        self._started = True

    def listings(self) -> dict[str, str]:
        return self._inner.listings()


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
