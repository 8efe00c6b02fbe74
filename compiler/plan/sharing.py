"""Which nodes run the same kernel.

Repeated layers give equal regions. The steps of a loop that was written out differ in where their
slices start, so their kernel has symbols there, which each node fills in with its arguments.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Node
from gradloom.compiler.ir.dims import Dim, symbol
from gradloom.compiler.ir.printer import structure
from gradloom.compiler.ops import outlines


@dataclass(frozen=True)
class SharedKernel:
    region: Graph
    starts: dict[Node, dict[str, Dim]]
    """For each node that runs it, the values of the symbols that only its region has."""

    @property
    def nodes(self) -> list[Node]:
        return list(self.starts)


Kernels = Mapping[str, SharedKernel]
"""By their regions' structure, in the order of their numbers."""


def shared_kernels(graph: Graph) -> Kernels:
    families: dict[Hashable, list[Node]] = defaultdict(list)
    nodes = list(_kernels_in(graph))
    for node in nodes:
        numbers = (x.op for x in node.regions[0].nodes if outlines.is_number(x.op))
        parts = (structure(x) for part in node.regions[0].nodes for x in part.regions)
        families[outlines.kernel_outline(node.regions[0]), *numbers, *parts].append(node)
    kernels = [kernel for family in families.values() for kernel in _shared(family)]
    position = {node: number for number, node in enumerate(nodes)}
    kernels.sort(key=lambda kernel: position[next(iter(kernel.starts))])
    found: dict[str, SharedKernel] = {}
    for kernel in kernels:  # Attributes that are NaN differ, and have the same text.
        found.setdefault(structure(kernel.region), kernel).starts.update(kernel.starts)
    return found


def _kernels_in(graph: Graph) -> Iterator[Node]:
    """Without the parts of merged ones."""
    for node in graph.nodes:
        if isinstance(node.op, ops.Fused):
            yield node
        else:
            yield from (kernel for region in node.regions for kernel in _kernels_in(region))


def restricted(kernels: Kernels, keeps: Callable[[Node], bool]) -> Kernels:
    parts = ((key, {n: x for n, x in k.starts.items() if keeps(n)}) for key, k in kernels.items())
    return {key: replace(kernels[key], starts=starts) for key, starts in parts if starts}


def _shared(family: Sequence[Node]) -> list[SharedKernel]:
    equal: dict[tuple[Dim, ...], list[Node]] = defaultdict(list)
    starts = {node: _starts(node.regions[0]) for node in family}
    for node in family:
        equal[starts[node]].append(node)
    if len(equal) < outlines.LEAST_ALIKE:
        return [SharedKernel(x[0].regions[0], {node: {} for node in x}) for x in equal.values()]
    # Starts that always agree get one symbol, so that their addresses are computed once.
    names: dict[tuple[Dim, ...], str] = {}
    places: dict[str, int] = {}
    general: list[Dim] = []
    for place, column in enumerate(zip(*equal, strict=True)):
        if len(set(column)) == 1:
            general.append(column[0])
        else:
            places[name := names.setdefault(column, f"start.{len(names)}")] = place
            general.append(symbol(name) - 1)  # A symbol is positive.
    values = {x: {name: starts[x][n] + 1 for name, n in places.items()} for x in family}
    return [SharedKernel(_with_starts(family[0].regions[0], general), values)]


def _starts(region: Graph) -> tuple[Dim, ...]:
    return tuple(
        n for x in region.nodes if isinstance(x.op, ops.Slice | ops.Pad) for n in x.op.start
    )


def _with_starts(region: Graph, starts: Sequence[Dim]) -> Graph:
    copy, remaining = region.clone(), iter(starts)
    for node in copy.nodes:
        if isinstance(node.op, ops.Slice | ops.Pad):
            node.op = replace(node.op, start=tuple(next(remaining) for _ in node.op.start))
    return copy
