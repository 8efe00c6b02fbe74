"""The device that interprets a graph with the ops' NumPy meanings."""

from collections.abc import Sequence

import numpy as np

from gradloom.compiler.ir import Graph
from gradloom.compiler.ir.dims import hint
from gradloom.compiler.ir.sizing import specialized
from gradloom.compiler.reference.interpreter import Interpreter
from gradloom.runtime.comm.world import world
from gradloom.runtime.devices.interface import Device, Loaded
from gradloom.runtime.state.device_array import Stored, on_host
from gradloom.runtime.state.queue import BatchQueue
from gradloom.runtime.state.state import State
from gradloom.runtime.system import memory
from gradloom.runtime.system.settings import Settings


class ReferenceDevice(Device):
    def load(self, graph: Graph, state: Sequence[State], options: Settings) -> Loaded:
        sizes = (hint(value.type.nbytes) for node in graph.walk() for value in node.outputs)
        memory.require(max(sizes, default=0), f"@{graph.name}")
        return _Interpreted(graph, state, self.statistics)


class _Interpreted(Loaded):
    def _run(self, inputs: Sequence[Stored], queue: BatchQueue | None) -> Sequence[Stored]:
        graph = specialized(self.graph, self.sizes) if self.graph.sizes else self.graph
        state = dict(zip(graph.state_params, self._state, strict=True))
        values = dict(zip(graph.inputs, on_host(inputs), strict=True))
        values.update((param, held.view) for param, held in state.items())
        exits = Interpreter(queue, communicator=world).run(
            graph, [values[param] for param in graph.params]
        )
        # Any exit may be a view of state or of an input, so all are copied before any is written.
        exits = [np.array(array, order="C") for array in exits]
        for param, array in zip(graph.updates, exits[len(graph.results) :], strict=True):
            state[param].write(array)
        return exits[: len(graph.results)]
