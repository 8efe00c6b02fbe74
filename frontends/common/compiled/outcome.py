"""Makes what a call leaves behind from a graph's results: its value, and what it stored."""

from __future__ import annotations

import copy
from argparse import Namespace
from collections import Counter, deque
from collections.abc import Callable, Sequence
from enum import Enum
from types import SimpleNamespace
from typing import Any

from gradloom.compiler.ir import Value
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_plain_tensor, is_tensor
from gradloom.frontends.common.tracing.extents import is_stand_in, number_at
from gradloom.frontends.common.tracing.known import known_value
from gradloom.frontends.common.tracing.merges import FRESH, root_of
from gradloom.frontends.common.tracing.trace import CallValues, Trace, give_up_regions
from gradloom.frontends.common.tracing.varying import VaryingNumber
from gradloom.frontends.common.tracing.views import ViewLink
from gradloom.frontends.common.watching import understood
from gradloom.frontends.common.watching.snapshots import Entry, members
from gradloom.frontends.common.watching.understood import BUFFERS, SCALARS
from gradloom.runtime.state.device_array import Stored

Maker = Callable[[Sequence[Stored], CallValues | None, list[Any]], Any]
"""From the graph's results, the call and the leaves so far. A sunk loop has no one call."""


_WITH_CONTENTS = set, frozenset, deque, SimpleNamespace, Enum, *SCALARS, *BUFFERS
_SHARING = "a tensor condition decides which results share memory"


class OutcomeTemplate:
    """A description, from which each call makes objects of its own."""

    def __init__(
        self, trace: Trace, result: Any, stores: Sequence[Entry], given: Sequence[Any] | None
    ) -> None:
        """`given` are the containers among the arguments, if objects are to keep their identity."""
        self._entries = [Entry(x.owner, x.key) for x in stores]
        self._makers: list[Maker] = []
        self._views: list[tuple[int, Maker, Callable[[Any], ViewLink]]] = []
        self._written: list[tuple[int, int]] = []
        self.values: list[Value] = []
        """The graph's results."""
        self.obstacle: str | None = None
        """Why the description would not do for another call."""
        self.needs_sizes = False
        """Whether an extent is among what it makes."""
        reached, places = trace.observer.watchers[0].reached, list(map(id, given or ()))

        def is_leaf(item: Any) -> bool:
            is_node = isinstance(item, list | dict) or _is_record(item)
            is_old = id(item) in reached or id(item) in places
            return not isinstance(item, tuple) and (is_old or not is_node)

        flat = trees.Flattened((result, [x.get() for x in stores]), is_leaf, _is_record)
        self._structure = flat.structure
        leaves = flat.leaves if given is None else flat.leaves + shared_roots(flat.leaves, trace)
        first = {id(leaf): number for number, leaf in reversed(list(enumerate(leaves)))}
        if (
            given is not None
            and trace.merges
            and trace.merges.may_overlap(list(filter(is_plain_tensor, leaves)))
        ):
            give_up_regions(_SHARING)
        for leaf in leaves:
            if is_plain_tensor(leaf):
                self._makers.append(self._tensor(trace, leaf, first, given is not None))
            elif id(leaf) in places:
                self._makers.append(_argument(places.index(id(leaf))))
            elif is_stand_in(leaf):
                self._makers.append(self._extent(leaf))
            else:
                if id(leaf) not in reached and trace.symbols.handed_out and _may_hide(leaf):
                    trace.symbols.needs_numbers = "the call keeps an object that may hold an extent"
                self._makers.append(self._other(leaf, id(leaf) in reached, trace.python))
        for tensor, value in trace.outer.written.values():
            self._written.append((trace.outer.number(tensor), len(self.values)))
            self.values.append(value)
        if not all(map(trace.can_return, self.values)):
            self.obstacle = "the call keeps a tensor that a cell with a bprop has made"

    @property
    def written(self) -> list[int]:
        """Which of the call's tensors it changes in place."""
        return [number for number, _ in self._written]

    def make(self, arrays: Sequence[Stored], call: CallValues | None) -> Any:
        for number, slot in self._written:
            assert call
            call.tensors[number]._write_own(known_value(arrays[slot]))
        leaves: list[Any] = []
        for maker in self._makers:
            leaves.append(maker(arrays, call, leaves))
        for number, root, pattern in self._views if call else ():
            view = pattern(root(arrays, call, leaves))
            if call and call.sizes:
                view.put_in(call.sizes)
            leaves[number]._look_through(view)
        result, stored = trees.unflatten(self._structure, leaves)
        for entry, value in zip(self._entries, stored, strict=True):
            entry.set(value)
        return result

    def _tensor(self, trace: Trace, tensor: Any, first: dict[int, int], aliases: bool) -> Maker:
        number, slot, wrap = len(self._makers), len(self.values), tensor._wrap
        self.values.append(tensor._read())
        if first[id(tensor)] < number:
            return _leaf(first[id(tensor)])
        is_merged = aliases and trace.merges.choice(root_of(tensor))
        if is_merged and not all(x._born_in(trace.root) for x in trace.merges.roots(tensor)):
            return self._chosen(trace, tensor, lambda xs, call, leaves: wrap(known_value(xs[slot])))
        if aliases and not tensor._born_in(trace.root):
            outer = _outer(trace, tensor)
            return lambda xs, call, leaves: (
                outer(xs, call, leaves) if call else wrap(known_value(xs[slot]))
            )
        if aliases and (view := tensor._view) and view.is_of_present_memory:
            if not view.root._born_in(trace.root):
                source, pattern = view.origin(trace.outer.bound)
                self._views.append((number, _outer(trace, source), pattern))
            elif id(view.root) in first:
                self._views.append((number, _leaf(first[id(view.root)]), view.pattern()))
        return lambda arrays, call, leaves: wrap(known_value(arrays[slot]))

    def _chosen(self, trace: Trace, tensor: Any, fresh: Maker) -> Maker:
        """For what a branch or loop gives, which may be a tensor from outside."""
        choice = trace.merges.choice(tensor)
        if not (choice and isinstance(choice.tag, Value) and trace.can_return(choice.tag)):
            give_up_regions(_SHARING)
        slot, makers = len(self.values), [_outer(trace, x) for x in trace.merges.candidates]
        self.values.append(choice.tag)

        def make(arrays: Sequence[Stored], call: CallValues | None, leaves: list[Any]) -> Any:
            tag = FRESH if call is None else int(known_value(arrays[slot]).array)
            return (fresh if tag == FRESH else makers[tag])(arrays, call, leaves)

        return make

    def _extent(self, stand_in: Any) -> Maker:
        meaning, self.needs_sizes = stand_in.meaning if stand_in.is_live else stand_in.now, True
        return lambda arrays, call, leaves: call and number_at(meaning, call.sizes)

    def _other(self, item: Any, is_old: bool, python: bool) -> Maker:
        if type(item) is VaryingNumber:
            place = item.place
            return lambda arrays, call, leaves: call and call.numbers[place]
        if not is_old and _is_plain_data(item):
            return lambda arrays, call, leaves: copy.copy(item)
        if python and not (is_old or understood.is_atom(item) or _is_lasting(item)):
            self.obstacle = f"the call makes and keeps an object of type {type(item).__name__}"
        return lambda arrays, call, leaves: item


def shared_roots(tensors: Sequence[Any], trace: Trace) -> list[Any]:
    """Tensors of the trace that several of these look at, and through which they see each other."""
    roots = [x._view.root for x in {id(x): x for x in tensors}.values() if is_tensor(x) and x._view]
    counts = Counter(map(id, roots))
    shared = {id(x): x for x in roots if counts[id(x)] > 1 and x._born_in(trace.root)}
    return list(shared.values())


def _leaf(number: int) -> Maker:
    return lambda arrays, call, leaves: leaves[number]


def _outer(trace: Trace, tensor: Any) -> Maker:
    if tensor._state:
        return lambda arrays, call, leaves: tensor
    number = trace.outer.number(tensor)
    return lambda arrays, call, leaves: call and call.tensors[number]


def _argument(number: int) -> Maker:
    return lambda arrays, call, leaves: call and call.containers[number]


def _is_record(item: Any) -> bool:
    """Whether it is no more than its attributes."""
    kind: Any = type(item)
    if kind is SimpleNamespace or kind is Namespace or issubclass(kind, trees.Record):
        return True
    origins = understood.origins_of_class(kind)
    is_plain = understood.is_users(kind) and understood.Origin.GRADLOOM not in origins
    return (
        is_plain and not issubclass(kind, _WITH_CONTENTS) and not understood.has_hidden_state(kind)
    )


def _may_hide(item: Any) -> bool:
    """Whether a stand-in could be inside it, where no call would get its own number."""
    if type(item) is slice:
        return any(map(is_stand_in, (item.start, item.stop, item.step)))
    if isinstance(item, set | frozenset | deque):
        return any(is_stand_in(x) or _may_hide(x) for x in item)
    is_opaque = understood.is_atom(item) or isinstance(item, BUFFERS) or is_tensor(item)
    return not (is_opaque or type(item) is VaryingNumber or _is_lasting(item))


def _is_plain_data(item: Any) -> bool:
    if isinstance(item, set | deque):
        return all(map(understood.is_atom, members(item)))
    return isinstance(item, BUFFERS) and getattr(item, "dtype", None) != "O"


def _is_lasting(item: Any) -> bool:
    """Such as an element type, or a primitive, which does the same whoever made it."""
    is_ours = type(item).__module__.startswith("gradloom.")
    is_ours = is_ours and not isinstance(item, understood.SelfGuarding)
    is_library_class = isinstance(item, type) and not understood.is_users(item)
    return is_ours or is_library_class or isinstance(item, Enum)
