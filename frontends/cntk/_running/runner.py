"""Compiles a piece of work on a CNTK graph, and runs it.

A free extent is a symbol from the start, and so is an axis once it has been seen to change.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import Array, DType, Graph, Location, Shape, TensorType, Value
from gradloom.compiler.ir.assumptions import SizeGuard
from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.cntk._running.feeding import Feed
from gradloom.frontends.cntk._running.node_lowering import Lowering
from gradloom.frontends.cntk._running.node_timing import NodeTiming
from gradloom.frontends.cntk._running.sparse_lowering import SparseValues
from gradloom.frontends.cntk._running.traced_sequences import TracedSequences
from gradloom.frontends.cntk._running.user_calls import (
    Outcomes,
    ShapesChanged,
    ShapesUnknown,
    UserCalls,
)
from gradloom.frontends.cntk._switches import times_nodes
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.compiled.size_conditions import (
    Mask,
    SizeConditions,
    mask_of,
    with_mask,
)
from gradloom.frontends.common.tracing.axis_history import AxisHistory
from gradloom.frontends.common.tracing.executables import _compute
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.symbols import FreeAxes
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


def edit_count() -> int:
    return _edits


class _Identity(NamedTuple):
    """All that a compiled form depends on."""

    key: Hashable
    device: str
    inputs: tuple[Variable, ...]
    types: tuple[tuple[Shape, Any], ...]
    user_shapes: Hashable
    sequences: Hashable
    is_timed: bool

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple([shape for shape, _ in self.types])

    def masked(self, mask: Mask) -> Hashable:
        """What all calls have in common that differ only on some axes."""
        if list(map(len, mask)) != list(map(len, self.shapes)):
            return None
        types = [TensorType(DType.of(dtype), shape) for shape, dtype in self.types]
        return self._replace(types=()), *with_mask(types, mask)

    def change_from(self, old: "_Identity") -> str:
        if old.device != self.device:
            return recompiles.changed("the device", old.device, self.device)
        if old.is_timed != self.is_timed:
            return "node timing was switched on or off"
        if old.key != self.key or old.inputs != self.inputs:
            return "other inputs, outputs, learners or another training mode are asked for"
        if old.sequences != self.sequences:
            return "sequences go on from the last minibatch in only one of the two calls"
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
    delays: list[FunctionNode]
    """Those whose states for the next minibatch are the last results."""
    edits_seen: int
    conditions: SizeConditions | None
    """Which shapes it serves, if it has symbols."""

    def why_not(self, call: _Identity) -> str:
        only_shapes_differ = call._replace(types=()) == self.identity._replace(types=())
        if self.conditions and only_shapes_differ:
            return self.conditions.objection(call.shapes) or call.change_from(self.identity)
        return call.change_from(self.identity)

    @property
    def nbytes(self) -> int:
        return self.executable.nbytes

    def is_edited(self) -> bool:
        if self.edits_seen != _edits:
            if any(_edited_at.get(node, 0) > self.edits_seen for node in self.nodes):
                return True
            self.edits_seen = _edits
        return False


class TracedWork(NamedTuple):
    graph: Graph
    states: list[State]
    lowering: Lowering
    conditions: SizeConditions | None
    guards: Mapping[SizeGuard, Location | None]


class Runner:
    def __init__(self, name: str, body: Body) -> None:
        self._name, self._body = name, body
        self._variants = Variants[_Variant]()
        self._masks: dict[Mask, None] = {}
        """Where the inputs of some variant have symbols."""
        self._histories = defaultdict[Hashable, AxisHistory](AxisHistory)
        self.user_calls = UserCalls()
        self.timing = NodeTiming(name)

    def run(
        self,
        feed: Feed,
        extras: Sequence[Array] = (),
        key: Hashable = None,
        outcomes: Outcomes | None = None,
        like: Sequence[Variable] = (),
    ) -> list[Array]:
        """`outcomes` are those of user functions that have already run for this minibatch.

        `like` has a variable for each of the extras, if they have that one's free extents.
        """
        self.user_calls.outcomes, self.user_calls.feed = dict(outcomes or {}), feed
        arrays = [*feed.operands(), *extras]
        if not times_nodes():
            return self._run(feed, arrays, key, like)
        with self.timing.collecting():
            return self._run(feed, arrays, key, like)

    def _run(
        self, feed: Feed, arrays: Sequence[Array], key: Hashable, like: Sequence[Variable]
    ) -> list[Array]:
        while True:
            variant = self._variant(feed, arrays, key, like)
            before = [state.read() for state in variant.forward_state]
            try:
                results = variant.executable.run(arrays)
            except ShapesChanged:
                for state, value in zip(variant.forward_state, before, strict=True):
                    state.write(value)
            else:
                count = len(results) - len(variant.delays)
                if feed.sequences.left is not None:
                    feed.sequences.left.update(zip(variant.delays, results[count:], strict=True))
                return results[:count]

    def _variant(
        self, feed: Feed, arrays: Sequence[Array], key: Hashable, like: Sequence[Variable]
    ) -> _Variant:
        def identity() -> _Identity:
            types = tuple([(array.shape, array.dtype) for array in arrays])
            shapes = tuple(self.user_calls.shapes.items())
            inputs, form = tuple(feed.arrays), feed.sequences.form
            return _Identity(key, selected_device(), inputs, types, shapes, form, times_nodes())

        known, history = identity(), self._histories[key, *feed.arrays]
        history.calls += 1
        found = next(self._serving(known), None)
        if found and not found[1].is_edited():
            self._variants.use(*found)
            return found[1]
        if earlier := [found[1]] if found else self._variants.recent():
            edited = "a graph was edited in place"
            recompiles.explain(self._name, lambda: edited if found else earlier[0].why_not(known))
        if found:
            self._variants.discard(found[1])
        free = dict(feed.free_axes())
        for number, variable in enumerate(like, len(arrays) - len(like)):
            first = arrays[number].ndim - len(variable.shape)
            free |= {(number, n): None for n, x in enumerate(variable.shape, first) if x < 0}
            if first > 0 and variable.dynamic_axes and feed.sequences.will_vary:
                free[number, 0] = feed.sequences.symbol(variable)
        work = self.trace(feed, arrays, key, free, history)
        written = work.lowering.written if self.user_calls.shapes else []
        executable = compile_graph(work.graph, work.states)
        # Tracing may have found out what shapes the user functions give.
        nodes, delays = set(work.lowering.nodes), list(work.lowering.sequences.left)
        variant = _Variant(identity(), executable, written, nodes, delays, _edits, work.conditions)
        self._keep(variant, work.graph)
        return variant

    def _serving(self, call: _Identity) -> Iterator[tuple[Hashable, _Variant]]:
        """Each with its key. One without symbols comes first, since it is the fastest."""
        yield from ((call, variant) for variant in self._variants.find(call))
        for key in map(call.masked, list(self._masks)):
            for variant in self._variants.find(key):
                if variant.conditions and variant.conditions.sizes(call.shapes) is not None:
                    yield key, variant

    def _keep(self, variant: _Variant, graph: Graph) -> None:
        key: Hashable = variant.identity
        if graph.sizes:
            mask = mask_of([value.shape for value in graph.inputs])
            key, self._masks[mask] = variant.identity.masked(mask), None
        self._variants.use(key, variant)

    def trace(
        self,
        feed: Feed,
        arrays: Sequence[Array],
        key: Hashable,
        free: FreeAxes,
        history: AxisHistory | None = None,
    ) -> TracedWork:
        """Axes get symbols if they are `free`, or if `history` has seen them change."""
        while True:
            trace = Trace(self._name)
            symbols = trace.symbols
            symbols.history, symbols.generalizes = history or AxisHistory(), True
            symbols.locate = trace.root.locate
            shapes = symbols.argument_shapes([x.shape for x in arrays], free)
            try:
                with trace.root, symbols:
                    graph, states, lowering = self._traced(trace, feed, arrays, shapes, key)
            except ShapesUnknown as unknown:
                # The function must see real data, so the graph so far is run to get it.
                operands = [_compute(trace, value) for value in unknown.operands]
                self.user_calls.forward(unknown.node, unknown.training, *operands)
            except GradloomError:
                if not symbols.sizes:
                    raise
                free, history = {}, None  # A fault in the shapes is best told in numbers.
            else:
                graph, replaced = symbols.settle(graph, is_reused=True)
                conditions = (
                    SizeConditions(shapes, symbols, graph, replaced) if symbols.sizes else None
                )
                return TracedWork(graph, states, lowering, conditions, symbols.guards)

    def _traced(
        self,
        trace: Trace,
        feed: Feed,
        arrays: Sequence[Array],
        shapes: Sequence[Shape],
        key: Hashable,
    ) -> tuple[Graph, list[State], Lowering]:
        names, positions = [x.name for x in feed.arrays], [x.key for x in feed.sequences.operands()]
        names += ["input"] * (len(arrays) - len(names))
        params = [
            trace.root.parameter(TensorType(DType.of(x.dtype), shape), name or "input", Known(x))
            for x, shape, name in zip(arrays, shapes, names, strict=True)
        ]
        inputs, rest = dict(zip(feed.arrays, params, strict=False)), params[len(feed.arrays) :]
        sparse = SparseValues()
        for variable in feed.sparse():
            inputs[variable] = sparse.fed(variable, inputs[variable], rest.pop(0))
        lowering = Lowering(
            inputs,
            TracedSequences(feed.sequences, dict(zip(positions, rest, strict=False))),
            self.user_calls,
            sparse,
        )
        results = self._body(lowering, rest[len(positions) :], key)
        if feed.sequences.left is None:
            lowering.sequences.left.clear()
        return *trace.finish([*results, *lowering.sequences.left.values()]), lowering
