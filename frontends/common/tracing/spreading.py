"""Tracing a call that all ranks make together, as the one whole computation that it is."""

from dataclasses import dataclass
from functools import cached_property

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Builder, Graph, Node, Value
from gradloom.frontends.common.script.location import script_location
from gradloom.frontends.common.tracing.known import Known
from gradloom.runtime.comm.world import world


class _WholeBatch(Known):
    """All ranks' rows. They travel only if Python reads a value that depends on them."""

    def __init__(self, own: Known, ranks: int) -> None:
        Value.__init__(self, own.type.with_shape((own.shape[0] * ranks, *own.shape[1:])))
        self._own, self._ranks = own, ranks

    @cached_property
    def array(self) -> Array:  # type: ignore[override]
        gather = Node(ops.AllGather(self._ranks), (), (), (), script_location())
        return world.exchange(gather, self._own.array)


@dataclass(frozen=True)
class Spread:
    request: ops.Partition
    batched: bool
    """Whether the first axis of each argument that has one is the batch."""
    optional: bool
    """Whether a graph with no state and no strategy stays the rank's own business."""

    def suits(self, graph: Graph) -> bool:
        has_strategy = any(isinstance(node.op, ops.Shard) for node in graph.walk())
        return not self.optional or bool(graph.state) or has_strategy

    def whole(self, argument: Known) -> Known:
        is_part = self.batched and self.request.split and argument.rank
        return _WholeBatch(argument, self.request.ranks) if is_part else argument

    def mark(self, graph: Graph, arguments: int) -> None:
        batch = [x for x in graph.inputs[:arguments] if self.batched and x.rank]
        with Builder(graph, script_location()):
            self.request.emit(*batch)
        graph.nodes.insert(0, graph.nodes.pop())
