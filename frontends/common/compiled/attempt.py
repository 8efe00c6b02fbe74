"""Runs a function once on symbolic tensors, and judges whether that run can stand for others."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Shape, Value, located
from gradloom.compiler.ir.dims import Dim
from gradloom.compiler.ir.sizing import solve, substituted
from gradloom.frontends.common.compiled.ast_transform import traceable
from gradloom.frontends.common.compiled.history import History
from gradloom.frontends.common.compiled.leftover_extents import replace_leftovers
from gradloom.frontends.common.compiled.new_shapes import NeedsPlainNumbers
from gradloom.frontends.common.compiled.outcome import OutcomeTemplate
from gradloom.frontends.common.compiled.size_conditions import SizeConditions, mask_of, with_mask
from gradloom.frontends.common.compiled.survivors import Survivors
from gradloom.frontends.common.compiled.variant import (
    Arguments,
    CallKey,
    Conditions,
    PreparedCall,
    Variant,
    aliasing,
    have_any,
)
from gradloom.frontends.common.script.location import at_script, script_location
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import BaseTensor, is_plain_tensor
from gradloom.frontends.common.tracing.executables import graph_hash
from gradloom.frontends.common.tracing.extents import is_stand_in
from gradloom.frontends.common.tracing.known import Known, known_value
from gradloom.frontends.common.tracing.spreading import Spread
from gradloom.frontends.common.tracing.symbols import FreeAxes
from gradloom.frontends.common.tracing.trace import CallValues, Restart, Strategy, Trace
from gradloom.frontends.common.tracing.varying import Formulas, Pinned, is_number
from gradloom.frontends.common.watching.guards import Guards
from gradloom.frontends.common.watching.snapshots import MISSING, Entry, Members, refill
from gradloom.runtime.state.device_array import Stored


class NotSpread(BaseException):
    """The graph has turned out to be the rank's own business."""


class Attempt:
    def __init__(
        self,
        trace: Trace,
        key: CallKey,
        arguments: Arguments,
        history: History,
        spread: Spread | None,
        *,
        stand_ins: bool,
        free: FreeAxes,
    ) -> None:
        """With `stand_ins`, the numbers that are known to vary are replaced by those."""
        self.trace, self._key, self._arguments, self._history = trace, key, arguments, history
        self._spread, self._may_stand_in = spread, stand_ins
        self.sources: set[Any] = set()
        """Where the stand-ins came from."""
        self._formulas = Formulas()
        self._watcher = trace.observer.watchers[0]
        self._watcher.takes_over = self._takes_over
        self._unguarded: set[Entry] = set()
        self._replaced: list[tuple[Entry, Any]] = []
        self._lent: list[Members] = []
        self._containers: list[Any] = []
        self._originals: dict[int, Any] = {}
        trace.outer.varying = history.varying
        self._shapes: list[Shape] = [type.shape for type in key.types]
        if trace.symbols.history:
            self._shapes = trace.symbols.argument_shapes(self._shapes, free)
        self._replacements: Mapping[str, Dim] = {}

    def run(
        self, function: Callable[..., Any], wrap: Callable[[Value], Any], *, runs: bool
    ) -> PreparedCall:
        """Unless the call `runs`, only its graph is wanted, and it leaves no mark on Python."""
        trace = self.trace
        with trace.root, trace.symbols:
            args, kwargs = self._enter(wrap)
            trace.observer.start()
            try:
                statics = self._arguments.flat.statics
                trace.observer.reach((function, *statics, *map(type, self._containers)))
                result = traceable(function)(*args, **kwargs)
                if trace.restart:
                    raise trace.restart
                result = trees.map_leaves(lambda x: wrap(x._read()), result, _is_parameter)
                del args, kwargs
                return self._judge(result, runs)
            finally:
                trace.observer.stop()

    def after_error(self) -> PreparedCall | None:
        """What the code did before it raised has happened, so that much of the graph must run."""
        trace = self.trace
        writes = trace.root.written or trace.outer.written
        did = trace.effect or writes or self._change() or self._watcher.has_seen_a_change()
        is_alone = not any(isinstance(x.op, ops.GroupOp) for x in trace.root.graph.walk())
        if not (trace.python and did and is_alone) or self._spread:
            self.undo()
            return None
        with trace.root, trace.symbols:
            return self._once(None, "it raised an error", is_whole=False)

    def undo(self) -> None:
        """Put back all that the code has changed."""
        self._watcher.restore()
        for entry, number in self._replaced:
            entry.set(number)
        for snapshot in self._lent:
            if snapshot.differs:
                snapshot.restore()

    def _enter(self, wrap: Callable[[Value], Any]) -> Any:
        """The caller's own objects, where Python's meaning is wanted and they can serve."""
        trace, arguments, spread = self.trace, self._arguments, self._spread
        tensors = []
        given: Any = zip(arguments.tensors, arguments.inputs, self._shapes, strict=True)
        for tensor, stored, shape in given:
            known = spread.whole(known_value(stored)) if spread else known_value(stored)
            type = known.type if spread else known.type.with_shape(shape)
            param = trace.root.parameter(type, "input", known)
            trace.outer.bind_argument(tensor, param)
            is_own = trace.python and known.type == tensor._value.type
            tensors.append(tensor if is_own else wrap(param))
        numbers = [self._number(x, place) for place, x in enumerate(arguments.numbers)]
        given = iter(tensors), iter(numbers)
        leaves = [next(given[is_number(leaf)]) for leaf in arguments.flat.leaves]
        tree, self._containers = arguments.tree, arguments.flat.containers
        if not trace.python or any(map(operator.is_not, leaves, arguments.flat.leaves)):
            tree, self._containers = trees.rebuilt(arguments.flat.structure, leaves)
            made, old = [*leaves, *self._containers], arguments.flat
            self._originals = dict(zip(map(id, made), [*old.leaves, *old.containers], strict=True))
        self._lent = [Members(x, None) for x in self._containers if isinstance(x, list | dict)]
        return tree

    def _number(self, number: Any, source: Any) -> Any:
        history = self._history
        stands_in = (
            self._may_stand_in and source in history.varying and source not in history.pinned
        )
        if stands_in:
            self.sources.add(source)
            self.trace.is_tentative = True
        return self._formulas.take(number, source, self.trace if stands_in else None)

    def _takes_over(self, entry: Entry) -> bool:
        """A variable that has been seen to change is read afresh by each call, not guarded."""
        if entry.identity not in self._history.varying:
            return False
        if is_plain_tensor(entry.old):
            self.trace.outer.bind(entry.old, Entry(entry.owner, entry.key).get)
        elif self._may_stand_in and is_number(entry.old):
            if entry.identity in self._history.pinned:
                return False
            self._replaced.append((entry, entry.old))
            entry.old = self._number(entry.old, entry.identity)
            entry.set(entry.old)
        else:
            return False
        self._unguarded.add(entry)
        return True

    def _judge(self, result: Any, runs: bool) -> PreparedCall:
        trace = self.trace
        if self._spread and not self._spread.suits(trace.root.graph):
            if not trace.is_final or self._spread.request.split:
                raise NotSpread
            self._spread = None
        trace.outer.check_aliasing()
        changed = [entry for entry in self._watcher.entries.values() if entry.changed]
        stores = [entry for entry in changed if trace.python or not entry.is_read]
        reason = trace.single_use or (trace.effect or self._change() if trace.python else None)
        if not trace.python and self._keeps_tensors(changed):
            reason = trace.single_use = reason or at_script(
                "this call stores a tensor in an object"
            )
        outputs = None
        if not (reason and runs):
            given = self._containers if trace.python and runs else None
            outputs = OutcomeTemplate(trace, result, stores, given)
            reason = reason or (outputs.obstacle and at_script(outputs.obstacle))
        if self.sources:
            self._require_stand_ins_unseen(bool(reason) or len(stores) < len(changed))
        if trace.symbols.handed_out:
            self._require_extents_unseen(
                changed if outputs and not (reason and runs) else [], stores
            )
        if outputs is None or (reason and runs):
            if trace.merges:
                raise Restart(Strategy.STEPWISE, str(reason), is_located=True)
            return self._once(result, str(reason))
        variant = self._variant(outputs.values, reason, is_reused=True)
        if trace.python:
            self.undo()
        for entry, value in [*((x, x.old) for x in stores), *self._replaced]:
            entry.set(value)
        if reason:
            return PreparedCall(variant, self._inputs(), lambda arrays: None)
        variant.conditions = self._conditions(stores, outputs, variant.graph)
        variant.outputs = outputs
        return PreparedCall(variant, self._inputs(), partial(outputs.make, call=self._values()))

    def _change(self) -> str | None:
        """A change to a container, which only running the code again would repeat."""
        for snapshot in self._watcher.contents:
            if snapshot.changed:
                what = f"changes an object of type {type(snapshot.item).__name__}"
                return located(snapshot.place or script_location(), f"the code {what}")
        if any(snapshot.differs for snapshot in self._lent):
            return at_script("the code changes a list, dict or dataclass among its arguments")
        if any(count != getter() for getter, count in self._watcher.getters):
            return at_script("the code adds to a function's cache")
        if not self.trace.newborn.keys().isdisjoint(map(id, self.trace.root.written)):
            return at_script("the code makes a parameter and assigns to it")
        made = (x for ref in self.trace.tensors if is_plain_tensor(x := ref()))
        if have_any([*self._arguments.tensors, *made], self._labels()):
            return at_script("the code uses an attribute that the script has given to a tensor")
        return None

    def _labels(self) -> set[str]:
        names = self._watcher.attribute_names if self.trace.python else set()
        return names - {x for x in BaseTensor.__annotations__ if x.startswith("_")}

    def _keeps_tensors(self, changed: Sequence[Entry]) -> bool:
        """In graph mode an effect happens once, but a tensor that it stores needs a value."""
        held = [x.get() for x in changed if x.is_read]
        held += [x.item for x in self._watcher.contents if x.changed]
        tensors = trees.flatten(held, is_plain_tensor)[0]
        return any(not isinstance(tensor._value, Known) for tensor in tensors)

    def _require_stand_ins_unseen(self, has_effects: bool) -> None:
        for node in self.trace.root.graph.walk():
            hash(node.op)  # This pins any that has become an op's attribute.
        asks_type = self._asks_type()
        if has_effects or asks_type:
            raise Pinned(self.trace, frozenset(self.sources if asks_type else ()))

    def _asks_type(self) -> Entry | None:
        """`type(x)` is the one question that a stand-in can neither answer nor notice."""
        entries = self._watcher.entries.values()
        return next((x for x in entries if x.key == "type" and x.old is MISSING), None)

    def _require_extents_unseen(self, changed: list[Entry], stores: list[Entry]) -> None:
        """What has `changed` and is not among the `stores` stays as the code left it."""
        if self.trace.is_final:
            return
        kept = [x.get() for x in changed if x not in stores]
        kept += [x.item for x in self._watcher.contents if x.changed and not self.trace.python]
        if entry := self._asks_type():
            raise NeedsPlainNumbers(
                located(entry.place, "the code calls type(), perhaps on an extent")
            )
        if trees.flatten(kept, is_stand_in)[0]:
            raise NeedsPlainNumbers(at_script("the call keeps an extent in an object"))
        if self.trace.symbols.needs_numbers:
            raise NeedsPlainNumbers(at_script(self.trace.symbols.needs_numbers))

    def _once(self, result: Any, reason: str, *, is_whole: bool = True) -> PreparedCall:
        """Python's own objects stay as the code left them, and their tensors get values."""
        trace = self.trace
        trace.observer.stop()
        self._copy_back()
        outputs = OutcomeTemplate(trace, None, (), None)
        survivors = Survivors(trace, len(outputs.values), is_whole=is_whole)
        variant, values = (
            self._variant([*outputs.values, *survivors.values], reason, is_reused=False),
            self._values(),
        )

        kept = [result]

        def finish(arrays: Sequence[Stored]) -> Any:
            outputs.make(arrays, values)
            survivors.fill(arrays)
            replace_leftovers(trace.symbols)
            return kept[0]

        return PreparedCall(variant, self._inputs(), finish)

    def _copy_back(self) -> None:
        """The code got a copy of each container if one held a NumPy array."""

        def original(item: Any) -> Any:
            return self._originals.get(id(item), item)

        for copy in (x.item for x in self._lent if x.differs and self.trace.python):
            if original(copy) is not copy:
                is_dict = isinstance(copy, dict)
                pairs = [(key, original(x)) for key, x in dict.items(copy)] if is_dict else []
                refill(original(copy), pairs if is_dict else list(map(original, copy)))

    def _variant(self, results: list[Value], unguarded: str | None, *, is_reused: bool) -> Variant:
        graph, states = self.trace.finish(results)
        if self._spread:
            self._spread.mark(graph, len(self._arguments.tensors))
        nbytes = sum(array.nbytes for array, _ in self.trace.extra_inputs)
        symbols, key = self.trace.symbols, self._key
        graph, self._replacements = self._settled(graph, is_reused)
        if symbols.sizes:
            # Whatever one call has pinned, the next is to find that the code cannot be reused.
            pins = solve(symbols.guards, symbols.sizes).replacements if is_reused else {}
            shapes = substituted(
                self._shapes, pins if graph.sizes or not is_reused else self._replacements
            )
            key = key._replace(types=with_mask(key.types, mask_of(shapes)))
        variant = Variant(key, graph, states, self.trace.single_use, unguarded, nbytes=nbytes)
        variant.size_guards, variant.turnover = symbols.guards, self.trace.turnover
        return variant

    def _settled(self, graph: Graph, is_reused: bool) -> tuple[Graph, Mapping[str, Dim]]:
        """A pin ties the trace to one size. Its graph stays general, if other sizes give it too."""
        symbols = self.trace.symbols
        if is_reused and symbols.sizes and symbols.has_pins and symbols.generalizes:
            self._history.axes.has_pinned = True
            general = symbols.settle(graph, is_reused=False)
            if general[0].sizes and self._history.axes.repeats(graph_hash(general[0])):
                return general
        return symbols.settle(graph, is_reused=is_reused)

    def _inputs(self) -> list[Stored]:
        return [*self._arguments.inputs, *(array for array, _ in self.trace.extra_inputs)]

    def _values(self) -> CallValues:
        given = [*self._arguments.numbers, *(number for _, number in self._replaced)]
        sizes = self.trace.symbols.sizes
        numbers = self._formulas.evaluate(given, sizes) or []
        return CallValues(self.trace.outer.bound, numbers, self._arguments.flat.containers, sizes)

    def _sizing(self, graph: Graph) -> SizeConditions | None:
        if not self.trace.symbols.sizes:
            return None
        found = self.trace.outer.bound_types()[len(self._shapes) :]
        shapes = [*self._shapes, *(type.shape for type in found)]
        return SizeConditions(shapes, self.trace.symbols, graph, self._replacements)

    def _conditions(
        self, stores: list[Entry], outputs: OutcomeTemplate, graph: Graph
    ) -> Conditions:
        watcher, outer, varying = self._watcher, self.trace.outer, self._history.varying
        replaced = {entry for entry in stores if not entry.is_read}
        varying.difference_update(entry.identity for entry in replaced)

        def is_guarded(entry: Entry) -> bool:
            if entry.is_read:
                return entry not in self._unguarded
            # The code may have stored what was there, unless that is seen to vary and be left.
            return not (entry in replaced or entry.old is MISSING or entry.identity in varying)

        entries = list(filter(is_guarded, watcher.entries.values()))
        # An argument that is also a variable's value may have been stored there.
        held = _with_members([x.old for x in entries if not x.is_read])
        fixed = {id(x): x for x in (*watcher.reached.values(), *held) if _is_taken_apart(x)}
        return Conditions(
            Guards(entries, watcher.contents, [getter for getter, _ in watcher.getters]),
            self._formulas,
            [Entry(x.owner, x.key).get for x, _ in self._replaced],
            outer.finders,
            [tensor._value.type for tensor in outer.bound[len(self._arguments.tensors) :]],
            fixed,
            aliasing(outer.bound + self._arguments.flat.containers, fixed),
            outputs.written,
            set(self.trace.root.written),
            [fetch for _, fetch in self.trace.extra_inputs],
            self._labels(),
            self._sizing(graph),
        )


def _is_taken_apart(item: Any) -> bool:
    """Whether a call would match such an argument by its contents, and not by its identity."""
    return is_plain_tensor(item) or isinstance(item, list | dict) or trees.is_dataclass(item)


def _with_members(items: Iterable[Any]) -> Iterator[Any]:
    """Equal tuples count as one value, so what is in them matters."""
    for item in items:
        yield from _with_members(item) if type(item) is tuple else (item,)


def _is_parameter(item: Any) -> bool:
    return isinstance(item, BaseTensor) and item._state is not None
