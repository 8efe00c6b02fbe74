"""Sources whose rows can be fetched in any order."""

import bisect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradloom.compiler.errors import failure
from gradloom.compiler.ir import Array
from gradloom.runtime.data.parallel import ParallelMap, Workers
from gradloom.runtime.data.stream import DerivedStream, Reading, Stream, Sweep

Row = tuple[Array, ...]
"""A sample or a batch: an array per column, which nothing else refers to.

A user's code may put a dict in place of an array.
"""


class Table(ABC):
    name: str

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def row(self, index: int) -> Row: ...


class StackedTable(Table):
    """A table that gives many rows at once, already stacked, for about the price of one."""

    @abstractmethod
    def take(self, indices: Array) -> Row: ...


class Arrays(StackedTable):
    """Columns in memory or mapped from files, in one or more consecutive parts."""

    def __init__(self, name: str, parts: Sequence[Row]) -> None:
        self.name = name
        self._parts = parts
        self._starts: list[int] = np.cumsum([0, *(len(part[0]) for part in parts)]).tolist()

    def __len__(self) -> int:
        return self._starts[-1]

    def column(self, position: int) -> Array:
        return np.concatenate([part[position] for part in self._parts])

    def row(self, index: int) -> Row:
        number = bisect.bisect(self._starts, index) - 1
        index -= self._starts[number]
        return tuple([column[index, ...].copy() for column in self._parts[number]])

    def take(self, indices: Array) -> Row:
        if len(self._parts) == 1:
            return tuple([np.ascontiguousarray(column[indices]) for column in self._parts[0]])
        stacks = [np.empty((len(indices), *c.shape[1:]), c.dtype) for c in self._parts[0]]
        numbers = np.searchsorted(self._starts, indices, side="right") - 1
        for number in set(numbers.tolist()):
            here = np.flatnonzero(numbers == number)
            for stack, column in zip(stacks, self._parts[number], strict=True):
                stack[here] = column[indices[here] - self._starts[number]]
        return tuple(stacks)


class Derived(StackedTable):
    """A table seen through a pure function, which is given in a form for rows and for stacks."""

    def __init__(
        self,
        table: StackedTable,
        what: str,
        on_row: Callable[[Row], Row],
        on_stack: Callable[[Row], Row],
    ) -> None:
        self.name = table.name
        self._table, self._what = table, what
        self._on_row, self._on_stack = on_row, on_stack

    def __len__(self) -> int:
        return len(self._table)

    def row(self, index: int) -> Row:
        return self._apply(self._on_row, self._table.row(index))

    def take(self, indices: Array) -> Row:
        return self._apply(self._on_stack, self._table.take(indices))

    def _apply(self, function: Callable[[Row], Row], row: Row) -> Row:
        try:
            return function(row)
        except Exception as error:
            raise failure(self._what, error) from error


class Lookup(DerivedStream[Row]):
    """The rows of a table, in the order of a stream of indices.

    Shuffling, slicing and repeating act on the indices, so that they hold and read no samples.
    """

    def __init__(self, indices: Stream[int], table: Table, workers: Workers) -> None:
        super().__init__(indices)
        self.table, self.workers = table, workers

    def read(self, sweep: Sweep) -> Reading[Row]:
        return ParallelMap(self.source, self.table.row, self._describe, self.workers, salt=1).read(
            sweep
        )

    def reorder(self, step: Callable[[Stream[Any]], Stream[Any]]) -> Stream[Row]:
        return Lookup(step(self.source), self.table, self.workers)

    def _describe(self, index: int, position: int) -> str:
        return f"row {index} of {self.table.name}"
