"""Calls Python functions as compiled graphs, tracing each once for as long as its guards hold."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler.errors import notice
from gradloom.compiler.ir import Array, Graph, TensorType, Value
from gradloom.frontends.common.compiled.ast_transform import traceable
from gradloom.frontends.common.script.location import at_script
from gradloom.frontends.common.tracing import recompiles, trees
from gradloom.frontends.common.tracing.base_tensor import BaseTensor, is_tensor
from gradloom.frontends.common.tracing.executables import contents, executable_for
from gradloom.frontends.common.tracing.guards import Conditions, same_value
from gradloom.frontends.common.tracing.spreading import Spread
from gradloom.frontends.common.tracing.trace import Known, Restart, Strategy, Trace, escaped
from gradloom.runtime import Executable, State
from gradloom.runtime.devices import selected_device
from gradloom.runtime.devices.interface import graph_bytes
from gradloom.runtime.execution.variants import Variants, recharge

_FLOATS = (float, np.floating)


@dataclass(frozen=True)
class Dialect:
    """What differs between frontends."""

    wrap: Callable[[Value], Any]
    repeats_side_effects: Callable[[], bool]
    """Whether code that changes Python objects must run again on every call."""


class _Key(NamedTuple):
    purpose: Any
    arguments: trees.Structure
    types: list[TensorType]
    device: str
    spread: Spread | None


@dataclass(eq=False)
class Variant:
    """One trace of a function."""

    key: _Key
    graph: Graph
    states: list[State]
    results: trees.Structure
    conditions: Conditions | None
    """None if the trace holds only for the call that made it."""
    wrap: Callable[[Value], Any]
    keep: bool
    captured: list[Array]
    """Inputs that follow the arguments."""
    stores: list[tuple[dict[str, Any], str]]
    """The attributes that the function sets. Their values follow its own result."""
    single_use: str | None = None
    """Why the graph may be wrong for other data, if it may."""
    unguarded: str | None = None
    """Why it has no conditions."""

    def __post_init__(self) -> None:
        self._executables: dict[bool, Executable] = {}
        self.nbytes = graph_bytes(self.graph) + sum(array.nbytes for array in self.captured)

    @property
    def is_compiled(self) -> bool:
        return bool(self._executables)

    def executable(self, *, sink: bool = False) -> Executable:
        if sink not in self._executables or self._executables[sink].is_stale:
            self._executables[sink] = executable_for(
                self.graph, self.states, sink=sink, keep=self.keep
            )
            self.nbytes += self._executables[sink].nbytes
            recharge(self)
        return self._executables[sink]

    def outputs(self, arrays: Sequence[Array]) -> Any:
        tensors = [self.wrap(Known(array)) for array in arrays]
        result, stored = trees.unflatten(self.results, tensors)
        for (attributes, name), value in zip(self.stores, stored, strict=True):
            attributes[name] = value
        return result


class TraceCache:
    """The recent variants of the functions that belong to one owner, such as a cell."""

    def __init__(
        self, dialect: Dialect, name: str, *, short_lived: bool = False, recurs: bool = False
    ) -> None:
        """A `short_lived` owner may be replaced by its like. One that `recurs` has replaced one."""
        self._recurs = recurs
        self._dialect, self._name, self._short_lived = dialect, name, short_lived
        self._variants = Variants[Variant]()
        self._strategy = Strategy.PLAIN
        self._floats: dict[Hashable, list[float]] = {}
        self._floats_vary = False

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of the owner has parameters of its own, which these graphs do not use.
        return TraceCache, (self._dialect, self._name)

    def call(
        self,
        function: Callable[..., Any],
        arguments: Any,
        purpose: Any = None,
        spread: Spread | None = None,
    ) -> Any:
        """`arguments` is (args, kwargs). `purpose` tells apart the functions of one owner."""
        variant, inputs = self.variant(function, arguments, purpose, spread)
        return variant.outputs(variant.executable().run(inputs))

    def variant(
        self,
        function: Callable[..., Any],
        arguments: Any,
        purpose: Any = None,
        spread: Spread | None = None,
    ) -> tuple[Variant, list[Array]]:
        leaves, structure = trees.flatten(arguments, self._is_input)
        inputs = [_known(leaf) for leaf in leaves]
        types = [value.type for value in inputs]
        key = _Key(purpose, structure, types, selected_device(), spread)
        arrays = [value.array for value in inputs]
        shapes = tuple([array.shape for array in arrays])
        for variant in self._variants.find(shapes):
            if variant.key == key and variant.conditions and variant.conditions.hold():
                self._variants.use(shapes, variant)
                return variant, arrays + variant.captured
        if self._floats_begin_to_vary(arguments, purpose):
            return self.variant(function, arguments, purpose, spread)
        self._explain(key)
        variant = self._trace(function, structure, inputs, key)
        if spread and not spread.suits(variant.graph):
            variant = self._trace(function, structure, inputs, key._replace(spread=None))
            variant.key = key
        self._variants.use(shapes, variant)
        return variant, arrays + variant.captured

    def _explain(self, key: _Key) -> None:
        kin = [variant for variant in self._variants.recent() if variant.key.purpose == key.purpose]
        if nearest := max(kin, key=lambda variant: variant.key == key, default=None):
            recompiles.explain(self._name, lambda: _why_not(nearest, key))
        elif self._recurs:
            recompiles.explain(self._name, lambda: "it is a new function object")

    def _is_input(self, item: Any) -> bool:
        if isinstance(item, BaseTensor):
            return item._state is None
        return isinstance(item, np.ndarray) or (self._floats_vary and isinstance(item, _FLOATS))

    def _floats_begin_to_vary(self, arguments: Any, purpose: Any) -> bool:
        """A float argument is a constant until it is seen to change, as a learning rate does."""
        floats, _ = trees.flatten(arguments, lambda item: isinstance(item, _FLOATS))
        if self._floats_vary or not floats:
            return False
        self._floats_vary = self._floats.setdefault((purpose, len(floats)), floats) != floats
        return self._floats_vary

    def _trace(
        self,
        function: Callable[..., Any],
        structure: trees.Structure,
        inputs: list[Known],
        key: _Key,
    ) -> Variant:
        # Two traces for one key are usual, for training and for inference. More suggest that the
        # code reads tensors that keep changing, and then only a graph without them is reusable.
        unstable = self._recurs or sum(x.key == key for x in self._variants.recent()) > 1
        inputs = list(map(key.spread.whole, inputs)) if key.spread else inputs
        while True:
            trace = Trace(self._name, self._strategy, constants_as_inputs=unstable)
            trace.is_spread = key.spread is not None
            try:
                results, layout = self._run(trace, function, structure, inputs)
                graph, states = trace.finish(results)
                break
            except BaseException as error:
                trace.undo_assignments()
                if not isinstance(error, Restart):
                    raise
                self._strategy = error.strategy
                if error.strategy is Strategy.STEPWISE:
                    _tell_of_retracing(error.reason)
        if key.spread:
            key.spread.mark(graph, len(inputs))
        reason = trace.single_use
        if trace.side_effect and self._dialect.repeats_side_effects():
            reason = reason or trace.side_effect
        if reason and self._strategy is not Strategy.STEPWISE and self._variants:
            _tell_of_retracing(reason)
        conditions = None if reason else trace.guards.seal()
        return Variant(
            key,
            graph,
            states,
            layout,
            conditions,
            self._dialect.wrap,
            self._short_lived,
            trace.captured,
            [(x.attributes, x.name) for x in trace.assignments.values() if x.replayed],
            trace.single_use,
            reason,
        )

    def _run(
        self,
        trace: Trace,
        function: Callable[..., Any],
        structure: trees.Structure,
        inputs: list[Known],
    ) -> tuple[list[Value], trees.Structure]:
        with trace.root as root:
            params = [root.parameter(value.type, "input", value) for value in inputs]
            args, kwargs = trees.unflatten(structure, list(map(self._dialect.wrap, params)))
            trace.guards.contents((function, args, tuple(kwargs.values())))
            result = trees.map_leaves(
                _as_it_is_now, traceable(function)(*args, **kwargs), is_tensor
            )
            _settle_side_effects(trace)
            stored = [x.new for x in trace.assignments.values() if x.replayed]
            leaves, layout = trees.flatten((result, stored), _is_computed)
            return [leaf._read() for leaf in leaves], layout


def _why_not(variant: Variant, key: _Key) -> str:
    old = variant.key
    if old.arguments != key.arguments:
        shown = (trees.outline(x.arguments) for x in (old, key))
        return "its arguments changed from {} to {}".format(*shown)
    if old.device != key.device:
        return recompiles.changed("the device", old.device, key.device)
    if old.spread != key.spread:
        return "the settings for sharding changed"
    if reason := recompiles.changed_types(old.types, key.types):
        return reason
    return variant.conditions.broken() if variant.conditions else str(variant.unguarded)


def _as_it_is_now(tensor: BaseTensor) -> Any:
    return tensor._wrap(tensor._read())


def _is_computed(item: Any) -> bool:
    return isinstance(item, BaseTensor) and item._state is None


def _settle_side_effects(trace: Trace) -> None:
    """Note what the code did to Python objects, and fill in the tensors that it stored."""
    for assignment in trace.assignments.values():
        tensors = trees.flatten(assignment.new, _is_computed)[0]
        if assignment.replayed and not all(trace.can_return(x._value) for x in tensors):
            assignment.replayed, trace.single_use = False, assignment.description
    assignments = [
        x for x in trace.assignments.values() if not (x.replayed or same_value(x.new, x.old))
    ]
    containers = trace.guards.disturbed()
    stored = [trace.escapees, containers, [assignment.new for assignment in assignments]]
    for tensor in trees.flatten(stored, _is_computed)[0]:
        if not isinstance(tensor._value, Known):
            trace.single_use = at_script("this call stores a tensor in a Python object")
            tensor._value, tensor._birthplace = Known(contents(tensor._value)), None
    if assignments:
        trace.side_effect = assignments[0].description
    elif containers:
        trace.side_effect = at_script("this call changes a Python list or dict")
    elif trace.guards.drew_random_numbers():
        trace.side_effect = at_script("this call draws random numbers in Python")


def _known(leaf: Any) -> Known:
    if not isinstance(leaf, BaseTensor):
        return Known(np.asarray(leaf, np.float32 if isinstance(leaf, _FLOATS) else None))
    if not isinstance(leaf._value, Known):
        raise escaped()
    return leaf._value


def _tell_of_retracing(reason: str) -> None:
    notice(f"{reason}, so the code around it is traced again on every call, which is slower")
