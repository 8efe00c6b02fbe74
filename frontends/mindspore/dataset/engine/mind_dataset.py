"""`MindDataset`."""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value
from gradloom.frontends.mindspore._core import release
from gradloom.frontends.mindspore.dataset import arguments, config
from gradloom.frontends.mindspore.dataset.engine import samplers
from gradloom.frontends.mindspore.dataset.engine.cache_client import check_cache
from gradloom.frontends.mindspore.dataset.engine.mappable import MappableDataset, Selection, Shuffle
from gradloom.runtime.data.mindrecord.record_fields import RecordField
from gradloom.runtime.data.mindrecord.record_table import RecordTable
from gradloom.runtime.data.mindrecord.shard_reading import RecordFiles
from gradloom.runtime.data.stream import Sweep
from gradloom.runtime.data.tables import Lookup


class MindDataset(MappableDataset):
    def __init__(
        self,
        dataset_files: str | Sequence[str] | None = None,
        columns_list: Sequence[str] | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        sampler: Any = None,
        padded_sample: Mapping[str, Any] | None = None,
        num_padded: int | None = None,
        num_samples: int | None = None,
        cache: Any = None,
        *,
        dataset_file: str | Sequence[str] | None = None,
    ) -> None:
        check_cache(cache)
        self.dataset_files = self.dataset_file = dataset_files or dataset_file
        self._files = RecordFiles(record_paths(self.dataset_files))
        names = arguments.names("columns_list", columns_list) if columns_list else None
        fields = self._files.fields(names)
        self.columns_list = [field.name for field in fields]
        if (padded_sample is None) != (num_padded is None):
            raise bad_usage("padded_sample and num_padded must be given together")
        self.num_padded = arguments.integer("num_padded", num_padded or 0, 0)
        filler = [_filler(field, padded_sample) for field in fields] if padded_sample else []
        self._records = RecordTable(self._files, fields, filler, self.num_padded)
        selection = Selection(num_samples, shuffle, sampler, num_shards, shard_id)
        chosen = Selection(num_samples, sampler=self._own_sampler(selection, shuffle))
        workers = config.workers(num_parallel_workers, user_code=False)
        super().__init__(self._records, self.columns_list, chosen, workers)

    def __getitem__(self, index: int) -> list[Array]:
        """The row at that place in the sampler's first epoch."""
        indices = self._lookup().source.read(Sweep(config.get_seed()))
        for found in itertools.islice(indices, arguments.integer("index", index, 0), None):
            return [np.asarray(column) for column in self._records.row(found)]
        raise bad_usage(f"the dataset has no row {index}")

    def _own_sampler(self, selection: Selection, shuffle: bool | Shuffle | None) -> Any:
        sampler = selection.as_sampler()
        by_file = shuffle in (Shuffle.FILES, Shuffle.INFILE) and selection.sampler is None
        if by_file and selection.num_samples:
            raise bad_value("num_samples cannot be combined with Shuffle.FILES or Shuffle.INFILE")
        if type(sampler) is not samplers.DistributedSampler:
            return _FileOrder(self._files.starts, shuffle, agreed=False) if by_file else sampler
        if self.num_padded and len(self._records) % sampler.num_shards:
            raise bad_usage(
                f"{len(self._files)} records and {self.num_padded} padded ones "
                f"do not make {sampler.num_shards} equal shards"
            )
        if sampler.num_shards > 1 and (by_file or not sampler.shuffle) and _shards_by_block():
            sampler = _Blocks(sampler)
        if by_file:
            sampler.shuffle = False
            sampler.add_child(_FileOrder(self._files.starts, shuffle, agreed=True))
        return sampler

    def _lookup(self) -> Lookup:
        sampler = self.sampler
        while isinstance(sampler, samplers.Sampler):
            if isinstance(sampler, samplers.PKSampler):
                self._labels = self._records.scalars(sampler.class_column)
            sampler = sampler.child_sampler
        return super()._lookup()


class _FileOrder(samplers.BuiltinSampler):
    """Shuffles the files, or the records within each. Padded rows stay last."""

    def __init__(self, starts: Sequence[int], level: Any, *, agreed: bool) -> None:
        super().__init__()
        self._starts, self._level, self._agreed = starts, level, agreed

    def order(self, count: int, labels: Array | None, sweep: Sweep) -> Array:
        random = sweep.ordering(b"sampler", agreed=self._agreed)
        *files, padding = np.split(np.arange(count), self._starts[1:])
        if self._level is Shuffle.FILES:
            files = [files[at] for at in random.permutation(len(files))]
        else:
            files = [random.permutation(records) for records in files]
        return np.concatenate([*files, padding])


class _Blocks(samplers.DistributedSampler):
    """Each shard is a run of consecutive rows. The last wraps around."""

    def __init__(self, like: samplers.DistributedSampler) -> None:
        super().__init__(like.num_shards, like.shard_id, False, like.num_samples)
        self.child_sampler = like.child_sampler

    def order(self, count: int, labels: Array | None, sweep: Sweep) -> Array:
        length = -(-count // self.num_shards)
        return (self.shard_id * length + np.arange(length)) % max(count, 1)


def _shards_by_block() -> bool:
    asked = os.environ.get("MS_DEV_MINDRECORD_SHARD_BY_BLOCK", "").lower() == "true"
    return asked or not release.is_2("the rows in a shard of a MindDataset")


def record_paths(files: Any) -> Path | list[Path]:
    if isinstance(files, list | tuple):
        return [_path(name) for name in files]
    if not files:
        raise bad_value("MindDataset needs a file, or a list of them")
    return _path(files)


def _path(name: Any) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise bad_type(f"expected the name of a MindRecord file, not {name!r}")
    if not os.path.isfile(name):
        raise bad_value(f"the MindRecord file {name} does not exist or is not a file")
    return Path(name).absolute()


def _filler(field: RecordField, sample: Mapping[str, Any]) -> Array:
    if field.name not in sample:
        raise bad_value(f"padded_sample lacks the column '{field.name}'")
    value = sample[field.name]
    if field.type == "bytes":
        return np.frombuffer(value, np.uint8)
    array = np.array(value, field.dtype)
    if not (field.holds(array.size) if field.in_blob else array.size == 1):
        raise bad_value(f"padded_sample's '{field.name}' does not fit the shape {field.shape}")
    return array.reshape(field.shape or ())
