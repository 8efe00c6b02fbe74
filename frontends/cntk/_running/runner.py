"""Compiles a piece of work on a CNTK graph, once for each set of shapes, and runs it."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from gradloom.compiler.ir import Array, DType, Graph, Shape, TensorType, Value
from gradloom.frontends.cntk._graph.nodes import FunctionNode, leaves
from gradloom.frontends.cntk._running.feeding import Feed, feed
from gradloom.frontends.cntk._running.node_lowering import Lowering
from gradloom.frontends.cntk._running.user_calls import (
    Outcome,
    ShapesChanged,
    ShapesUnknown,
    UserCalls,
)
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.tracing.executables import _compute
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.trace import Trace
from gradloom.frontends.common.watching import recompiles
from gradloom.runtime import Executable, State, compile_graph
from gradloom.runtime.devices import selected_device
from gradloom.runtime.execution.variants import Variants

Body = Callable[[Lowering, list[Value], Any], Sequence[Value]]
_edits = 0
_edited_at = WeakKeyDictionary[FunctionNode, int]()


def note_edit(nodes: Iterable[FunctionNode]) -> None:
    """They were changed in place, so no earlier variant that has one of them may run."""
    global _edits
    _edited_at.update(dict.fromkeys(nodes, _edits + 1))
    _edits += 1


class _Identity(NamedTuple):
    """All that a compiled form depends on."""

    key: Hashable
    device: str
    inputs: tuple[Variable, ...]
    types: tuple[tuple[Shape, Any], ...]
    user_shapes: Hashable

    def change_from(self, old: "_Identity") -> str:
        if old == self:
            return "a graph was edited in place"
        if old.device != self.device:
            return recompiles.changed("the device", old.device, self.device)
        if old.key != self.key or old.inputs != self.inputs:
            return "other inputs, outputs, learners or another training mode are asked for"
        types = ([TensorType(DType.of(t), shape) for shape, t in x.types] for x in (old, self))
        reason = recompiles.changed_types(next(types), next(types), [x.name for x in self.inputs])
        return reason or "a user function gave results of other shapes"


@dataclass(eq=False)
class _Variant:
    identity: _Identity
    executable: Executable
    forward_state: list[State]
    """What the forward pass advances, if a user function may cause the step to start again."""
    nodes: set[FunctionNode]
    edits_seen: int

    @property
    def nbytes(self) -> int:
        return self.executable.nbytes

    def is_edited(self) -> bool:
        if self.edits_seen != _edits:
            if any(_edited_at.get(node, 0) > self.edits_seen for node in self.nodes):
                return True
            self.edits_seen = _edits
        return False


class Runner:
    def __init__(self, name: str, body: Body) -> None:
        self._name, self._body = name, body
        self._variants = Variants[_Variant]()
        self.user_calls = UserCalls()

    def run(
        self,
        feed: Feed,
        extras: Sequence[Array] = (),
        key: Hashable = None,
        outcomes: dict[FunctionNode, Outcome] | None = None,
    ) -> list[Array]:
        """`outcomes` are those of user functions that have already run for this minibatch."""
        self.user_calls.outcomes = dict(outcomes or {})
        arrays = [*feed.operands(), *extras]
        while True:
            variant = self._variant(feed, arrays, key)
            before = [state.read() for state in variant.forward_state]
            try:
                return variant.executable.run(arrays)
            except ShapesChanged:
                for state, value in zip(variant.forward_state, before, strict=True):
                    state.write(value)

    def _variant(self, feed: Feed, arrays: Sequence[Array], key: Hashable) -> _Variant:
        def identity() -> _Identity:
            types = tuple([(array.shape, array.dtype) for array in arrays])
            shapes = tuple(self.user_calls.shapes.items())
            return _Identity(key, selected_device(), tuple(feed.arrays), types, shapes)

        found = self._variants.find(known := identity())
        if found and not found[0].is_edited():
            self._variants.use(known, found[0])
            return found[0]
        if earlier := found or self._variants.recent():
            recompiles.explain(self._name, lambda: known.change_from(earlier[0].identity))
        for edited in found:
            self._variants.discard(edited)
        graph, states, lowering = self.trace(feed, arrays, key)
        written = lowering.written if self.user_calls.shapes else []
        # Tracing may have found out what shapes the user functions give.
        variant = _Variant(
            identity(), compile_graph(graph, states), written, lowering.nodes, _edits
        )
        self._variants.use(variant.identity, variant)
        return variant

    def trace(
        self, feed: Feed, arrays: Sequence[Array], key: Hashable
    ) -> tuple[Graph, list[State], Lowering]:
        while True:
            trace, names = Trace(self._name), [x.name for x in feed.arrays]
            positions = list(feed.sequence_positions())
            names += ["input"] * (len(arrays) - len(names))
            try:
                with trace.root as root:
                    pairs = zip(arrays, names, strict=True)
                    params = [
                        root.parameter(TensorType.of(x), name or "input", Known(x))
                        for x, name in pairs
                    ]
                    rest = params[len(feed.arrays) :]
                    lowering = Lowering(
                        dict(zip(feed.arrays, params, strict=False)),
                        dict(zip(positions, rest, strict=False)),
                        self.user_calls.lower,
                    )
                    results = self._body(lowering, rest[len(positions) :], key)
                    return *trace.finish(results), lowering
            except ShapesUnknown as unknown:
                # The function must see real data, so the graph so far is run to get it.
                operands = [_compute(trace, value) for value in unknown.operands]
                self.user_calls.forward(unknown.node, unknown.training, *operands)


def traced_for_inference(outputs: Sequence[Variable], arguments: Any) -> tuple[Graph, list[State]]:
    data = feed([x for x in leaves(outputs) if x.is_input], arguments)
    runner = Runner("model", lambda lower, *_: lower(outputs, False))
    return runner.trace(data, data.operands(), None)[:2]
