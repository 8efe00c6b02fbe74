"""Sources whose rows a sampler chooses."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_usage, bad_value, unsupported
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.frontends.mindspore.dataset.engine import samplers
from gradloom.frontends.mindspore.dataset.engine.dataset_base import Dataset
from gradloom.runtime.data.parallel import Workers
from gradloom.runtime.data.stream import Sliced
from gradloom.runtime.data.tables import Lookup, Table


class Shuffle(enum.StrEnum):
    FALSE = "false"
    GLOBAL = "global"
    FILES = "files"
    INFILE = "infile"
    ADAPTIVE = "adaptive"
    PARTIAL = "partial"


@dataclass
class Selection:
    """The arguments with which every source chooses its rows."""

    num_samples: int | None = None
    shuffle: bool | Shuffle | None = None
    sampler: Any = None
    num_shards: int | None = None
    shard_id: int | None = None

    def __post_init__(self) -> None:
        self.num_samples = samplers.checked_num_samples(self.num_samples)
        if isinstance(self.shuffle, Shuffle):
            self.shuffle = self.shuffle is not Shuffle.FALSE
        elif self.shuffle is not None:
            arguments.flag("shuffle", self.shuffle)
        if (self.num_shards is None) != (self.shard_id is None):
            raise bad_value("num_shards and shard_id must be given together")

    def as_sampler(self) -> Any:
        if self.sampler is not None:
            built_in = isinstance(self.sampler, samplers.BuiltinSampler)
            if (self.num_shards or 1) > 1 or (built_in and self.shuffle):
                raise bad_usage("a sampler cannot be combined with shuffle or num_shards")
            return self.sampler
        shuffle = self.shuffle is None or bool(self.shuffle)
        if self.num_shards is not None and self.shard_id is not None:
            return samplers.DistributedSampler(self.num_shards, self.shard_id, shuffle)
        return samplers.RandomSampler() if shuffle else samplers.SequentialSampler()


class MappableDataset(Dataset):
    sampler: Any = None
    _table: Table | None = None
    _takes_any_key = False

    def __init__(
        self,
        table: Table,
        columns: Sequence[str],
        selection: Selection,
        workers: Workers,
        labels: Array | None = None,
    ) -> None:
        self._table, self._workers, self._labels = table, workers, labels
        self.num_samples = selection.num_samples
        self.sampler = selection.as_sampler()
        super().__init__(self._lookup(), columns)

    def use_sampler(self, new_sampler: Any) -> None:
        self.sampler, self.num_samples = new_sampler, None
        self._stream = self._lookup()

    def add_sampler(self, new_sampler: samplers.Sampler) -> None:
        """Choose again among the rows that the present sampler chooses."""
        new_sampler.add_child(self.sampler)
        self.sampler = new_sampler
        self._stream = self._lookup()

    def is_sharded(self) -> bool:
        return samplers.is_sharding(self.sampler)

    def _lookup(self) -> Lookup:
        if self._table is None:
            raise unsupported("a sampler for a source that cannot be indexed")
        indices = samplers.index_stream(
            self.sampler, len(self._table), self._labels, any_key=self._takes_any_key
        )
        if self.num_samples:
            indices = Sliced(indices, 0, self.num_samples)
        return Lookup(indices, self._table, self._workers)
