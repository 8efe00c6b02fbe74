"""State that may be too large for one rank, and so is made, read and written in pieces."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import Array, Graph, Node, TensorType
from gradloom.compiler.ir.types import state_layout
from gradloom.compiler.passes.sparse.striping import on_stripes
from gradloom.runtime.comm import row_messages
from gradloom.runtime.comm.world import Purpose, world
from gradloom.runtime.state.state import State
from gradloom.runtime.system import memory
from gradloom.runtime.system.job import current_job

PIECE_BYTES = 4 << 20
Pieces = Callable[[], Iterable[Array]]
"""Gives a tensor's rows in order, some at a time."""


def spans(type: TensorType) -> Iterator[range]:
    """The rows of each piece."""
    length = type.shape[0]
    step = max(PIECE_BYTES * length // max(type.nbytes, 1), 1)
    return (range(start, min(start + step, length)) for start in range(0, length, step))


def fill(target: Array, pieces: Iterable[Array], rank: int = 0, ranks: int = 1) -> None:
    """With a rank's stripe of the pieces' rows."""
    seen = kept = 0
    for piece in pieces:
        own = piece[(rank - seen) % ranks :: ranks]
        target[kept : kept + len(own)] = own
        seen, kept = seen + len(piece), kept + len(own)


class DeferredState(State):
    """Takes no memory until it is first used, by when it may have been striped instead."""

    def __init__(self, type: TensorType, pieces: Pieces) -> None:
        super().__init__(np.empty(0))
        self.type, self._pieces = type, pieces
        self._view = memory.view(memory.allocate(type.nbytes), type, state_layout(type))
        self._fetch = self._first_fetch = lambda view: fill(view, pieces())

    def pieces(self) -> Iterable[Array]:
        return self._pieces() if self._fetch is self._first_fetch else super().pieces()


class ServedState(State):
    """A table of which each rank holds every nth row. Every rank must make it, in the same order.

    Any rank may read it alone. The others answer when they next wait for it.
    """

    def __init__(self, type: TensorType, pieces: Iterable[Array]) -> None:
        super().__init__(np.empty(0))
        job, self.type = current_job(), type
        self.op = ops.WholeTable(
            job.size, rank=job.rank, length=type.shape[0], table=len(row_messages.stripes)
        )
        own = type.with_shape(ops.stripe_window(type.shape, job.rank, job.size).shape)
        self.stripe = stripe = DeferredState(own, tuple)
        self.write_pieces(pieces)
        row_messages.stripes.append(lambda: stripe.view)
        world.agree(Purpose(f"the making of served table {self.op.table}, {type}"))

    @property
    def can_lend(self) -> bool:
        return False

    @property
    def view(self) -> Array:
        raise OpError(f"a served table of type {self.type} has no buffer on any one rank")

    def pieces(self) -> Iterator[Array]:
        for span in spans(self.type):
            indices = np.arange(span.start, span.stop)
            yield world.pull(Node(self.op, (), ()), self.stripe.view, indices)

    def read(self) -> Array:
        whole = np.empty(self.type.shape, self.type.dtype.numpy)
        fill(whole, self.pieces())
        return whole

    def write(self, value: Array) -> None:
        if TensorType.of(value) != self.type:
            raise OpError(f"cannot write {TensorType.of(value)} to state of type {self.type}")
        self.write_pieces([value])

    def write_pieces(self, pieces: Iterable[Array]) -> None:
        fill(self.stripe.view, pieces, self.op.rank, self.op.ranks)
        self.note_change([self, self.stripe])


def with_stripes(graph: Graph, state: Sequence[State]) -> tuple[Graph, Sequence[State]]:
    """The graph and state that this rank runs, in place of ones with served tables."""
    pairs = zip(graph.state_params, state, strict=True)
    if not (tables := {x: held.op for x, held in pairs if isinstance(held, ServedState)}):
        return graph, state
    return on_stripes(graph, tables), [x.stripe if isinstance(x, ServedState) else x for x in state]
