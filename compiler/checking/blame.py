"""Follows a wrong value back to the node that is to blame for it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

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

    def resembles(self, other: "_Sketch") -> bool:
        close = np.abs(self.probes - other.probes) <= _CLOSE * self.scale
        return self.has_nan == other.has_nan and bool(close.all())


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


class _History(Replay):
    """Regions pass arrays on as they are, so following arrays sees through all of them."""

    def __init__(self, graph: Graph, step: RecordedStep, input_values: Sequence[Value]) -> None:
        super().__init__(step)
        self.made: list[_Made] = []
        self._by_array: dict[int, _Made] = {}
        given = [*step.inputs, *step.state]
        for value, array in zip([*input_values, *graph.state_params], given, strict=True):
            self._note(array, value)
        self.exits = [self._by_array[id(array)] for array in self.outcome(graph)]

    def _note(self, array: Array, value: Value, *origin: Node | Sequence[_Made]) -> None:
        self.made.append(_Made(len(self.made), _Sketch.of(array), value, *origin))  # type: ignore[arg-type]
        self._by_array[id(array)] = self.made[-1]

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
    by_type = defaultdict(list)
    for made in history.made:
        by_type[made.sketch.type].append(made.sketch)
    return lambda made: any(map(made.sketch.resembles, by_type[made.sketch.type]))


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
