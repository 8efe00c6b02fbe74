"""Feeding a network from a dataset, a batch at a time or from inside a compiled loop."""

import inspect
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.common.api import _cache_of
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.parallel._partitioning import spread_for
from gradloom.runtime import BatchQueue
from gradloom.runtime.devices import selected_device


def _check_sinking(dataset_sink_mode: Any, sink_size: Any) -> None:
    checks.flag("dataset_sink_mode", dataset_sink_mode)
    if checks.whole("sink_size", sink_size, -1) == 0:
        raise bad_value("'sink_size' must be positive, or -1 for the whole dataset")


class _Epochs:
    """Passes over anything that has a dataset's methods."""

    def __init__(self, dataset: Any) -> None:
        if not hasattr(dataset, "create_tuple_iterator"):
            raise bad_type(f"expected a dataset, not {type(dataset).__name__}")
        self.dataset = dataset
        self._iterator: Any = None
        self._passes_skipped = self._batches_skipped = 0

    def skip(self, batches: int) -> None:
        """Start as if so many had been read. Those of the last pass are read and dropped."""
        if batches:
            size = self.dataset.get_dataset_size()
            self._passes_skipped, self._batches_skipped = divmod(batches, size)

    def next_pass(self) -> Iterator[tuple[Tensor, ...]]:
        self.close()
        if self._iterator is None:
            create = self.dataset.create_tuple_iterator
            takes_count = "num_epochs" in inspect.signature(create).parameters
            self._iterator = create(num_epochs=-1) if takes_count else create()
            if hasattr(self._iterator, "_epochs_begun"):  # A script's own has no such count.
                self._iterator._epochs_begun = self._passes_skipped
        skipped, self._batches_skipped = self._batches_skipped, 0
        for batch in itertools.islice(self._iterator, skipped, None):
            yield tuple(Tensor.from_numpy(x) if isinstance(x, np.ndarray) else x for x in batch)

    def endless(self) -> Iterator[Sequence[Array]]:
        try:
            while True:
                empty = True
                for batch in self.next_pass():
                    empty = False
                    yield [np.asarray(column) for column in batch]
                if empty:
                    raise bad_value("the dataset has no batches")
                self.dataset.reset()
        finally:
            self.close()

    def close(self) -> None:
        """Give up a pass that is under way, and stop its workers."""
        if close := getattr(self._iterator, "close", None):
            close()


class DatasetHelper:
    def __init__(
        self, dataset: Any, dataset_sink_mode: bool = True, sink_size: int = -1, epoch_num: int = 1
    ) -> None:
        """A sinking helper goes on after `epoch_num` epochs, where MindSpore would stall."""
        _check_sinking(dataset_sink_mode, sink_size)
        checks.whole("epoch_num", epoch_num, -1)
        self._epochs, self._sinks, self._sink_size = _Epochs(dataset), dataset_sink_mode, sink_size
        self._queue: BatchQueue | None = None

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        return iter([()]) if self._sinks else self._epochs.next_pass()

    def sink_size(self) -> int:
        whole = self._sink_size == -1 or not self._sinks
        return int(self._epochs.dataset.get_dataset_size()) if whole else self._sink_size

    def types_shapes(self) -> tuple[list[mstype.Type], list[Any]]:
        dataset = self._epochs.dataset
        return list(map(mstype.pytype_to_dtype, dataset.output_types())), dataset.output_shapes()

    def stop_send(self) -> None:
        """The queue is bounded, so its reader pauses by itself and goes on when asked for more."""

    continue_send = stop_send

    def release(self) -> None:
        if self._queue:
            self._queue.close()
        else:
            self._epochs.close()
        self._queue = None

    def _run(self, network: Cell, count: int = 0) -> Any:
        """Run so many steps, by default `sink_size`, and give the last one's outputs."""
        remaining = count or self.sink_size()
        if not remaining:
            raise bad_value("the dataset has no batches")
        queue = self._queue = self._queue or BatchQueue(self._epochs.endless())
        # A loop ends by waiting for the GPU, which a plain call does not.
        sinks = remaining > 1 or selected_device() != "cuda"
        try:
            while remaining:
                steps, outputs = _run_alike(network, queue, remaining, sinks)
                remaining -= steps
        except BaseException:
            self.release()
            raise
        return outputs


def _run_alike(network: Cell, queue: BatchQueue, most: int, sinks: bool) -> tuple[int, Any]:
    """Run steps for as long as the batches have the next one's shapes."""
    batch = tuple(map(Tensor.from_numpy, queue.peek()))
    call = network._prepare(batch, {}, spread_for(network))
    variant = call.variant
    if not (sinks and variant.can_sink and variant.outputs):
        queue.take()
        return 1, call.run()
    steps, results = variant.executable(sink=True).run_steps(most, queue)
    _cache_of(network)[0].history.axes.calls += steps - 1
    return steps, variant.outputs.make(results, None)


class _Sunk(Cell):
    def __init__(self, network: Cell, helper: DatasetHelper) -> None:
        super().__init__(auto_prefix=False)
        self.network, self._helper = network, helper

    def __call__(self) -> Any:
        return self._helper._run(self.network)


def connect_network_with_dataset(network: Cell, dataset_helper: DatasetHelper) -> Cell:
    """A cell without arguments, each call of which runs `sink_size` steps."""
    if not dataset_helper._sinks:
        raise bad_usage("only a DatasetHelper with dataset_sink_mode=True can be connected")
    return _Sunk(network, dataset_helper)


class _Function(Cell):
    _is_partitioned = True

    def __init__(self, function: Any) -> None:
        super().__init__(auto_prefix=False)
        self.construct = function  # type: ignore[method-assign]


def data_sink(
    fn: Any, dataset: Any, sink_size: int = 1, jit_config: Any = None, input_signature: Any = None
) -> Cell:
    network = fn if isinstance(fn, Cell) else _Function(fn)
    if input_signature is not None:
        network.set_inputs(input_signature)
    return connect_network_with_dataset(network, DatasetHelper(dataset, True, sink_size))


publish(globals())
