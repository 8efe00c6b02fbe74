"""Sources whose data is the script's: its own class, or arrays in memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.cntk.core import Value
from gradloom.frontends.cntk.io.streams import (
    FULL_DATA_SWEEP,
    INFINITELY_REPEAT,
    HasStreams,
    MinibatchData,
    StreamInformation,
    check_request,
)
from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value


class UserMinibatchSource(HasStreams):
    """A subclass defines `stream_infos` and `next_minibatch`, and its state if it can resume."""

    def next_minibatch(
        self, num_samples: int, number_of_workers: int, worker_rank: int, device: Any = None
    ) -> Mapping[Any, MinibatchData]:
        raise bad_usage(f"{type(self).__name__} must define next_minibatch()")

    def get_checkpoint_state(self) -> Mapping[str, Any]:
        return {}

    def restore_from_checkpoint(self, state: Mapping[str, Any]) -> None:
        if state:
            raise bad_usage(f"{type(self).__name__} must define restore_from_checkpoint()")

    def is_infinite(self) -> bool:
        return False


class _Column:
    """An array or a sparse matrix with a sample in each row, or a list of sequences."""

    def __init__(self, name: str, given: Any) -> None:
        data, kind = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
        if isinstance(data, Value):
            data = data.asarray()
        has_steps = len(getattr(kind, "dynamic_axes", None) or ()) > 1
        self.has_steps = has_steps or (isinstance(data, list) and kind is None)
        self._data = data if self.has_steps or _is_sparse(data) else np.asarray(data)
        if not (len(self._data) if self.has_steps else np.prod(self._data.shape[:1] or 0)):
            raise bad_value(f"the stream '{name}' needs a batch of one or more samples")
        self.is_sparse = _is_sparse(data[0] if self.has_steps else data)
        self.lengths: Array = np.ones(1 if self.has_steps else self._data.shape[0], np.int64)
        if self.has_steps:
            if any(not np.ndim(sequence) for sequence in data):
                raise bad_type(
                    f"the list for '{name}' must hold sequences; use an array for samples"
                )
            self.lengths = np.array([np.shape(sequence)[0] for sequence in data])

    def steps(self, rows: slice) -> Array:
        if self.has_steps:
            return np.concatenate([_dense(sequence) for sequence in self._data[rows]])
        return _dense(self._data[rows])

    def value(self, rows: slice) -> Value:
        if self.has_steps or self.is_sparse:
            return Value.packed(self.steps(rows), self.lengths[rows], self.is_sparse)
        return Value(self.steps(rows))


def _is_sparse(data: Any) -> bool:
    return hasattr(data, "toarray")


def _dense(data: Any) -> Array:
    array = np.asarray(data.toarray() if _is_sparse(data) else data)
    return array if array.dtype == np.float64 else array.astype(np.float32, copy=False)


class MinibatchSourceFromData(UserMinibatchSource):
    """It never shuffles, ends a minibatch with each sweep, and counts all workers' samples."""

    def __init__(
        self, data_streams: Mapping[str, Any], max_samples: int = INFINITELY_REPEAT
    ) -> None:
        if not isinstance(data_streams, Mapping) or not data_streams:
            raise bad_value("MinibatchSourceFromData needs a dict from names to data")
        columns = {name: _Column(name, data) for name, data in data_streams.items()}
        counts = {name: len(column.lengths) for name, column in columns.items()}
        if len(set(counts.values())) > 1:
            raise bad_type(f"the streams must be equally long, not {counts}")
        self._columns: dict[StreamInformation, _Column] = {}
        for number, (name, column) in enumerate(columns.items()):
            first, storage = column.steps(slice(1)), "sparse" if column.is_sparse else "dense"
            info = StreamInformation(name, number, storage, first.dtype, first.shape[1:])
            self._columns[info] = column
        self._before = np.array([np.append(0, np.cumsum(c.lengths)) for c in columns.values()])
        self._count = self._before.shape[1] - 1
        self._max_samples, self._cursor, self._served = max_samples, 0, 0

    def stream_infos(self) -> Sequence[StreamInformation]:
        return list(self._columns)

    def is_infinite(self) -> bool:
        return self._max_samples == INFINITELY_REPEAT

    def next_minibatch(
        self, num_samples: int, number_of_workers: int = 1, worker_rank: int = 0, device: Any = None
    ) -> dict[StreamInformation, MinibatchData]:
        check_request(num_samples, number_of_workers, worker_rank)
        swept = self._max_samples == FULL_DATA_SWEEP and self._served and not self._cursor
        if swept or self._served >= self._max_samples:
            return {}
        start = self._cursor
        room = min(num_samples, self._max_samples - self._served, int(self._before[:, -1].max()))
        fitting = min(np.searchsorted(row, row[start] + room, "right") for row in self._before) - 1
        end = max(int(fitting), start + 1)
        samples = (self._before[:, end] - self._before[:, start]).tolist()
        self._cursor, self._served = end % self._count, self._served + max(samples)
        is_last = end == self._count or self._served >= self._max_samples
        if start + worker_rank >= end:
            return {}
        rows = slice(start + worker_rank, end, number_of_workers)
        return {
            info: MinibatchData(column.value(rows), end - start, count, is_last)
            for (info, column), count in zip(self._columns.items(), samples, strict=True)
        }

    def get_checkpoint_state(self) -> dict[str, int]:
        return {"cursor": self._cursor, "total_num_samples": self._served}

    def restore_from_checkpoint(self, state: Mapping[str, Any]) -> None:
        self._cursor, self._served = int(state["cursor"]), int(state["total_num_samples"])
