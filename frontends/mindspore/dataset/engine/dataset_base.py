"""`Dataset`: named columns over a stream of rows. Each step returns a new dataset."""

import operator
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value, unsupported
from gradloom.frontends.mindspore.dataset import arguments, config
from gradloom.frontends.mindspore.dataset.arguments import Names
from gradloom.frontends.mindspore.dataset.engine import batching, mapping
from gradloom.frontends.mindspore.dataset.engine.columns import HIDDEN, positions
from gradloom.frontends.mindspore.dataset.engine.iterators import DictIterator, TupleIterator
from gradloom.frontends.mindspore.dataset.engine.samplers import DistributedSampler
from gradloom.frontends.mindspore.dataset.engine.saving_rows import save_rows
from gradloom.frontends.mindspore.dataset.text.utils import Vocab
from gradloom.frontends.mindspore.dataset.transforms.transform_base import name_of
from gradloom.runtime.data.parallel import ParallelMap, Workers
from gradloom.runtime.data.row_steps import Filter, FlatMap, Zip, map_rows
from gradloom.runtime.data.stream import Chained, Part, Repeated, Shuffled, Sliced, Stream, Sweep
from gradloom.runtime.data.tables import Lookup, Row

_SPLIT_BUFFER = 10_000


class Dataset:
    def __init__(
        self, stream: Stream[Row], columns: Sequence[str], children: Sequence["Dataset"] = ()
    ) -> None:
        self._stream, self._columns = stream, tuple(columns)
        self.children = list(children)
        self.dataset_size: int | None = None

    def map(self, *args: Any, **kwargs: Any) -> "MapDataset":
        """Transform columns: (operations, input_columns, output_columns, ...)."""
        named = mapping.name_arguments(args, kwargs)
        return MapDataset(*mapping.map(self._stream, self._columns, **named), [self])

    def batch(self, batch_size: Any, *args: Any, **kwargs: Any) -> "BatchDataset":
        """Stack rows: (batch_size, drop_remainder, num_parallel_workers, per_batch_map, ...)."""
        stream, columns = batching.batch(self._stream, self._columns, batch_size, *args, **kwargs)
        batched = BatchDataset(stream, columns, [self])
        batched.batch_size = batch_size
        return batched

    def padded_batch(
        self,
        batch_size: Any,
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        pad_info: batching.PadInfo | None = None,
    ) -> "BatchDataset":
        return self.batch(batch_size, drop_remainder, num_parallel_workers, pad_info=pad_info)

    def bucket_batch_by_length(self, *args: Any, **kwargs: Any) -> "Dataset":
        return self._then(batching.bucket_by_length(self._stream, self._columns, *args, **kwargs))

    def shuffle(self, buffer_size: int) -> "Dataset":
        capacity = arguments.integer("buffer_size", buffer_size, 2)
        return self._then(self._stream.reorder(partial(Shuffled, capacity=capacity)))

    def repeat(self, count: int | None = None) -> "RepeatDataset":
        stream = self._stream.reorder(partial(Repeated, count=_count_or_all(count)))
        repeated = RepeatDataset(stream, self._columns, [self])
        repeated.count = count or -1
        return repeated

    def take(self, count: int = -1) -> "Dataset":
        return self._then(self._stream.reorder(partial(Sliced, start=0, stop=_count_or_all(count))))

    def skip(self, count: int) -> "Dataset":
        start = arguments.integer("count", count, 0)
        return self._then(self._stream.reorder(partial(Sliced, start=start, stop=None)))

    def filter(
        self,
        predicate: Callable[..., Any],
        input_columns: Names | None = None,
        num_parallel_workers: int | None = None,
    ) -> "Dataset":
        arguments.callables("predicate", predicate)
        shown = self._positions("input_columns", input_columns or self._columns)
        return self._then(
            Filter(
                self._stream,
                f"filter({name_of(predicate)}) failed",
                lambda row: bool(predicate(*(row[at] for at in shown))),
                config.workers(num_parallel_workers, user_code=True),
            )
        )

    def flat_map(self, func: Callable[..., "Dataset"]) -> "Dataset":
        def expand(row: Row) -> "Dataset":
            return _checked_dataset("flat_map's function", func(*row))

        streams = ParallelMap(
            self._stream,
            lambda row: expand(row)._stream,
            lambda _, at: f"flat_map({name_of(func)}) failed on row {at}",
            Workers(),
        )
        return Dataset(FlatMap(streams), expand(self._first_row)._columns, [self])

    def apply(self, apply_func: Callable[["Dataset"], "Dataset"]) -> "Dataset":
        return _checked_dataset("apply_func", apply_func(self))

    def project(self, columns: Names) -> "Dataset":
        kept = self._positions("columns", columns)

        def pick(row: Row) -> Row:
            return tuple([row[at] for at in kept])

        stream = map_rows(self._stream, "project", pick, Workers(), on_stack=pick)
        return Dataset(stream, [self._columns[at] for at in kept], [self])

    def rename(self, input_columns: Names, output_columns: Names) -> "Dataset":
        old = self._positions("input_columns", input_columns)
        new = arguments.names("output_columns", output_columns)
        if len(old) != len(new):
            raise bad_value(f"rename got {len(old)} old names and {len(new)} new ones")
        renamed = dict(enumerate(self._columns)) | dict(zip(old, new, strict=True))
        return Dataset(self._stream, arguments.names("rename", [*renamed.values()]), [self])

    def zip(self, datasets: "Dataset | Sequence[Dataset]") -> "Dataset":
        return zip_datasets((self, *_several(datasets)))

    def concat(self, datasets: "Dataset | Sequence[Dataset]") -> "ConcatDataset":
        parts = [self, *_several(datasets)]
        for part in parts:
            if set(part._columns) != set(self._columns):
                raise bad_usage(
                    f"cannot concat the columns {part.get_col_names()} to {self.get_col_names()}"
                )
        alike = [p if p._columns == self._columns else p.project(self._columns) for p in parts]
        return ConcatDataset(Chained([part._stream for part in alike]), self._columns, parts)

    __add__ = concat

    def split(self, sizes: Sequence[float], randomize: bool = True) -> tuple["Dataset", ...]:
        """Parts that never share a row. Random ones keep their rows, and shuffle every epoch."""
        if self.is_sharded():
            raise bad_usage("a dataset must be split before it is sharded")
        total = self.get_dataset_size()
        owners = np.repeat(np.arange(len(sizes)), _split_sizes(sizes, total))
        if arguments.flag("randomize", randomize):
            np.random.default_rng(config.get_seed()).shuffle(owners)
        parts = [self._stream.reorder(partial(Part, chosen=owners == n)) for n in range(len(sizes))]
        if randomize:
            capacity = total if isinstance(self._stream, Lookup) else _SPLIT_BUFFER
            parts = [part.reorder(partial(Shuffled, capacity=capacity)) for part in parts]
        return tuple(self._then(part) for part in parts)

    def build_vocab(self, *args: Any, **kwargs: Any) -> Vocab:
        return Vocab.from_dataset(self, *args, **kwargs)

    def create_tuple_iterator(
        self,
        columns: Names | None = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = True,
    ) -> TupleIterator:
        """What an iterator yields is always its caller's own, whatever `do_copy` says."""
        shown = (self if columns is None else self.project(columns))._shown()
        return TupleIterator(shown._stream, shown._columns, num_epochs, output_numpy)

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = True
    ) -> DictIterator:
        shown = self._shown()
        return DictIterator(shown._stream, shown._columns, num_epochs, output_numpy)

    def __iter__(self) -> TupleIterator:
        return self.create_tuple_iterator(num_epochs=1)

    def __len__(self) -> int:
        return self.get_dataset_size()

    def __bool__(self) -> bool:
        return True

    def get_dataset_size(self) -> int:
        return self._stream.size if self.dataset_size is None else self.dataset_size

    def set_dataset_size(self, value: int) -> None:
        """State a size, so that it need not be counted. It does not cut the dataset short."""
        self._stream = Sliced(self._stream, 0, None)
        self._stream.size, self._stream.knows_size = arguments.integer("value", value, 0), True

    def get_col_names(self) -> list[str]:
        return list(self._columns)

    def output_shapes(self, estimate: bool = False) -> list[list[int]]:
        arguments.refuse("output_shapes", estimate=estimate or None)
        return [
            [0] if isinstance(column, dict) else list(column.shape) for column in self._first_row
        ]

    def output_types(self) -> list[np.dtype[Any]]:
        return [np.asarray(column).dtype for column in self._first_row]

    def get_batch_size(self) -> int:
        return self.children[0].get_batch_size() if self.children else 1

    def get_repeat_count(self) -> int:
        return self.children[0].get_repeat_count() if self.children else 1

    def num_classes(self) -> int | None:
        return self.children[0].num_classes() if self.children else None

    def get_class_indexing(self) -> dict[str, int]:
        return self.children[0].get_class_indexing() if self.children else {}

    def is_sharded(self) -> bool:
        return any(child.is_sharded() for child in self.children)

    def reset(self) -> None:
        """A dataset has no position to forget: each iterator has its own."""

    def save(self, file_name: str, num_files: int = 1, file_type: str = "mindrecord") -> None:
        if file_type != "mindrecord":
            raise bad_value(f"file_type must be 'mindrecord', not {file_type!r}")
        save_rows(self._stream, self._columns, file_name, num_files)

    def sync_wait(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported("Dataset.sync_wait")

    def device_que(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported("Dataset.device_que or to_device, in place of DatasetHelper,")

    to_device = device_que

    @cached_property
    def _first_row(self) -> Row:
        with closing(self._stream.read(Sweep(config.get_seed(), peeking=True))) as rows:
            for row in rows:
                return row
        raise bad_usage("the dataset is empty; is it smaller than one batch, with drop_remainder?")

    def _shown(self) -> "Dataset":
        names = [name for name in self._columns if not name.startswith(HIDDEN)]
        return self if len(names) == len(self._columns) else self.project(names)

    def _then(self, stream: Stream[Row]) -> "Dataset":
        return Dataset(stream, self._columns, [self])

    def _positions(self, argument: str, names: Names) -> list[int]:
        return positions(self._columns, arguments.names(argument, names))


class MapDataset(Dataset):
    """What `map` returns."""


class BatchDataset(Dataset):
    batch_size: Any

    def get_batch_size(self) -> int:
        return -1 if callable(self.batch_size) else operator.index(self.batch_size)


class RepeatDataset(Dataset):
    count: int

    def get_repeat_count(self) -> int:
        return self.count


class ConcatDataset(Dataset):
    def use_sampler(self, sampler: DistributedSampler) -> None:
        """Keep one shard. It is not filled up: `PaddedDataset` is there to make shards even."""
        if not isinstance(sampler, DistributedSampler):
            raise unsupported(f"{type(sampler).__name__} on a concatenated dataset")
        if sampler.shuffle or sampler.num_samples:
            raise bad_value("a concatenated dataset's sampler cannot shuffle or set num_samples")
        owners = np.arange(self.get_dataset_size()) % sampler.num_shards
        self._stream = Part(self._stream, owners == sampler.shard_id)


def zip_datasets(datasets: Sequence[Dataset]) -> Dataset:
    parts = _several(datasets)
    if len(parts) < 2:
        raise bad_value("zip needs at least two datasets")
    columns = [name for part in parts for name in part._columns]
    if len(set(columns)) < len(columns):
        raise bad_usage(f"cannot zip datasets that share a column's name: {columns}")
    return Dataset(Zip([part._stream for part in parts]), columns, parts)


def _several(datasets: Dataset | Sequence[Dataset]) -> list[Dataset]:
    listed = datasets if isinstance(datasets, list | tuple) else [datasets]
    return [_checked_dataset("datasets", dataset) for dataset in listed]


def _checked_dataset(what: str, value: Any) -> Dataset:
    if not isinstance(value, Dataset):
        raise bad_type(f"expected a Dataset from {what}, not {type(value).__name__}")
    return value


def _count_or_all(count: int | None) -> int | None:
    return None if count is None or count == -1 else arguments.integer("count", count)


def _split_sizes(sizes: Sequence[float], total: int) -> list[int]:
    if all(isinstance(size, int | np.integer) for size in sizes):
        counts = [arguments.integer("sizes", size) for size in sizes]
        if sum(counts) != total:
            raise bad_usage(f"the sizes {counts} do not add up to the dataset's {total}")
        return counts
    if abs(sum(arguments.number("sizes", size, 0, 1) for size in sizes) - 1) > 1e-5:
        raise bad_value(f"the fractions {list(sizes)} do not add up to 1")
    counts = [round(size * total) for size in sizes]
    spare = total - sum(counts)
    counts[next((at for at, count in enumerate(counts) if count + spare > 0), 0)] += spare
    if min(counts) < 1:
        raise bad_usage(f"splitting {total} rows by {list(sizes)} leaves a part empty")
    return counts
