"""What an op's meaning may ask of whoever runs it."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Protocol

from gradloom.compiler.ir.graph import Graph, Node
from gradloom.compiler.ir.types import Array, TensorType


class BatchSource(Protocol):
    """What the queue ops read."""

    def next_types(self) -> tuple[TensorType, ...]:
        """Wait for the next batch and describe it."""

    def take(self) -> Sequence[Array]: ...


class Communicator(Protocol):
    def rank(self, node: Node) -> int:
        """This process's number in the node's group."""

    def exchange(self, node: Node, operand: Array) -> Array:
        """Run a collective, and wait for its result."""

    def pull(self, node: Node, stripe: Array, indices: Array) -> Array:
        """Rows of a striped table, from the ranks that have them."""

    def push(self, node: Node, columns: Sequence[Array]) -> Sequence[Sequence[Array]]:
        """Send indices and their rows, and give what each rank has sent to this one."""


class Tape:
    """The stacks that loops record for their gradients."""

    def __init__(self) -> None:
        self._entries: dict[int, Sequence[Array]] = {}
        self._numbers = count(1)

    def push(self, entry: Sequence[Array]) -> int:
        number = next(self._numbers)
        self._entries[number] = entry
        return number

    def pop(self, number: int) -> Sequence[Array]:
        """Empty if no tape has that name."""
        return self._entries.pop(number, ())


class Host(Protocol):
    notify: Callable[[str], None]
    tape: Tape

    @property
    def queue(self) -> BatchSource: ...

    @property
    def communicator(self) -> Communicator: ...

    def run(self, graph: Graph, arguments: Sequence[Array]) -> list[Array]: ...
