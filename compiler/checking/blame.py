"""Follows a wrong value back to the node that is to blame for it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.checking.replay import RecordedStep, Replay
from gradloom.compiler.ir import Array, Graph, Node, TensorType, Value, located

_PROBES = 61
_CLOSE = 1e-3


@dataclass(frozen=True, eq=False)
class _Sketch:
    """Enough of a tensor to recognize it by. Keeping every tensor would take too much memory."""

    type: TensorType
    probes: Array
    """Sums over stretches, which see any change of size, and samples, which see one of order."""
    scale: Array
    has_nan: bool
    has_infinity: bool

    @staticmethod
    def of(array: Array) -> "_Sketch":
        flat = np.ravel(array).astype(float)
        finite = np.where(np.isfinite(flat), flat, 0)
        starts = np.unique(np.linspace(0, flat.size, _PROBES, endpoint=False, dtype=int))
        sums, sizes = (np.add.reduceat(np.append(x, 0), starts) for x in (finite, abs(finite)))
        largest = np.full(len(starts), abs(finite).max(initial=0))
        probes = np.concatenate([sums, np.append(finite, 0)[starts]])
        flags = bool(np.isnan(flat).any()), bool(np.isinf(flat).any())
        return _Sketch(TensorType.of(array), probes, np.concatenate([sizes, largest]), *flags)

    def resembles_any(self, others: Array) -> bool:
        """`others` has a row of probes for each tensor."""
        return bool((np.abs(self.probes - others) <= _CLOSE * self.scale).all(-1).any())


@dataclass(frozen=True, eq=False)
class _Made:
    """A tensor of one run, and where it came from."""

    order: int
    sketch: _Sketch
    value: Value
    node: Node | None = None
    operands: Sequence["_Made"] = ()

    def __str__(self) -> str:
        name = f"%{self.value.name}" if self.value.name else ""
        if self.node is None:
            return name or "an input"
        return located(self.node.location, f"{name}{' = ' * bool(name)}{self.node}")


class _Scanning(NamedTuple):
    op: ops.Scan
    sequences: Sequence[_Made]
    stacked: Sequence[list[_Made]]
    """For each stack, its rows so far."""


class _History(Replay):
    """Regions pass arrays on as they are, so following arrays sees through all of them.

    The exceptions are a scan's slices and stacks. A slice stands for its whole sequence.
    """

    def __init__(self, graph: Graph, step: RecordedStep, input_values: Sequence[Value]) -> None:
        super().__init__(step)
        self.made: list[_Made] = []
        self._by_array: dict[int, _Made] = {}
        self._scans: dict[Graph, _Scanning] = {}
        """By their bodies."""
        given = [*step.inputs, *step.state]
        for value, array in zip([*input_values, *graph.state_params], given, strict=True):
            self._note(array, value)
        self.exits = [self._by_array[id(array)] for array in self.outcome(graph)]

    def _note(self, array: Array, value: Value, *origin: Node | Sequence[_Made]) -> None:
        self.made.append(_Made(len(self.made), _Sketch.of(array), value, *origin))  # type: ignore[arg-type]
        self._by_array[id(array)] = self.made[-1]

    def run(self, graph: Graph, arguments: Sequence[Array]) -> list[Array]:
        if graph not in self._scans:
            return super().run(graph, arguments)
        op, sequences, stacked = self._scans[graph]
        self._by_array.update(zip(map(id, op.split(arguments).sequences), sequences, strict=True))
        results = super().run(graph, arguments)
        for rows, array in zip(stacked, results[op.carried :], strict=True):
            rows.append(self._by_array[id(array)])
        return results

    def run_node(self, node: Node, inputs: Sequence[Array]) -> list[Array]:
        if not isinstance(op := node.op, ops.Scan):
            return super().run_node(node, inputs)
        sequences = [self._by_array[id(array)] for array in op.split(inputs).sequences]
        stacks = node.outputs[op.carried :]
        scanning = self._scans[node.regions[0]] = _Scanning(op, sequences, [[] for _ in stacks])
        results = super().run_node(node, inputs)
        for array, value, rows in zip(results[op.carried :], stacks, scanning.stacked, strict=True):
            self._note(array, value, node, rows)
        return results

    def compute(self, node: Node, inputs: Sequence[Array]) -> list[Array]:
        operands = [made for array in inputs if (made := self._by_array.get(id(array)))]
        # Views, because an op may hand back its operand or an array that it keeps.
        results = [array.view() for array in super().compute(node, inputs)]
        for array, value in zip(results, node.outputs, strict=True):
            self._note(array, value, node, operands)
        return results


def _ancestry(start: _Made, follows: Callable[[_Made], bool]) -> list[_Made]:
    """What leads to a tensor through tensors of one kind, earliest first."""
    found, pending = {start}, [start]
    while pending:
        fresh = [x for x in pending.pop().operands if x not in found and follows(x)]
        found.update(fresh)
        pending += fresh
    return sorted(found, key=lambda made: made.order)


def _lookup(history: _History) -> Callable[[_Made], bool]:
    """Says whether a run made a tensor like a given one."""
    alike = defaultdict(list)
    for made in history.made:
        alike[made.sketch.type, made.sketch.has_nan].append(made.sketch.probes)
    probes = {kind: np.array(rows) for kind, rows in alike.items()}

    @cache
    def was_made(made: _Made) -> bool:
        kind = made.sketch.type, made.sketch.has_nan
        return kind in probes and made.sketch.resembles_any(probes[kind])

    return was_made


def _places(tensors: Iterable[_Made]) -> set[object]:
    return {(x.node.location, x.sketch.type) for x in tensors if x.node}


def first_divergence(
    before: Graph, after: Graph, step: RecordedStep, inputs: Sequence[Value], wrong_exit: int
) -> str:
    """The node of `after` from which on an exit's ancestors are unlike anything in `before`.

    A pass also makes new values that are right. So one that stands where a value was lost is
    preferred.
    """
    old, new = _History(before, step, inputs), _History(after, step, inputs)
    in_old, in_new = _lookup(old), _lookup(new)
    suspects = _ancestry(new.exits[wrong_exit], lambda made: not in_old(made))
    lost = _places(_ancestry(old.exits[wrong_exit], lambda made: not in_new(made)))
    return str(next((x for x in suspects if _places([x]) & lost), suspects[0]))


def first_nan(graph: Graph, step: RecordedStep) -> str | None:
    """Where a NaN that leaves the step arose. Those that a select or a clamp drops do no harm."""
    history = _History(graph, step, graph.inputs)
    origins = [
        _ancestry(x, lambda x: x.sketch.has_nan)[0] for x in history.exits if x.sketch.has_nan
    ]
    if not origins:
        return None
    first = min(origins, key=lambda made: made.order)
    if first.node is None:
        return f"{first} holds NaN before the step begins"
    infinite = next((x for x in first.operands if x.sketch.has_infinity), None)
    if infinite is None:
        return f"{first} makes the first NaN"
    source = _ancestry(infinite, lambda made: made.sketch.has_infinity)[0]
    return f"{first} makes the first NaN, from an infinity that began at {source}"
