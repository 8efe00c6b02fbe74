"""Runs every rank's share of a graph in one process, with a thread for each. It serves checks."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import MismatchError
from gradloom.compiler.ir import Array, Graph, Node, Value
from gradloom.compiler.ir.slicing import Mesh, Slicing
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.sharding.partition import partition_request, take_share
from gradloom.compiler.reference.communicator import Replicas, collective_result
from gradloom.compiler.reference.interpreter import Interpreter


class _Rank(Replicas):
    """All ranks reach each collective together, whatever their groups."""

    def __init__(self, number: int, posts: list[Array], barrier: threading.Barrier) -> None:
        self._number, self._posts, self._barrier = number, posts, barrier

    def _members(self, node: Node) -> Sequence[int]:
        assert isinstance(node.op, ops.GroupOp)
        return node.op.members or range(node.op.ranks)

    def rank(self, node: Node) -> int:
        return self._members(node).index(self._number)

    def exchange(self, node: Node, operand: Array) -> Array:
        assert isinstance(node.op, ops.Collective)
        self._posts[self._number] = operand
        self._barrier.wait()
        operands = [self._posts[member] for member in self._members(node)]
        self._barrier.wait()
        return collective_result(node.op, operands, self.rank(node))


class Ranks:
    """All the shares of a graph that has a `partition` mark."""

    def __init__(self, whole: Graph) -> None:
        request = partition_request(whole)
        assert request and isinstance(request.op, ops.Partition)
        self._whole, self.graphs, context = whole, list[Graph](), PassContext()
        for number in range(request.op.ranks):
            own = whole.clone()
            own.nodes[whole.nodes.index(request)].op = replace(request.op, rank=number)
            self.slicings = take_share(own, context)
            self.graphs.append(own)

    def run(self, arguments: Sequence[Array], notify: Callable[[str], None]) -> list[Array]:
        """The whole graph's results and updates, from its arguments."""
        count = len(self.graphs)
        posts, barrier = [np.empty(0)] * count, threading.Barrier(count)

        def run_one(number: int) -> list[Array]:
            try:
                rank = _Rank(number, posts, barrier)
                return self._exits(number, arguments, Interpreter(None, notify, rank))
            except Exception as error:
                failures.append(error)
                barrier.abort()
                return []

        failures: list[Exception] = []
        with ThreadPoolExecutor(count) as threads:
            outcomes = list(threads.map(run_one, range(count)))
        if failures:
            raise failures[0]
        whole, mesh = self._whole, Mesh(count)
        held = dict(zip(whole.params, self.slicings, strict=True))
        slicings = [Slicing.whole(mesh, x.rank) for x in whole.results]
        slicings += [held[param] for param in whole.updates]
        return list(map(_joined, whole.exits, slicings, zip(*outcomes, strict=True)))

    def _exits(self, rank: int, arguments: Sequence[Array], machine: Interpreter) -> list[Array]:
        """Those of the whole graph, which may have updates that simplify found to do nothing."""
        graph, pairs = self.graphs[rank], zip(arguments, self.slicings, strict=True)
        own = [np.asarray(x[slicing.box(x.shape, rank)]) for x, slicing in pairs]
        exits, count = machine.run(graph, own), len(graph.results)
        values = dict(zip(graph.params, own, strict=True))
        values.update(zip(graph.updates, exits[count:], strict=True))
        final = dict(zip(self._whole.params, values.values(), strict=True))
        return [*exits[:count], *(final[param] for param in self._whole.updates)]


def _joined(value: Value, slicing: Slicing, parts: Sequence[Array]) -> Array:
    whole = np.empty(value.shape, value.dtype.numpy)
    boxes = [slicing.box(value.shape, rank) for rank in range(len(parts))]
    for box, part in zip(boxes, parts, strict=True):
        whole[box] = part
    if any(whole[box].tobytes() != x.tobytes() for box, x in zip(boxes, parts, strict=True)):
        raise MismatchError(f"ranks that have the same slice of {value} disagree on it")
    return whole
