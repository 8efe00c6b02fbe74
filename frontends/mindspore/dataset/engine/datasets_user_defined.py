"""Sources that are made from a script's own arrays and code."""

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from gradloom.compiler.errors import DataError, failure, notice
from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._core import release
from gradloom.frontends.mindspore.dataset import arguments, config
from gradloom.frontends.mindspore.dataset.arguments import Names
from gradloom.frontends.mindspore.dataset.engine.columns import as_tuple, to_column
from gradloom.frontends.mindspore.dataset.engine.dataset_base import Dataset
from gradloom.frontends.mindspore.dataset.engine.mappable import MappableDataset, Selection
from gradloom.frontends.mindspore.dataset.engine.schemas import as_schema
from gradloom.frontends.mindspore.dataset.transforms.transform_base import name_of
from gradloom.frontends.mindspore.dataset.transforms.transforms import numpy_type
from gradloom.runtime.data.row_steps import stack
from gradloom.runtime.data.stream import Generated, Sliced, Stream, Sweep
from gradloom.runtime.data.tables import Arrays, Row, Table


class GeneratorDataset(MappableDataset):
    """Rows from something that can be indexed, from an iterable, or from a generator function."""

    _takes_any_key = True

    def __init__(
        self,
        source: Any,
        column_names: Names | None = None,
        column_types: Sequence[Any] | None = None,
        schema: Any = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        python_multiprocessing: bool = True,
        max_rowsize: Any = None,
        batch_sampler: Any = None,
        collate_fn: Any = None,
    ) -> None:
        if schema is not None:
            columns = as_schema(schema).columns
            column_names = [column.name for column in columns]
            column_types = [column.dtype for column in columns]
        if column_names is None:
            raise bad_value("GeneratorDataset needs column_names or a schema")
        self.source = source
        self.column_names = list(arguments.names("column_names", column_names))
        to_row = _row_maker(self.column_names, column_types)
        selection = Selection(num_samples, shuffle, sampler, num_shards, shard_id)
        workers = config.workers(
            num_parallel_workers, user_code=True, processes=python_multiprocessing
        )
        self._is_batched = batch_sampler is not None
        if self._is_batched and selection != Selection():
            raise bad_value("batch_sampler excludes num_samples, shuffle, sampler and num_shards")
        if collate_fn is not None and not self._is_batched:
            raise bad_value("collate_fn needs a batch_sampler")
        if hasattr(source, "__getitem__") and isinstance(source, Sized):
            table: Table = _Indexed(source, to_row)
            if self._is_batched:
                table = _Collated(table, self.column_names, collate_fn)
                selection = Selection(sampler=batch_sampler)
            super().__init__(table, self.column_names, selection, workers)
        elif sampler is not None or self._is_batched or (num_shards or 1) > 1:
            raise bad_value("sampler and num_shards need a source with __getitem__ and __len__")
        else:
            stream = Sliced(_in_order(source, to_row), 0, selection.num_samples)
            Dataset.__init__(self, stream, self.column_names)

    def get_batch_size(self) -> int:
        return -1 if self._is_batched else 1


class _Indexed(Table):
    def __init__(self, source: Any, to_row: Callable[[Any], Row]) -> None:
        self.name = f"the source {name_of(source)}"
        self._source, self._to_row = source, to_row

    def __len__(self) -> int:
        return len(self._source)

    def row(self, index: int) -> Row:
        return self._to_row(self._source[index])


class _Collated(Table):
    """Gives a batch for a list of indices. `collate` takes a list of values for each column."""

    def __init__(self, rows: Table, names: Sequence[str], collate: Any) -> None:
        self.name, self._rows, self._names = rows.name, rows, names
        self._collate, self._to_row = collate, _row_maker(names, None)

    def __len__(self) -> int:
        return len(self._rows)

    def row(self, index: Any) -> Row:
        if np.ndim(index) != 1 or not len(index):
            raise DataError(f"batch_sampler must yield lists of indices, not {index!r:.60}")
        lists = [list(column) for column in zip(*map(self._rows.row, index), strict=True)]
        if self._collate is None:
            return tuple(map(stack, self._names, lists))
        return self._to_row(as_tuple(self._collate(*lists)))


def _in_order(source: Any, to_row: Callable[[Any], Row]) -> Stream[Row]:
    iterable = isinstance(source, Iterable) or hasattr(source, "__getitem__")
    if not iterable and not callable(source):
        raise bad_type(f"source must be iterable, indexable or callable, not {source!r}")

    size = len(source) if isinstance(source, Sized) else None

    def rows(items: Callable[[], Iterable[Any]]) -> Iterator[Row]:
        position = 0
        try:
            for item in items():
                yield to_row(item)
                position += 1
        except Exception as error:
            raise failure(f"row {position} of the source {name_of(source)}", error) from error

    def start(sweep: Sweep) -> Iterator[Row]:
        found = rows(source if callable(source) and not iterable else lambda: source)
        return found if size is None else _counted(found, size, name_of(source))

    if arguments.runs_once(source):
        # It can be run only once, so its rows are kept for later epochs.
        return Generated(_Recording(start(Sweep())).play)
    return Generated(start, size)


def _counted(rows: Iterator[Row], size: int, name: str) -> Iterator[Row]:
    """The same rows, of which there should be `size`."""
    count = 0
    for count, row in enumerate(rows, 1):
        if count == size + 1:
            _wrong_length(f"the source {name} has more rows than the {size} that its __len__ gives")
        yield row
    if count < size:
        _wrong_length(f"the source {name} has {count} rows, but its __len__ gives {size}")


def _wrong_length(message: str) -> None:
    if release.is_2("whether a source's __len__ must be right"):
        raise DataError(message)
    notice(message)


class _Recording:
    def __init__(self, rows: Iterator[Row]) -> None:
        self._rows = rows
        self._kept: list[Row] = []
        self._error: DataError | None = None

    def play(self, sweep: Sweep) -> Iterator[Row]:
        for position in itertools.count():
            if position == len(self._kept) and not self._record_one():
                return
            yield copy.deepcopy(self._kept[position])

    def _record_one(self) -> bool:
        # A generator that has raised looks finished, which would pass for a shorter dataset.
        if self._error:
            raise self._error
        try:
            self._kept.append(next(self._rows))
        except StopIteration:
            return False
        except DataError as error:
            self._error = error
            raise
        return True


def _row_maker(names: Sequence[str], types: Sequence[Any] | None) -> Callable[[Any], Row]:
    dtypes = [numpy_type(kind) for kind in types or ()]
    if dtypes and len(dtypes) != len(names):
        raise bad_value(f"there are {len(dtypes)} column_types for the columns {names}")

    def to_row(item: Any) -> Row:
        values = tuple(item) if isinstance(item, tuple | list | Iterator) else (item,)
        if len(values) != len(names):
            raise DataError(f"got {len(values)} values for the columns {names}")
        row = tuple([to_column(value) for value in values])
        for at, dtype in enumerate(dtypes):
            if row[at].dtype != dtype and not row[at].dtype.kind == dtype.kind == "U":
                raise DataError(f"'{names[at]}' is {row[at].dtype}, but column_types says {dtype}")
        return row

    return to_row


class NumpySlicesDataset(MappableDataset):
    """Slices along the first axis of a tuple or dict of columns, or of a single list or array."""

    def __init__(
        self,
        data: Any,
        column_names: Names | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        if isinstance(data, Mapping):
            values, default_names = list(data.values()), list(data)
        else:
            values = list(data) if isinstance(data, tuple) else [data]
            default_names = [f"column_{at}" for at in range(len(values))]
        names = arguments.names("column_names", column_names or default_names)
        if len(names) != len(values):
            raise bad_value(f"there are {len(names)} column_names for {len(values)} columns")
        lengths = [len(value) for value in values]
        if len(set(lengths)) > 1 or not lengths[0]:
            raise bad_value(
                f"the columns must be equally long and not empty, but have {lengths} rows"
            )
        super().__init__(
            _table_of(values, names),
            names,
            Selection(num_samples, shuffle, sampler, num_shards, shard_id),
            config.workers(num_parallel_workers, user_code=False),
        )


def _table_of(values: Sequence[Any], names: Sequence[str]) -> Table:
    try:
        return Arrays("the arrays", [tuple(_snapshot(value) for value in values)])
    except (ValueError, DataError):
        # Rows of different shapes make no array, but can still be padded or resized one by one.
        to_row = _row_maker(names, None)
        return _Indexed([to_row(row) for row in zip(*values, strict=True)], to_row)


def _snapshot(value: Any) -> Array:
    """A mapped file stays mapped: it may well be larger than memory."""
    column: Array = np.asarray(value) if isinstance(value, np.memmap) else to_column(value)
    return column


class PaddedDataset(GeneratorDataset):
    """A few rows given as dicts, to `concat` to a dataset so that its shards come out even."""

    def __init__(self, padded_samples: Sequence[Mapping[str, Any]]) -> None:
        if not padded_samples:
            raise bad_value("padded_samples must not be empty")
        names = list(padded_samples[0])
        rows = [[sample[name] for name in names] for sample in padded_samples]
        super().__init__(rows, names, shuffle=False)
