"""One trace of a function, and how a call is matched with it."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler.ir import Array, Graph, Location, TensorType
from gradloom.compiler.ir.assumptions import SizeGuard
from gradloom.compiler.ir.dims import Sizes
from gradloom.frontends.common.compiled.outcome import OutcomeTemplate
from gradloom.frontends.common.compiled.size_conditions import SizeConditions
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import BaseTensor, is_plain_tensor
from gradloom.frontends.common.tracing.eager.recorder import flush
from gradloom.frontends.common.tracing.executables import executable_for
from gradloom.frontends.common.tracing.input_layouts import LayoutChoice
from gradloom.frontends.common.tracing.known import input_maker
from gradloom.frontends.common.tracing.provisional import Turnover
from gradloom.frontends.common.tracing.spreading import Spread
from gradloom.frontends.common.tracing.trace import CallValues, Fetch
from gradloom.frontends.common.tracing.varying import Formulas, is_number
from gradloom.frontends.common.watching.guards import Guards
from gradloom.runtime import Executable, State
from gradloom.runtime.devices.interface import graph_bytes
from gradloom.runtime.execution.variants import recharge
from gradloom.runtime.state.device_array import Stored


def is_argument_leaf(item: Any) -> bool:
    if isinstance(item, BaseTensor):
        return item._state is None
    return is_number(item) or isinstance(item, np.ndarray)


def _is_argument_record(item: Any) -> bool:
    """A batch is often a new dataclass on every call. Other objects are known by identity."""
    return trees.is_dataclass(item) and not trees.slot_names(type(item))


class Arguments:
    """A call's (args, kwargs), taken apart."""

    def __init__(self, tree: Any, share: Callable[[Array], Any], device: str = "cpu") -> None:
        self.tree, self.flat = tree, trees.Flattened(tree, is_argument_leaf, _is_argument_record)
        self.tensors: list[Any] = []
        self.numbers: list[Any] = []
        for leaf in self.flat.leaves:
            if isinstance(leaf, BaseTensor):
                self.tensors.append(leaf)
            elif isinstance(leaf, np.ndarray):
                self.tensors.append(share(leaf))
            else:
                self.numbers.append(leaf)
        self.inputs = list(map(input_maker(device), [tensor._known() for tensor in self.tensors]))
        self.types: list[TensorType] = [tensor._value.type for tensor in self.tensors]
        places = [n for n, x in enumerate(self.flat.leaves) if is_number(x)] if self.numbers else ()
        self.structure = self.flat.structure, tuple(places)


class CallKey(NamedTuple):
    purpose: Any
    arguments: trees.Structure
    types: list[TensorType]
    """A variant's have None for the axes on which it serves several extents."""
    device: str
    spread: Spread | None
    python: bool


class PreparedCall(NamedTuple):
    variant: Variant
    inputs: list[Stored]
    finish: Callable[[Sequence[Stored]], Any]
    """Given the graph's results, does the rest of what the function does, and gives its value."""

    def run(self) -> Any:
        flush()  # So that a loop's eager ops make the same graph in every step.
        return self.finish(self.variant.executable(self.inputs).run_as_stored(self.inputs))


def aliasing(items: Sequence[Any], fixed: Container[int]) -> list[int] | None:
    """Which items are one object, or one that the code also finds elsewhere. None if none is."""
    ids = list(map(id, items))
    if len(set(ids)) == len(ids) and not any(map(fixed.__contains__, ids)):
        return None
    return [x if x in fixed else -ids.index(x) for x in ids]


def have_any(tensors: Iterable[Any], names: set[str]) -> bool:
    """Whether the script has given one of these tensors an attribute with such a name."""
    return not all(map(names.isdisjoint, map(vars, tensors)))


@dataclass
class Conditions:
    """When a trace serves another call, and what that call must bring besides its arguments."""

    guards: Guards
    formulas: Formulas
    find_numbers: list[Callable[[], Any]]
    find_tensors: list[Callable[[], Any]]
    found_types: list[TensorType]
    fixed: dict[int, Any]
    """By id, the objects that the guards lead to."""
    aliasing: list[int] | None
    written: list[int]
    written_states: set[State]
    fetches: list[Fetch]
    labels: set[str]
    """Attributes that the code could have found on its arguments, and did not."""
    sizing: SizeConditions | None

    def values(self, arguments: Arguments) -> CallValues | None:
        if not self.guards.hold():
            return None
        tensors = arguments.tensors
        if self.find_tensors:
            found = [find() for find in self.find_tensors]
            types = [is_plain_tensor(x) and x._type for x in found]
            if types != self.found_types and not (self.sizing and self._are_alike(types)):
                return None
            tensors = tensors + found
        sizes: Sizes | None = {}
        if self.sizing:
            sizes = self.sizing.sizes(tuple([x._value.type.shape for x in tensors]))
        if sizes is None:
            return None
        if aliasing(tensors + arguments.flat.containers, self.fixed) != self.aliasing:
            return None
        if self._writes_through_views(tensors) or have_any(arguments.tensors, self.labels):
            return None
        given = arguments.numbers + [find() for find in self.find_numbers]
        if (numbers := self.formulas.evaluate(given, sizes)) is None:
            return None
        return CallValues(tensors, numbers, arguments.flat.containers, sizes)

    def objection_to_sizes(self, arguments: Arguments) -> str | None:
        tensors = arguments.tensors + [find() for find in self.find_tensors]
        if not (self.sizing and all(map(is_plain_tensor, tensors))):
            return None
        return self.sizing.objection([x._value.type.shape for x in tensors])

    def is_for_other_sizes(self, arguments: Arguments) -> bool:
        """Where a guard is broken, the tensors that it finds may be those of an earlier call."""
        is_sure = not self.find_tensors or self.guards.hold()
        return is_sure and self.objection_to_sizes(arguments) is not None

    def _are_alike(self, found: list[Any]) -> bool:
        return [x and x.dtype for x in found] == [x.dtype for x in self.found_types]

    def _writes_through_views(self, tensors: list[Any]) -> bool:
        views = [x for x in tensors if x._view]
        if not views:
            return False
        targets = {id(tensors[number]) for number in self.written}
        return any(
            x._view.root._state in self.written_states
            or not targets.isdisjoint((id(x), id(x._view.root)))
            for x in views
        )


@dataclass(eq=False)
class Variant:
    key: CallKey
    graph: Graph
    states: list[State]
    single_use: str | None
    """Why the graph may be wrong for other data, if it may."""
    unguarded: str | None = None
    """Why it serves only the call that made it, if it does. Then it has neither of the next."""
    conditions: Conditions | None = None
    outputs: OutcomeTemplate | None = None
    keep: bool = False
    """Whether its executables are to outlive it, for the next trace of the same code."""
    nbytes: int = 0
    size_guards: dict[SizeGuard, Location | None] = field(default_factory=dict)
    """What the code took for granted about the symbols that it was given, and on which line."""
    turnover: Turnover | None = None
    _executables: dict[bool, Executable] = field(default_factory=dict)
    _layouts: LayoutChoice = field(default_factory=LayoutChoice)

    def __post_init__(self) -> None:
        self.nbytes += graph_bytes(self.graph)

    @property
    def is_compiled(self) -> bool:
        return bool(self._executables)

    @property
    def executables(self) -> list[Executable]:
        return list(self._executables.values())

    @property
    def can_sink(self) -> bool:
        """Whether a loop over batches needs nothing but the batches."""
        needs = None if self.outputs and self.outputs.needs_sizes else self.conditions
        return bool(needs and not (needs.fetches or needs.find_numbers or needs.written))

    def serve(self, arguments: Arguments) -> PreparedCall | None:
        values = self.conditions.values(arguments) if self.conditions else None
        if values is None:
            return None
        assert self.conditions and self.outputs
        inputs = arguments.inputs + [fetch(values) for fetch in self.conditions.fetches]
        return PreparedCall(self, inputs, partial(self.outputs.make, call=values))

    def hand_over(self) -> None:
        """Let its executables live for as long as their state does."""
        for sink in self._executables:
            executable_for(
                self.graph, self.states, sink=sink, keep=True, layouts=self._layouts.chosen
            )

    def executable(
        self, inputs: Sequence[Stored] | None = None, *, sink: bool = False
    ) -> Executable:
        """Given a call's inputs, it is compiled for their layouts, or not yet, if that pays."""
        executable = self._executables.get(sink)
        is_misfit = inputs and self._layouts.changes_for(inputs)
        if executable is None or executable.is_stale or is_misfit:
            executable = self._executables[sink] = executable_for(
                self.graph,
                self.states,
                sink=sink,
                keep=self.keep,
                layouts=self._layouts.chosen,
                turnover=self.turnover if inputs is not None else None,
            )
            self.nbytes += executable.nbytes
            recharge(self)
        return executable
