"""The executable of every device that generates kernels and plans their memory."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from gradloom.compiler.errors import TooLargeError
from gradloom.compiler.ir import Graph
from gradloom.compiler.ir.dims import Dim, Sizes, substitute
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.compiler.ir.types import ALIGNMENT
from gradloom.compiler.plan.arena import assign_offsets, lifetimes, make_room
from gradloom.compiler.plan.buffers import plan_memory
from gradloom.compiler.plan.sharing import shared_kernels
from gradloom.compiler.plan.steps import Buffer
from gradloom.runtime.devices.arenas import Arena, ArenaPool
from gradloom.runtime.devices.interface import Loaded, Statistics
from gradloom.runtime.devices.numbering import numbered_plan
from gradloom.runtime.state.device_array import Stored
from gradloom.runtime.state.queue import BatchQueue
from gradloom.runtime.state.state import State
from gradloom.runtime.system import forks

_REMEMBERED_SIZES = 4096
Binding = TypeVar("Binding")
"""The plan's steps as a device runs them, with the addresses of one arena filled in."""


class Planned(Loaded, Generic[Binding]):
    """It owns its constants and what it prepares, and borrows an arena for each run."""

    alignment: ClassVar[int] = ALIGNMENT
    """Of the buffers in the arena, in bytes."""

    def __init__(
        self, graph: Graph, state: Sequence[State], statistics: Statistics, arenas: ArenaPool
    ) -> None:
        super().__init__(graph, state, statistics)
        self._plan = plan = plan_memory(graph, self.alignment)
        self._shared = shared_kernels(graph)
        pairs = list(zip(plan.state, state, strict=True))
        self._invariant = [held for buffer, held in pairs if buffer in plan.invariant]
        self._updated = [held for buffer, held in pairs if buffer not in plan.invariant]
        self._prepared_for: tuple[int, int] | None = None
        self._arenas, self._arena_bytes = arenas, 0
        self._bindings = WeakKeyDictionary[Arena, Binding]()
        self._roomy = LRUCache[tuple[int, ...], bool](_REMEMBERED_SIZES)
        """Sizes that are known to fit."""

    def resize(self, sizes: Sizes) -> None:
        if sizes != self.sizes:
            if (key := tuple(sizes.values())) not in self._roomy:
                self._make_room(sizes)
                self._roomy[key] = True
            super().resize(sizes)

    def _make_room(self, sizes: Sizes) -> None:
        """A device adds what else must grow. Nothing shrinks, so a size that has fitted stays."""
        known: dict[str, Dim] = {}
        needs = {x: substitute(nbytes, sizes, known) for x, nbytes in self._sized_buffers.items()}
        capacities = {buffer: buffer.capacity for buffer in needs}
        if not make_room(needs):
            return
        try:
            self._pack_again()
            self._require_arena()
        except TooLargeError:
            for buffer, capacity in capacities.items():
                buffer.capacity = capacity
            self._pack_again()
            raise

    def _require_arena(self) -> None:
        """A device raises TooLargeError here if it can tell that the plan will not fit."""

    @cached_property
    def _sized_buffers(self) -> dict[Buffer, Dim]:
        return {x: x.type.nbytes for x in lifetimes(self._plan) if has_symbols(x.type)}

    def _pack_again(self) -> None:
        assign_offsets(self._plan)
        self._bindings.clear()

    def _run(self, inputs: Sequence[Stored], queue: BatchQueue | None) -> Sequence[Stored]:
        State.before_change(self._updated)
        return self._run_in_arena(inputs, queue)

    def _run_in_arena(self, inputs: Sequence[Stored], queue: BatchQueue | None) -> Sequence[Stored]:
        arena = self._arenas.take(self._arena_bytes, self)
        if (binding := self._bindings.get(arena)) is None:
            binding = self._bindings[arena] = self._bind(arena.block)
        # A fork may come in the middle of a run, whose changes the child then never sees noted.
        version = forks.depth, sum([state.version for state in self._invariant])
        try:
            results = self._execute(binding, inputs, queue, version != self._prepared_for)
        finally:
            # Not before: whatever ran meanwhile has prepared from values that are now old.
            self._note_updates()
            if self._is_at_rest():
                self._arenas.give_back(arena)
        self._prepared_for = version
        return results

    def listings(self) -> dict[str, str]:
        plan = numbered_plan(self._plan, self._shared)
        return {"plan.txt": plan, **self._kernel_listings()}

    def _note_updates(self) -> None:
        State.note_change(self._updated)

    def _is_at_rest(self) -> bool:
        """Whether nothing that the last run began may still write to its arena."""
        return True

    @abstractmethod
    def _bind(self, block: Any) -> Binding:
        """The result must refer neither to itself nor to `self`, so that it is freed at once."""

    @abstractmethod
    def _execute(
        self, binding: Binding, inputs: Sequence[Stored], queue: BatchQueue | None, prepare: bool
    ) -> Sequence[Stored]: ...

    @abstractmethod
    def _kernel_listings(self) -> dict[str, str]: ...
