"""The steps that look inside rows."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.runtime.data.parallel import ParallelMap, Workers
from gradloom.runtime.data.readers.image_folder import FileBytes
from gradloom.runtime.data.stream import DerivedStream, Reading, Stream, Sweep
from gradloom.runtime.data.tables import Derived, Lookup, Row, StackedTable

T = TypeVar("T")
RowFunction = Callable[[Row], Row]


def map_rows(
    source: Stream[Row],
    what: str,
    on_row: RowFunction,
    workers: Workers,
    on_stack: RowFunction | None = None,
) -> Stream[Row]:
    """`on_stack` promises that `on_row` is pure, and does the same to many rows at once."""
    if on_stack and isinstance(source, Lookup) and isinstance(source.table, StackedTable):
        table = Derived(source.table, what, on_row, on_stack)
        busiest = max(source.workers, workers, key=lambda candidate: candidate.count)
        return Lookup(source.source, table, busiest)

    def describe(row: Row, position: int) -> str:
        files = [column.path for column in row if isinstance(column, FileBytes) and column.path]
        return f"{what} on {files[0] if files else f'row {position}'}"

    return ParallelMap(source, on_row, describe, workers)


class Filter(DerivedStream[Row]):
    def __init__(
        self, source: Stream[Row], what: str, keep: Callable[[Row], bool], workers: Workers
    ) -> None:
        def judge(row: Row) -> Row | None:
            return row if keep(row) else None

        super().__init__(ParallelMap(source, judge, lambda _, at: f"{what} on row {at}", workers))
        self.knows_size = False

    def read(self, sweep: Sweep) -> Reading[Row]:
        with closing(self.source.read(sweep)) as rows:
            yield from (row for row in rows if row is not None)

    def _count(self) -> int:
        return Stream._count(self)


class FlatMap(DerivedStream[Row]):
    """The rows of each stream that `source` yields."""

    def __init__(self, source: Stream[Stream[Row]]) -> None:
        super().__init__(source)
        self.knows_size = False

    def read(self, sweep: Sweep) -> Reading[Row]:
        with closing(self.source.read(sweep)) as streams:
            for stream in streams:
                yield from stream.read(sweep)

    def _count(self) -> int:
        return Stream._count(self)


class Zip(Stream[Row]):
    """The columns of several streams side by side, until the shortest ends."""

    def __init__(self, sources: Sequence[Stream[Row]]) -> None:
        self._sources = sources
        self.endless = all(source.endless for source in sources)
        self.knows_size = all(source.knows_size for source in sources)

    def read(self, sweep: Sweep) -> Reading[Row]:
        with ExitStack() as stack:
            readings = [stack.enter_context(closing(s.read(sweep))) for s in self._sources]
            for rows in zip(*readings, strict=False):
                yield sum(rows, ())

    def _count(self) -> int:
        return min(source.size for source in self._sources if source.endless == self.endless)


class BatchItems(NamedTuple, Generic[T]):
    """The items of a batch, and its place."""

    items: list[T]
    sweep_number: int
    number: int


class Groups(DerivedStream[BatchItems[T]]):
    """`length` items at a time, or as many as it says given the sweep's and the group's number."""

    def __init__(
        self, source: Stream[T], length: int | Callable[[int, int], int], drop_short: bool
    ) -> None:
        super().__init__(source)
        self._length, self._drop_short = length, drop_short

    def read(self, sweep: Sweep) -> Reading[BatchItems[T]]:
        length = self._length
        with closing(self.source.read(sweep)) as items:
            for number in itertools.count():
                group = list(itertools.islice(items, 1))
                if not group:
                    return
                wanted = length(sweep.number, number) if callable(length) else length
                group.extend(itertools.islice(items, wanted - 1))
                if len(group) == wanted or not self._drop_short:
                    yield BatchItems(group, sweep.number, number)

    def _count(self) -> int:
        if callable(self._length):
            return Stream._count(self)
        whole, rest = divmod(self.source.size, self._length)
        return whole + (rest > 0 and not self._drop_short)


class Batches(DerivedStream[Row]):
    """Rows stacked on a new first axis. From a stacked table, no single row is ever made."""

    def __init__(
        self,
        source: Stream[Row],
        names: Sequence[str],
        length: int | Callable[[int, int], int],
        drop_short: bool,
    ) -> None:
        self._names = names
        self._table: StackedTable | None = None
        items: Stream[Any] = source
        if isinstance(source, Lookup) and isinstance(source.table, StackedTable):
            self._table, items = source.table, source.source
        super().__init__(Groups(items, length, drop_short))

    def read(self, sweep: Sweep) -> Reading[Row]:
        with closing(self.source.read(sweep)) as groups:
            for group in groups:
                if self._table is None:
                    yield tuple(map(stack, self._names, zip(*group.items, strict=True)))
                else:
                    yield self._table.take(np.array(group.items, np.intp))


def stack(name: str, values: Sequence[Any]) -> Any:
    """Dicts give a dict of stacks."""
    if len(values) and isinstance(values[0], dict):
        return _stack_entries(name, values)
    try:
        return np.array(values, order="C")
    except ValueError:
        shapes = list(dict.fromkeys(np.shape(value) for value in values))
        raise DataError(
            f"cannot batch the column '{name}': its rows have different shapes, "
            f"such as {shapes[0]} and {shapes[-1]}"
        ) from None


def _stack_entries(name: str, values: Sequence[Any]) -> dict[Any, Any]:
    keys = values[0].keys()
    if not all(isinstance(value, dict) and value.keys() == keys for value in values):
        raise DataError(f"cannot batch the column '{name}': not all its rows have {list(keys)}")
    stacks = {key: stack(f"{name}[{key}]", [value[key] for value in values]) for key in keys}
    for key, entry in stacks.items():
        if isinstance(entry, np.ndarray) and entry.dtype.kind == "O":
            raise DataError(f"cannot batch '{name}[{key}]': it holds neither numbers nor strings")
    return stacks


def pad_end(array: Array, shape: Sequence[int | None], value: Any) -> Array:
    """Fill or cut the end of each axis to `shape`, where None leaves an axis as it is."""
    if len(shape) != array.ndim:
        raise DataError(f"cannot pad an array of shape {array.shape} to {list(shape)}")
    target = [old if new is None else new for old, new in zip(array.shape, shape, strict=True)]
    padded = np.zeros(target, array.dtype) if value is None else np.full(target, value)
    padded = padded.astype(
        np.result_type(padded, array) if array.dtype.kind in "SU" else array.dtype
    )
    kept = tuple(slice(min(pair)) for pair in zip(array.shape, target, strict=True))
    padded[kept] = array[kept]
    return padded
