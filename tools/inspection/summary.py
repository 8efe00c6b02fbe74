"""What a graph or a set of tensors amounts to, as plain records.

Nodes inside regions count like any others: a loop's body once, and both sides of a branch. Only
the arithmetic of a scan is counted for each turn.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Graph, Kind, Node, Shape, TensorType, Value
from gradloom.compiler.ir.printer import param_names, print_sizes
from gradloom.compiler.ir.sizing import specialized
from gradloom.compiler.ops import cost
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.compiler.plan.buffers import plan_memory

_BUCKETS = ops.Bucket | ops.ReduceGradients | ops.ReduceQuantized | ops.AllToAll


@dataclass(frozen=True)
class Subtotal:
    """The part of a graph that one op or one cell has."""

    name: str
    nodes: int
    flops: int


@dataclass(frozen=True)
class ParameterSummary:
    name: str
    dtype: str
    shape: Shape
    bytes: int
    updated: bool


@dataclass(frozen=True)
class MemorySummary:
    """Bytes. The kernels' own scratch space depends on the processor, and is left out."""

    peak: int
    arena: int
    state: int
    constants: int
    """With what is computed once from state that the graph never updates."""


@dataclass(frozen=True)
class BucketSummary:
    op: str
    ranks: int
    tensors: int
    bytes: int
    cells: list[str]
    """Those that make its members."""


@dataclass(frozen=True)
class QuantizerSummary:
    cell: str
    type: str
    bits: int
    symmetric: bool
    narrow: bool
    per_channel: bool


@dataclass(frozen=True)
class TensorSummary:
    """The statistics are over the finite elements, and None if there are none."""

    name: str
    dtype: str
    shape: Shape
    bytes: int
    not_finite: int
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None


@dataclass
class Summary:
    name: str
    inputs: list[str]
    results: list[str]
    sizes: dict[str, int]
    """The example sizes of a symbolic graph, for which the numbers here hold."""
    guards: list[str]
    nodes: int
    kernels: int
    flops: int
    ops: list[Subtotal]
    cells: list[Subtotal]
    parameters: list[ParameterSummary]
    buckets: list[BucketSummary]
    quantizers: list[QuantizerSummary]


def at_example(graph: Graph) -> Graph:
    """With numbers for any symbols, so that what it takes can be counted."""
    return specialized(graph, graph.sizes) if graph.sizes else graph


def size_notes(graph: Graph) -> list[str]:
    note = f"FLOPs and bytes are counted at the example sizes {print_sizes(graph.sizes)}"
    return [note] if graph.sizes else []


def summarize(written: Graph, cell: str = "") -> Summary:
    graph = at_example(written)
    nodes = nodes_in(graph, cell)
    turns = dict(cost.turns(graph))
    work = {x: turns[x] * own_flops(x) for x in nodes if x.kind is not Kind.KERNEL}
    return Summary(
        graph.name,
        inputs=[str(x.type) for x in written.inputs],
        results=[str(x.type) for x in written.results],
        sizes=written.sizes,
        guards=list(map(str, written.guards)),
        nodes=len(work),
        kernels=len(nodes) - len(work),
        flops=sum(work.values()),
        ops=shares(work, lambda node: node.op.name),
        cells=shares({node: n for node, n in work.items() if cell_of(node)}, cell_of),
        parameters=parameters(graph, cell),
        buckets=buckets(graph, cell),
        quantizers=quantizers(written, cell),
    )


def cell_of(node: Node) -> str:
    return node.location.scope if node.location else ""


def within(path: str, cell: str) -> bool:
    """Whole parts of the path must match, but anywhere, since wrappers add parts in front."""
    return not cell or f".{cell}." in f".{path}."


def nodes_in(graph: Graph, cell: str = "") -> list[Node]:
    return [node for node in graph.walk() if within(cell_of(node), cell)]


def own_flops(node: Node) -> int:
    """Without those of its regions, so that a sum over `Graph.walk` counts each once."""
    return 0 if node.regions else cost.flops(node)


def shares(work: Mapping[Node, int], name_of: Callable[[Node], str]) -> list[Subtotal]:
    """The most arithmetic first, then the most nodes."""
    counts, flops = Counter(map(name_of, work)), Counter[str]()
    for node, own in work.items():
        flops[name_of(node)] += own
    found = (Subtotal(name, count, flops[name]) for name, count in counts.items())
    return sorted(found, key=lambda x: (-x.flops, -x.nodes))


def parameters(graph: Graph, cell: str = "") -> list[ParameterSummary]:
    """The graph's state. A cell's is what bears its name, and what its nodes read."""
    outermost: dict[Value, Value] = {}
    for node in graph.walk():
        passed = [pair for binding in node.bindings for pair in binding.passed_in()]
        passed += node.op.rows(node)[0] if isinstance(node.op, ops.Scan) else []
        outermost.update({x: outermost.get(y, y) for x, y in passed})
    readers = (node for node in nodes_in(graph, cell) if not node.regions)
    read = {outermost.get(x, x) for node in readers for x in node.inputs}
    return [
        ParameterSummary(name, str(x.dtype), x.shape, x.type.nbytes, x in graph.updates)
        for x, name in param_names(graph).items()
        if x in graph.state and (x in read or within(name, cell))
    ]


def memory(graph: Graph) -> MemorySummary:
    """What the CPU device plans. A graph that has no kernels yet is first compiled that far."""
    graph = at_example(graph)
    if not any(node.kind is Kind.KERNEL for node in graph.walk()):
        graph = run_passes(graph, [*graph_passes(), *LOWERING])
    plan = plan_memory(graph)
    state = sum(x.type.nbytes for x in plan.state)
    constants = sum(x.type.nbytes for x in plan.invariant.difference(plan.state))
    return MemorySummary(plan.arena_bytes + state + constants, plan.arena_bytes, state, constants)


def buckets(graph: Graph, cell: str = "") -> list[BucketSummary]:
    """The messages that carry gradients, or before there are any, the marks that ask for them."""
    found = []
    for node in graph.walk():
        if isinstance(op := node.op, _BUCKETS):
            members = node.inputs[: op.count if isinstance(op, ops.ReduceQuantized) else None]
            cells = list(dict.fromkeys(filter(None, map(_maker, members))))
            size = sum(x.type.nbytes for x in members)
            if any(within(path, cell) for path in (cell_of(node), *cells)):
                found.append(BucketSummary(op.name, op.ranks, len(members), size, cells))
    return found


def _maker(value: Value) -> str:
    """The cell that computes a value. A kernel may serve several, so look inside."""
    node = value.node
    if node and node.kind is Kind.KERNEL:
        node = node.regions[0].results[node.outputs.index(value)].node
    return cell_of(node) if node else ""


def quantizers(graph: Graph, cell: str = "") -> list[QuantizerSummary]:
    """None are left once `decompose` has spelled them out."""
    return [
        QuantizerSummary(
            cell_of(x), str(x.inputs[0].type), op.bits, op.symmetric, op.narrow, op.axis >= 0
        )
        for x in nodes_in(graph, cell)
        if isinstance(op := x.op, ops.Quantizer | ops.FakeQuant)
    ]


def tensors(arrays: Mapping[str, Array], cell: str = "") -> list[TensorSummary]:
    return [tensor(name, array) for name, array in arrays.items() if within(name, cell)]


def tensor(name: str, array: Array) -> TensorSummary:
    type, finite = TensorType.of(array), array[np.isfinite(array)].astype(np.float64)
    facts = name, str(type.dtype), type.shape, type.nbytes, array.size - finite.size
    if not finite.size:
        return TensorSummary(*facts)
    # Scaled, so that no square of a diverged float64 overflows.
    scale = float(np.abs(finite).max()) or 1.0
    mean, std = (float(x(finite / scale)) * scale for x in (np.mean, np.std))
    return TensorSummary(*facts, float(finite.min()), float(finite.max()), mean, std)
