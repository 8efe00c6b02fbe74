"""Lets small kernels share launches, which cost a GPU more than their work does.

All other nodes keep their order. Small kernels wait until one of those needs them, and whichever
others are ready by then go in the same launches. A kernel may even share a launch with those that
it reads, if all are so tiny that one block can run them in turn.
"""

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Graph, Kind, Node, Value
from gradloom.compiler.ir.dims import is_symbolic
from gradloom.compiler.ops.in_place import works_in_place
from gradloom.compiler.ops.row_space import row_space_of
from gradloom.compiler.ops.scan import is_scanned_reshape
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.lowering.schedule import overwritten_tables, tied_regions

_TINY = 2048
"""Elements. It is also the most that one warp is given to reduce."""
_LONGEST_CHAIN, _IDLE_CHAIN = 16, 4
"""A chain that nothing waits for yet should not make its launch last longer."""
_MOST_PARTS, _MOST_VALUES = 96, 320
"""So that the arguments take about 4 kB at most."""
_LOOKAHEAD = 512
_Ties = Sequence[tuple[Value, Value]]
"""State or a loop's variables, and the values that replace them."""


def merge_kernels(graph: Graph, context: PassContext) -> None:
    ties = list(graph.updates.items())
    graph.updates = dict(_merge(graph, ties, _prepared(graph), context.target.launch_bytes))


def _merge(graph: Graph, ties: _Ties, prepared: Container[Node], most_bytes: int) -> _Ties:
    """Gives the ties as they are afterwards."""
    for region, carried in tied_regions(graph):
        region.results[: len(carried)] = [new for _, new in _merge(region, carried, (), most_bytes)]
    ties = list(_with_late_copies(graph, ties, most_bytes))
    users, exits = graph.users(), set(graph.exits)
    small = (x for x in graph.nodes if _is_small(x, most_bytes) and x not in prepared)
    waiting = {x: None for x in small if not is_scanned_reshape(x, users, exits)}
    before = _predecessors(graph, ties)
    position = {node: number for number, node in enumerate(graph.nodes)}
    constants = [x for x in graph.nodes if isinstance(x.op, ops.Constant)]
    fixed = [x for x in graph.nodes if x not in waiting and not isinstance(x.op, ops.Constant)]
    graph.nodes, done = constants, set(constants)

    def launch(needed: list[Node]) -> None:
        while needed:
            merger = _Merger(before, done)
            merger.take(needed, _LONGEST_CHAIN)
            merger.take(list(islice(waiting, _LOOKAHEAD)), max(merger.longest, _IDLE_CHAIN))
            done.update(merger.parts)
            for part in merger.parts:
                del waiting[part]
            launches.append(merger.parts)
            needed = [node for node in needed if node not in done]

    launches: list[list[Node]] = []
    for node in fixed:
        launch(sorted(_ancestors(node, before, waiting), key=position.__getitem__))
        launches.append([node])
        done.add(node)
    launch(list(waiting))
    graph.nodes += map(_as_one, launches)
    return ties


def _is_small(node: Node, most_bytes: int) -> bool:
    """A symbolic size may grow beyond what the kernel's share of the launch can take."""
    if node.kind is not Kind.KERNEL or node.on_host:
        return False
    inner = node.regions[0].nodes
    kinds = {x.kind for x in inner if not isinstance(x.op, ops.Copy)}
    if kinds & {Kind.PRODUCT, Kind.OPAQUE, Kind.KERNEL}:
        return False
    if row_space_of(node.regions[0]) or any(is_symbolic(x.type.size) for x in _values(node)):
        return False
    reductions = ((x.inputs[0].shape, x.op.axes) for x in inner if isinstance(x.op, ops.Reduce))
    if any(math.prod(shape[axis] for axis in axes) > _TINY for shape, axes in reductions):
        return False
    return sum(x.type.nbytes for x in (*node.inputs, *node.outputs)) < most_bytes


def _values(kernel: Node) -> Iterator[Value]:
    yield from kernel.inputs
    yield from (value for node in kernel.regions[0].nodes for value in node.outputs)


def _is_tiny(kernel: Node) -> bool:
    return all(value.type.size <= _TINY for value in _values(kernel))


def _prepared(graph: Graph) -> set[Node]:
    """Kernels that read only what never changes. The plan runs them once, so they stay apart."""
    fixed, exits, found = graph.state - set(graph.updates), set(graph.exits), set()
    for node in graph.nodes:
        is_pure = node.kind is Kind.KERNEL and exits.isdisjoint(node.outputs)
        if isinstance(node.op, ops.Constant) or (is_pure and fixed.issuperset(node.inputs)):
            fixed.update(node.outputs)
            found.add(node)
    return found


def _with_late_copies(graph: Graph, ties: _Ties, most_bytes: int) -> Iterator[tuple[Value, Value]]:
    """The plan moves a value that is made too early by a call of its own. A kernel can merge."""
    position = {node: number for number, node in enumerate(graph.nodes)}
    users = graph.users()

    def is_early(old: Value, new: Value, maker: Node) -> bool:
        if maker.on_host or maker.overwritten:
            return False
        is_read_later = any(position[reader] > position[maker] for reader in users[old])
        return is_read_later or (old in maker.inputs and not works_in_place(maker, old, new))

    for old, new in ties:
        maker, nbytes = new.node, 2 * new.type.nbytes
        is_small = not is_symbolic(nbytes) and nbytes < most_bytes
        if not (maker and is_small and maker.kind is Kind.KERNEL and is_early(old, new, maker)):
            yield old, new
            continue
        body = Graph("kernel", [new.clone()])
        with Builder(body).like(maker):
            body.results = [ops.Copy()(body.params[0])]
        body.results[0].layout = old.layout
        graph.nodes.append(
            Node(ops.Fused(), [new], [body.results[0].clone()], [body], maker.location)
        )
        yield old, graph.nodes[-1].output


def _predecessors(graph: Graph, ties: _Ties) -> dict[Node, set[Node]]:
    """What makes a node's operands, and what the schedule put before it to keep state in place."""
    position = {node: number for number, node in enumerate(graph.nodes)}
    users = graph.users()
    before = {node: {x.node for x in node.inputs if x.node} for node in graph.nodes}
    writers = set()
    for old, new in (*ties, *overwritten_tables(graph, ties)):
        if new.node:
            before[new.node].update(x for x in users[old] if position[x] < position[new.node])
            writers.add(new.node)
    last_effect: list[Node] = []
    for node in graph.nodes:
        before[node].update(last_effect if node in writers else ())
        last_effect = [node] if node.effectful else last_effect
    return before


def _ancestors(
    node: Node, before: Mapping[Node, set[Node]], among: Mapping[Node, None]
) -> set[Node]:
    found, pending = set(), [node]
    while pending:
        more = [x for x in before[pending.pop()] if x in among and x not in found]
        found.update(more)
        pending += more
    return found


class _Merger:
    """Gathers the parts of one launch."""

    def __init__(self, before: Mapping[Node, set[Node]], done: set[Node]) -> None:
        self._before, self._done = before, done
        self.parts: list[Node] = []
        self._chains: dict[Node, set[Node]] = {}
        self._values: set[Value] = set()

    @property
    def longest(self) -> int:
        return max(map(len, self._chains.values()))

    def take(self, kernels: Iterable[Node], longest: int) -> None:
        for kernel in kernels:
            if len(self.parts) >= _MOST_PARTS or len(self._values) >= _MOST_VALUES:
                return
            chain = None if kernel in self._chains else self._chain_ending_in(kernel)
            if chain and len(chain) <= longest:
                self.parts.append(kernel)
                self._chains.update(dict.fromkeys(chain, chain))
                self._values.update(kernel.inputs, kernel.outputs)

    def _chain_ending_in(self, kernel: Node) -> set[Node] | None:
        """None if it cannot run in this launch."""
        pending = self._before[kernel] - self._done
        if not pending:
            return {kernel}
        if not all(x in self._chains for x in pending):
            return None
        makers = (x.node for x in kernel.inputs if x.node in pending)
        chain = {kernel}.union(*(self._chains[x] for x in makers))
        return chain if chain >= pending and all(map(_is_tiny, (kernel, *pending))) else None


def _as_one(parts: Sequence[Node]) -> Node:
    if len(parts) == 1:
        return parts[0]
    outputs = [value for part in parts for value in part.outputs]
    made = set(outputs)
    mapping = {x: x.clone() for part in parts for x in part.inputs if x not in made}
    inputs, body = list(mapping), Graph("kernel", list(mapping.values()))
    body.nodes = [part.clone(mapping) for part in parts]
    body.results = [mapping[value] for value in outputs]
    return Node(ops.Fused(), inputs, outputs, [body], parts[0].location)
