"""What `create_tuple_iterator` and `create_dict_iterator` return."""

import inspect
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from gradloom.frontends.common.script.location import bad_usage, bad_value
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.dataset import arguments, config
from gradloom.frontends.mindspore.dataset.engine.columns import within
from gradloom.runtime.data import draws
from gradloom.runtime.data.stream import Reading, Stream, Sweep
from gradloom.runtime.data.tables import Row


class Iterator:
    """Stops at the end of each epoch, and goes on with the next when it is looped over again.

    Dropping it stops its workers, as `close` does.
    """

    def __init__(
        self, stream: Stream[Row], columns: Sequence[str], num_epochs: int, output_numpy: bool
    ) -> None:
        if arguments.integer("num_epochs", num_epochs, -1) == 0:
            raise bad_value("num_epochs must be positive, or -1 for no limit")
        self._stream, self._columns, self._num_epochs = stream, columns, num_epochs
        self._output_numpy = arguments.flag("output_numpy", output_numpy)
        self._seed = config.settings.seed
        self._epochs_begun = 0
        self._number, self._op_keys = draws.reader_number(), draws.KeySequence()
        self._reading: Reading[Row] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._reading is None:
            if self._epochs_begun == self._num_epochs:
                raise bad_usage(
                    f"the iterator was made for {self._num_epochs} epochs, which are over"
                )
            self._reading = self._stream.read(Sweep(self._seed, self._epochs_begun))
            self._op_keys = draws.KeySequence(self._number, self._epochs_begun)
            self._epochs_begun += 1
        try:
            row = draws.call_with_op_keys(self._op_keys, self._reading.__next__)
        except BaseException:
            self.close()
            raise
        return self._pack([within(column, self._handed_out) for column in row])

    def _handed_out(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray | np.generic | int | float | str | bytes):
            return value
        array = np.asarray(value, order="C")
        return (
            array if self._output_numpy or array.dtype.kind in "SUO" else Tensor.from_numpy(array)
        )

    def get_next(self) -> Any:
        return next(self)

    def get_col_names(self) -> list[str]:
        return list(self._columns)

    def close(self) -> None:
        """Give up the current epoch."""
        reading, self._reading = self._reading, None
        # Another thread may be waiting inside it. It then closes when that thread lets it go.
        if reading and inspect.getgeneratorstate(reading) != inspect.GEN_RUNNING:
            reading.close()

    stop = release = close

    def _pack(self, values: list[Any]) -> Any:
        return values


class TupleIterator(Iterator):
    """Yields a list with a value for each column."""


class DictIterator(Iterator):
    def _pack(self, values: list[Any]) -> dict[str, Any]:
        return dict(zip(self._columns, values, strict=True))
