"""Which rows of a source are read, and in what order."""

import copy
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_type, bad_value, unsupported
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.runtime.data.stream import Generated, Stream, Sweep

__all__ = [
    "DistributedSampler",
    "PKSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "SubsetSampler",
    "WeightedRandomSampler",
]

_PIECE = 4096


class Sampler:
    """The base of a user's sampler, which defines `__iter__` over `range(self.dataset_size)`."""

    num_samples: int | None = None
    dataset_size = 0
    child_sampler: Any = None

    def __init__(self, num_samples: int | None = None) -> None:
        self.num_samples = checked_num_samples(num_samples)

    def add_child(self, sampler: Any) -> None:
        """Choose among the rows that `sampler` has chosen."""
        self.child_sampler = sampler

    def get_child(self) -> Any:
        return self.child_sampler

    def get_num_samples(self) -> int | None:
        return self.num_samples

    def reset(self) -> None:
        """Called after each epoch."""


class BuiltinSampler(Sampler, ABC):
    @abstractmethod
    def order(self, count: int, labels: Array | None, sweep: Sweep) -> Array:
        """An epoch's positions among `count` rows, before `num_samples` cuts them."""


class SequentialSampler(BuiltinSampler):
    def __init__(self, start_index: int | None = None, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.start_index = arguments.integer("start_index", start_index or 0, 0)

    def order(self, count: int, labels: Array | None, sweep: Sweep) -> Array:
        return np.arange(self.start_index, count)


class RandomSampler(BuiltinSampler):
    def __init__(self, replacement: bool = False, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.replacement = arguments.flag("replacement", replacement)

    def order(self, count: int, labels: Array | None, sweep: Sweep) -> Array:
        random = sweep.ordering(b"sampler")
        return random.integers(count, size=count) if self.replacement else random.permutation(count)


class DistributedSampler(BuiltinSampler):
    """Every `num_shards`th row. With no `offset`, it wraps around to make all shards as long."""

    def __init__(
        self,
        num_shards: int,
        shard_id: int,
        shuffle: bool = True,
        num_samples: int | None = None,
        offset: int = -1,
    ) -> None:
        super().__init__(num_samples)
        self.num_shards = arguments.integer("num_shards", num_shards)
        self.shard_id = arguments.integer("shard_id", shard_id, 0, num_shards - 1)
        self.shuffle = arguments.flag("shuffle", shuffle)
        self.offset = arguments.integer("offset", offset, -1, num_shards)

    def order(self, count: int, labels: Array | None, sweep: Sweep) -> Array:
        if self.offset == -1:
            length = math.ceil(count / self.num_shards)
            mine = (self.shard_id + np.arange(length) * self.num_shards) % max(count, 1)
        else:
            mine = np.arange(
                (self.shard_id - self.offset) % self.num_shards, count, self.num_shards
            )
        if not self.shuffle:
            return mine
        # Ranks must share out one permutation. A lone shard has nobody to agree with.
        return sweep.ordering(b"sampler", agreed=self.num_shards > 1).permutation(count)[mine]


class SubsetSampler(BuiltinSampler):
    def __init__(self, indices: Iterable[int], num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.indices = [arguments.integer("indices", index, 0) for index in indices]

    def order(self, count: int, labels: Array | None, sweep: Sweep) -> Array:
        _checked_index(max(self.indices, default=0), count)
        return np.array(self.indices, np.intp)


class SubsetRandomSampler(SubsetSampler):
    def order(self, count: int, labels: Array | None, sweep: Sweep) -> Array:
        return sweep.ordering(b"sampler").permutation(super().order(count, labels, sweep))


class WeightedRandomSampler(BuiltinSampler):
    def __init__(
        self, weights: Sequence[float], num_samples: int | None = None, replacement: bool = True
    ) -> None:
        super().__init__(num_samples)
        self.weights = np.array(weights, np.float64, ndmin=1)
        self.replacement = arguments.flag("replacement", replacement)
        if not (self.weights >= 0).all() or not 0 < self.weights.sum() < math.inf:
            raise bad_value("weights must be finite, not negative, and not all zero")

    def order(self, count: int, labels: Array | None, sweep: Sweep) -> Array:
        _checked_index(len(self.weights) - 1, count)
        size = count if self.replacement else int(np.count_nonzero(self.weights))
        chances = self.weights / self.weights.sum()
        return sweep.ordering(b"sampler").choice(len(chances), size, self.replacement, chances)


class PKSampler(BuiltinSampler):
    """`num_val` rows of each class, drawn with replacement."""

    def __init__(
        self,
        num_val: int,
        num_class: int | None = None,
        shuffle: bool = False,
        class_column: str = "label",
        num_samples: int | None = None,
    ) -> None:
        super().__init__(num_samples)
        arguments.refuse("PKSampler", num_class=num_class)
        self.class_column = class_column  # Only MindDataset has a choice of columns.
        self.num_val = arguments.integer("num_val", num_val)
        self.shuffle = arguments.flag("shuffle", shuffle)

    def order(self, count: int, labels: Array | None, sweep: Sweep) -> Array:
        if labels is None:
            raise unsupported("PKSampler on a source that has no classes")
        random = sweep.ordering(b"sampler")
        classes = random.permutation(np.unique(labels)) if self.shuffle else np.unique(labels)
        by_row = labels.reshape(len(labels), -1)  # A row may be of several classes.
        members = (np.flatnonzero((by_row == label).any(axis=1)) for label in classes)
        return np.concatenate([random.choice(rows, self.num_val) for rows in members])


def checked_num_samples(value: int | None) -> int | None:
    """0 means all, as None does."""
    return None if value is None else arguments.integer("num_samples", value, 0) or None


def is_sharding(sampler: Any) -> bool:
    if isinstance(sampler, DistributedSampler) and sampler.num_shards > 1:
        return True
    return isinstance(sampler, Sampler) and is_sharding(sampler.child_sampler)


def index_stream(
    sampler: Any, count: int, labels: Array | None, *, any_key: bool = False
) -> Stream[int]:
    """The indices that a built-in sampler, a user's, or any iterable of numbers gives.

    With `any_key`, the source is a user's too, and may take a list or an array of them at once.
    """
    if not isinstance(sampler, BuiltinSampler | Iterable):
        raise bad_type(f"sampler must be a Sampler or an iterable of indices, not {sampler!r}")
    if arguments.runs_once(sampler):
        sampler = list(sampler)
    child = sampler.child_sampler if isinstance(sampler, Sampler) else None
    if child is None:
        return _own_indices(sampler, count, labels, any_key)
    below = index_stream(child, count, labels)

    def chosen(sweep: Sweep) -> Iterator[int]:
        rows = list(below.read(sweep))
        own = _own_indices(sampler, len(rows), None if labels is None else labels[rows])
        return (rows[at] for at in own.read(sweep))

    return Generated(chosen)


def _own_indices(
    sampler: Any, count: int, labels: Array | None, any_key: bool = False
) -> Stream[int]:
    limit = sampler.num_samples or None if isinstance(sampler, Sampler) else None

    def built_in(sweep: Sweep) -> Iterator[int]:
        order = sampler.order(count, labels, sweep)[:limit]
        pieces = (order[at : at + _PIECE].tolist() for at in range(0, len(order), _PIECE))
        return itertools.chain.from_iterable(pieces)

    def users(sweep: Sweep) -> Iterator[int]:
        for index in itertools.islice(sampler, limit):
            # A copy, because rows are read ahead and the sampler may fill the same array again.
            yield (
                copy.copy(index) if any_key and _is_several(index) else _checked_index(index, count)
            )
        if isinstance(sampler, Sampler):
            sampler.reset()

    if isinstance(sampler, BuiltinSampler):
        return Generated(built_in, len(sampler.order(count, labels, Sweep(0))[:limit]))
    if isinstance(sampler, Sampler):
        sampler.dataset_size = count
        sampler.num_samples = sampler.num_samples or count
    size = min(len(sampler), limit or len(sampler)) if isinstance(sampler, Sized) else None
    return Generated(users, size)


def _is_several(index: Any) -> bool:
    return isinstance(index, list | tuple) or np.ndim(index) > 0


def _checked_index(index: Any, count: int) -> int:
    if _is_several(index):
        raise DataError(
            f"the sampler asks for the rows {index!r:.60} at once, which needs a GeneratorDataset"
        )
    if int(index) != index or not 0 <= index < count:
        raise DataError(f"the sampler asks for row {index}, but the source has {count} rows")
    return int(index)
