"""`Dataset.batch` and its relatives."""

import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore.dataset import arguments, config
from gradloom.frontends.mindspore.dataset.engine.columns import (
    Exchange,
    as_tuple,
    positions,
    to_column,
)
from gradloom.frontends.mindspore.dataset.transforms.transform_base import name_of
from gradloom.runtime.data.parallel import ParallelMap
from gradloom.runtime.data.row_steps import Batches, BatchItems, Groups, pad_end, stack
from gradloom.runtime.data.stream import Generated, Stream, Sweep
from gradloom.runtime.data.tables import Row

PadInfo = Mapping[str, tuple[Sequence[int | None] | None, Any] | None]


@dataclass(frozen=True)
class BatchInfo:
    """What `per_batch_map` and a callable `batch_size` are told. Both numbers count from 0."""

    epoch: int
    batch: int

    def get_epoch_num(self) -> int:
        return self.epoch

    def get_batch_num(self) -> int:
        return self.batch


def batch(
    source: Stream[Row],
    columns: Sequence[str],
    batch_size: int | Callable[[BatchInfo], int],
    drop_remainder: bool = False,
    num_parallel_workers: int | None = None,
    per_batch_map: Callable[..., Any] | None = None,
    input_columns: Any = None,
    output_columns: Any = None,
    column_order: Any = None,
    pad_info: PadInfo | None = None,
    python_multiprocessing: bool = False,
    max_rowsize: Any = None,
) -> tuple[Stream[Row], Sequence[str]]:
    length = _length(batch_size)
    drop = arguments.flag("drop_remainder", drop_remainder)
    workers = config.workers(num_parallel_workers, user_code=True, processes=python_multiprocessing)
    if per_batch_map is None and (input_columns or output_columns or column_order):
        raise bad_value(
            "batch takes input_columns, output_columns and column_order only with per_batch_map"
        )
    if per_batch_map is None and pad_info is None:
        return Batches(source, columns, length, drop), columns

    exchange = Exchange(columns, input_columns or columns, output_columns, column_order)
    positions(exchange.columns, list(pad_info or ()))

    def collate(group: BatchItems[Row]) -> Row:
        lists = tuple(list(column) for column in zip(*group.items, strict=True))
        if per_batch_map:
            info = BatchInfo(group.sweep_number, group.number)
            results = as_tuple(per_batch_map(*(lists[at] for at in exchange.taken), info))
            lists = exchange.merge(lists, [_rows_of(result) for result in results])
        return _stack_all(exchange.columns, lists, pad_info)

    what = f"per_batch_map {name_of(per_batch_map)}" if per_batch_map else "padding"
    stream = ParallelMap(
        Groups(source, length, drop), collate, lambda _, at: f"{what} failed on batch {at}", workers
    )
    return stream, exchange.columns


def _length(batch_size: Any) -> int | Callable[[int, int], int]:
    if not callable(batch_size):
        return arguments.integer("batch_size", batch_size)
    return lambda epoch, at: arguments.integer("batch_size", batch_size(BatchInfo(epoch, at)))


def _rows_of(result: Any) -> Any:
    return [to_column(row) for row in result] if isinstance(result, list) else to_column(result)


def _stack_all(columns: Sequence[str], lists: Sequence[Any], pad_info: PadInfo | None) -> Row:
    """An empty `pad_info` pads every column."""
    stacks: list[Any] = []
    for name, values in zip(columns, lists, strict=True):
        if isinstance(values, dict):  # `per_batch_map` has made a whole batch of it.
            stacks.append(values)
            continue
        if pad_info is not None and (name in pad_info or not pad_info):
            values = _padded(values, *(pad_info.get(name) or (None, None)))
        stacks.append(stack(name, values))
    return tuple(stacks)


def _padded(values: Sequence[Array], shape: Sequence[int | None] | None, fill: Any) -> list[Array]:
    if isinstance(values[0], dict):
        raise DataError("cannot pad a column that holds dicts")
    largest = np.max([value.shape for value in values], axis=0).astype(int).tolist()
    if shape is not None:
        largest = [most if n is None else n for most, n in zip(largest, shape, strict=True)]
    return [pad_end(value, largest, fill) for value in values]


def bucket_by_length(
    source: Stream[Row],
    columns: Sequence[str],
    column_names: Any,
    bucket_boundaries: Sequence[int],
    bucket_batch_sizes: Sequence[int],
    element_length_function: Callable[..., int] | None = None,
    pad_info: PadInfo | None = None,
    pad_to_bucket_boundary: bool = False,
    drop_remainder: bool = False,
) -> Stream[Row]:
    measured = positions(columns, arguments.names("column_names", column_names))
    sizes = [arguments.integer("bucket_batch_sizes", size) for size in bucket_batch_sizes]
    if sorted(set(bucket_boundaries)) != list(bucket_boundaries):
        raise bad_value(f"bucket_boundaries must increase: {bucket_boundaries}")
    if len(sizes) != len(bucket_boundaries) + 1:
        raise bad_value("bucket_batch_sizes needs one entry more than bucket_boundaries")
    measure: Callable[..., int] = element_length_function or len

    def emptied(bucket: list[Row], number: int) -> Row:
        padding = dict(pad_info or {})
        if pad_to_bucket_boundary:
            if number == len(bucket_boundaries):
                raise bad_value("pad_to_bucket_boundary needs a boundary above every length")
            for name, (shape, fill) in ((n, info) for n, info in padding.items() if info):
                longest = bucket_boundaries[number] - 1
                padding[name] = shape and [longest if n is None else n for n in shape], fill
        stacks = _stack_all(columns, list(zip(*bucket, strict=True)), padding)
        bucket.clear()
        return stacks

    def batches(sweep: Sweep) -> Iterator[Row]:
        buckets: list[list[Row]] = [[] for _ in sizes]
        with closing(source.read(sweep)) as rows:
            for row in rows:
                number = bisect.bisect(bucket_boundaries, measure(*(row[at] for at in measured)))
                buckets[number].append(row)
                if len(buckets[number]) == sizes[number]:
                    yield emptied(buckets[number], number)
        for number, bucket in enumerate(buckets):
            if bucket and not drop_remainder:
                yield emptied(bucket, number)

    return Generated(batches)
