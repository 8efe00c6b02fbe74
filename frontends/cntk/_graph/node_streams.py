"""The random numbers of the nodes that draw any. Each has a stream of its own."""

import math
from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value
from gradloom.frontends.cntk._graph.nodes import FunctionNode, nested_nodes
from gradloom.frontends.cntk.initializer import _next_generator
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.common.tracing.trace import read_state, write_state
from gradloom.runtime.system.job import current_job

RANDOM_OPS = ("Dropout", "RandomDistribution", "RandomSample")
_NEXT_LAP = 0x9E3779B9


class ElementStream(RandomStream):
    """It counts numbers and not draws, so two draws give what one of twice the size would."""

    def uniform(self, shape: Shape) -> Value:
        seed = read_state(self._seed, "random_seed")
        start, count = read_state(self._counter, "random_counter"), math.prod(shape)
        end = start + ops.constant(count, DType.U32)
        write_state(self._counter, end)
        # Once the counter has gone round, the same seed would repeat its numbers.
        write_state(self._seed, ops.select(end < start, seed + _NEXT_LAP, seed))
        places = ops.reshape(ops.Iota(count, DType.U32)(), shape) + start
        return ops.RandomUniform.at(places, seed, ops.constant(0, DType.U32))


def random_nodes(outputs: Sequence[Variable]) -> list[FunctionNode]:
    return [node for node in nested_nodes(outputs) if node.op in RANDOM_OPS]


def seed_of(node: FunctionNode) -> int:
    """The script's, or else one that is chosen when it is first needed."""
    if node.attributes["seed"] is not None:
        return int(node.attributes["seed"])
    if node.chosen_seed is None:
        node.chosen_seed = int(_next_generator().integers(2**31))
    return node.chosen_seed


def stream_of(node: FunctionNode) -> RandomStream:
    if node.random is None:
        resume(node, seed_of(node), node.attributes.get("drawn", 0))
    stream: RandomStream = node.random
    return stream


def resume(node: FunctionNode, seed: int, drawn: int) -> None:
    """From rank 0's position. The ranks draw alike only where a script has seeded its numbers."""
    if node.random is None:
        node.random = (ElementStream if node.op == "RandomDistribution" else RandomStream)(0)
    is_shared = node.op != "Dropout" and node.attributes["seed"] is not None
    node.random.seek(seed if is_shared else seed + current_job().rank, drawn)
