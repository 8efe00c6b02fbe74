"""Sources whose data is the script's: its own class, or arrays in memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gradloom.frontends.cntk.io.columns import Column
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


class MinibatchSourceFromData(UserMinibatchSource):
    """It never shuffles, ends a minibatch with each sweep, and counts all workers' samples."""

    def __init__(
        self, data_streams: Mapping[str, Any], max_samples: int = INFINITELY_REPEAT
    ) -> None:
        if not isinstance(data_streams, Mapping) or not data_streams:
            raise bad_value("MinibatchSourceFromData needs a dict from names to data")
        columns = {name: Column(name, data) for name, data in data_streams.items()}
        counts = {name: len(column.lengths) for name, column in columns.items()}
        if len(set(counts.values())) > 1:
            raise bad_type(f"the streams must be equally long, not {counts}")
        self._columns: dict[StreamInformation, Column] = {}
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
