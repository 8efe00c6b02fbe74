"""What differs between two graphs, or two sets of tensors.

A diff of two stages' text is swamped: one new node renumbers all later values, and one new region
indents and renames all that is in it. So both graphs are listed flat, under shared names. A node
takes the name of the earlier graph's node that computes the same or, failing that, of the one that
it replaces. The lines that are then in only one listing are the difference.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Binding, Graph, Kind, Location, Node, Op, TensorType, Value
from gradloom.compiler.ir.printer import param_names, print_attributes, print_type
from gradloom.compiler.plan.steps import title
from gradloom.tools.inspection.summary import cell_of, nodes_in, within


@dataclass(frozen=True)
class Line:
    cell: str
    text: str


@dataclass(frozen=True)
class Count:
    op: str
    before: int
    after: int


@dataclass(frozen=True)
class GraphDiff:
    counts: list[Count]
    """Of the ops whose number changed."""
    removed: list[Line]
    added: list[Line]
    reordered: bool
    """Whether the lines that both have come in another order."""


@dataclass(frozen=True)
class TensorDiff:
    name: str
    before: str | None
    after: str | None
    """Its types. None where it is absent."""
    largest_change: float | None = None
    """None if the shapes differ, or if what changed is not finite."""


class _Computation(NamedTuple):
    op: Op
    types: tuple[TensorType, ...]
    operands: tuple[str, ...]


def diff_graphs(before: Graph, after: Graph, cell: str = "") -> GraphDiff:
    def listed(graph: Graph, names: _Names) -> list[Line]:
        return [x for x in _Listing(names).graph(graph) if within(x.cell, cell)]

    old = listed(before, names := _Names())
    # Equal nodes are found first, so that no new node takes the name of one that comes later.
    listed(after, equal := _InheritedNames(names))
    new = listed(after, _InheritedNames(names, [x for x in names.given if x not in equal.given]))
    (old_kept, removed), (new_kept, added) = _split(old, new), _split(new, old)
    reordered = list(dict.fromkeys(old_kept)) != list(dict.fromkeys(new_kept))
    return GraphDiff(_counts(before, after, cell), removed, added, reordered)


def _split(lines: list[Line], others: list[Line]) -> tuple[list[str], list[Line]]:
    """The text that the others have too, and the lines that they lack."""
    available, kept, own = Counter(x.text for x in others), [], []
    for line in lines:
        available[line.text] -= 1
        if available[line.text] >= 0:
            kept.append(line.text)
        else:
            own.append(line)
    return kept, own


def _counts(before: Graph, after: Graph, cell: str) -> list[Count]:
    old, new = (Counter(node.op.name for node in nodes_in(x, cell)) for x in (before, after))
    changed = [Count(op, old[op], new[op]) for op in old | new if old[op] != new[op]]
    return sorted(changed, key=lambda x: -abs(x.after - x.before))


class _Names:
    """A name for each distinct computation of one graph."""

    def __init__(self) -> None:
        self.given: dict[_Computation, str] = {}
        self.locations: dict[_Computation, Location | None] = {}
        self.numbers = Counter[str]()

    def of(self, node: Node, operands: Sequence[str]) -> str:
        computation = _Computation(node.op, tuple(x.type for x in node.outputs), tuple(operands))
        if computation not in self.given:
            self.given[computation] = self._choose(computation, node.location)
            self.locations[computation] = node.location
        return self.given[computation]

    def _choose(self, computation: _Computation, location: Location | None) -> str:
        op = computation.op.name
        self.numbers[op] += 1
        return f"%{op}.{self.numbers[op]}"


class _InheritedNames(_Names):
    """Takes an earlier graph's names: for an equal computation, or one of `vacant` for its heir."""

    def __init__(self, earlier: _Names, vacant: Iterable[_Computation] = ()) -> None:
        super().__init__()
        self.numbers = earlier.numbers.copy()
        self._free = dict(earlier.given)
        self._vacant: dict[Hashable, list[_Computation]] = defaultdict(list)
        for old in vacant:
            self._vacant[old.op.name, old.types, earlier.locations[old]].append(old)

    def _choose(self, computation: _Computation, location: Location | None) -> str:
        if computation in self._free:
            return self._free.pop(computation)
        # An heir has the same op, type and script line, and at most one new operand.
        operands, role = set(computation.operands), (computation.op.name, computation.types)
        rivals = (x for x in self._vacant[*role, location] if x in self._free)
        old = min(rivals, key=lambda x: len(operands.difference(x.operands)), default=None)
        if old and len(operands.difference(old.operands)) <= 1:
            return self._free.pop(old)
        return super()._choose(computation, location)


class _Listing:
    def __init__(self, names: _Names) -> None:
        self._names = names
        self._of: dict[Value, str] = {}

    def graph(self, graph: Graph) -> Iterator[Line]:
        for param, name in param_names(graph).items():
            self._of[param] = f"%{name}"
            kind = "state" if param in graph.state else f"input {graph.inputs.index(param)}"
            yield Line("", f"{kind} {self._of[param]}: {print_type(param)}")
        yield from self._body(graph)
        yield from (Line("", f"result {n} = {self._of[x]}") for n, x in enumerate(graph.results))
        for old, new in graph.updates.items():
            yield Line("", f"update {self._of[new]} -> {self._of[old]}")

    def _body(self, graph: Graph) -> Iterator[Line]:
        for node in graph.nodes:
            if isinstance(node.op, ops.Constant):
                self._of[node.output] = _literal(node.op.value)
            elif node.kind is Kind.KERNEL:
                yield from self._kernel(node)
            else:
                yield from self._node(node)

    def _kernel(self, node: Node) -> Iterator[Line]:
        """Fusion changes no value, so a kernel's results keep the names that they have inside."""
        (region,) = node.regions
        yield from self._region(node.bindings[0])
        self._of.update(zip(node.outputs, map(self._of.__getitem__, region.results), strict=True))
        results = ", ".join(self._of[x] for x in node.outputs)
        yield Line(cell_of(node), f"kernel {title(node)} -> {results}")

    def _node(self, node: Node) -> Iterator[Line]:
        operands = [self._of[x] for x in node.inputs]
        name, many = self._names.of(node, operands), len(node.outputs) > 1
        self._of.update({x: f"{name}#{n}" if many else name for n, x in enumerate(node.outputs)})
        text = f"{name} = {node.op.name}({', '.join(operands)}){print_attributes(node.op)}"
        types = ", ".join(map(print_type, node.outputs))
        yield Line(cell_of(node), f"{text} : {types}" if types else text)
        rows = node.op.rows(node)[0] if isinstance(node.op, ops.Scan) else []
        for number, region in enumerate(node.regions):
            yield from self._region(node.bindings[number], rows)
            results = ", ".join(self._of[x] for x in region.results)
            yield Line(cell_of(node), f"region {number} of {name} returns {results}")
        if isinstance(node.op, ops.Grad):
            # Its first results are the forward pass's, which autodiff leaves as they are.
            forward = [self._of[x] for x in node.regions[0].results]
            self._of.update(zip(node.outputs, forward, strict=False))

    def _region(self, binding: Binding, rows: Sequence[tuple[Value, Value]] = ()) -> Iterator[Line]:
        region = binding.region
        self._of.update({x: f"%{region.name}#{n}" for n, x in enumerate(region.params)})
        self._of.update({inner: self._of[outer] for inner, outer in binding.passed_in()})
        self._of.update({row: f"{self._of[sequence]}[turn]" for row, sequence in rows})
        yield from self._body(region)


def _literal(array: Array) -> str:
    """Constants are shown where they are used, since passes copy and merge them freely."""
    if array.ndim == 0:
        return str(array[()])
    return f"{TensorType.of(array)}#{hashlib.sha256(array.tobytes()).hexdigest()[:8]}"


def diff_tensors(
    before: Mapping[str, Array], after: Mapping[str, Array], cell: str = ""
) -> list[TensorDiff]:
    """Those that differ, matched by name."""
    names = [name for name in {**before, **after} if within(name, cell)]
    found = (_tensor_diff(name, before.get(name), after.get(name)) for name in names)
    return [x for x in found if x]


def _tensor_diff(name: str, old: Array | None, new: Array | None) -> TensorDiff | None:
    before, after = (None if x is None else str(TensorType.of(x)) for x in (old, new))
    if old is None or new is None or old.shape != new.shape:
        return TensorDiff(name, before, after)
    changed = (old != new) & ~(np.isnan(old) & np.isnan(new))
    if before == after and not changed.any():
        return None
    with np.errstate(all="ignore"):
        largest = float(np.abs(new[changed].astype(np.float64) - old[changed]).max(initial=0))
    return TensorDiff(name, before, after, largest if np.isfinite(largest) else None)
