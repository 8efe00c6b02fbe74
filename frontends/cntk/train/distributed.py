"""Learners that work with those of other ranks. `step_strategies` has the Trainer's side."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import TensorType, Value
from gradloom.frontends.cntk._running.exchanges import (
    Communicator,
    WorkerDescriptor,
    mpi_communicator,
)
from gradloom.frontends.cntk.learners.learner import (
    LearnedParameters,
    Learner,
    SeenCount,
    working_dtype,
    zeroed,
)
from gradloom.frontends.cntk.learners.schedules import Schedule, decay, whole_number
from gradloom.frontends.common.script.location import bad_type, bad_value, unsupported
from gradloom.frontends.common.tracing.trace import read_state, write_state
from gradloom.runtime import State
from gradloom.runtime.comm.world import world

__all__ = [
    "Communicator",
    "DistributedLearner",
    "WorkerDescriptor",
    "block_momentum_distributed_learner",
    "data_parallel_distributed_learner",
    "mpi_communicator",
]

_EXACT = 32


class DistributedLearner:
    """Wraps a learner, which keeps the schedules and does the arithmetic."""

    def __init__(self, learner: Learner, distributed_after: int) -> None:
        if not isinstance(learner, Learner):
            raise bad_type(f"a distributed learner wraps a local one, not {type(learner).__name__}")
        self.local = learner
        self.distributed_after = whole_number("distributed_after", distributed_after)
        self._is_metric_aggregator = False
        # Joining also shares out the host's cores, which kernels must know before they compile.
        world.join()

    @property
    def parameters(self) -> LearnedParameters:
        return LearnedParameters(self.local._parameters)

    @property
    def total_number_of_samples_seen(self) -> SeenCount:
        return self.local.total_number_of_samples_seen

    @property
    def total_number_of_minibatches_seen(self) -> SeenCount:
        return self.local.total_number_of_minibatches_seen

    @property
    def total_number_of_sweeps_seen(self) -> SeenCount:
        return self.local.total_number_of_sweeps_seen

    def parallelization_after(self) -> int:
        return self.distributed_after

    def communicator(self) -> Communicator:
        return Communicator()

    get_communicator = communicator

    def set_as_metric_aggregator(self) -> None:
        """Make this the learner whose count the Trainer reports. By default that is the first."""
        self._is_metric_aggregator = True

    def is_metric_aggregator(self) -> bool:
        return self._is_metric_aggregator

    def learning_rate(self) -> float:
        return self.local.learning_rate()

    def reset_learning_rate(self, learning_rate: Schedule) -> None:
        self.local.reset_learning_rate(learning_rate)

    def reset_smoothed_gradients(self) -> None:
        self.local.reset_smoothed_gradients()

    def add_progress_writers(self, writers: Iterable[Any]) -> None:
        self.local.add_progress_writers(writers)

    def update(self, *args: Any, **kwargs: Any) -> bool:
        raise unsupported("calling update on a distributed learner; give it to a Trainer")

    def create_checkpoint(self) -> dict[str, Any]:
        return self.local.create_checkpoint()

    def restore_from_checkpoint(self, checkpoint: Mapping[str, Any]) -> None:
        self.local.restore_from_checkpoint(checkpoint)


class DataParallelLearner(DistributedLearner):
    def __init__(self, learner: Learner, distributed_after: int, bits: int) -> None:
        super().__init__(learner, distributed_after)
        self.bits = bits
        self._errors: list[State] = []

    @property
    def is_quantized(self) -> bool:
        return self.bits != _EXACT

    def quantized_sums(self, grads: Sequence[Value]) -> list[Value]:
        """Trace the exchange, which reads and renews the rounding errors."""
        dtype = working_dtype([grad.dtype for grad in grads])
        grads = [ops.cast(grad, dtype) for grad in grads]
        mark = ops.ReduceQuantized(Communicator.num_workers(), count=len(grads), bits=self.bits)
        if not self._errors:
            self._errors = [_zeros(type) for type in mark.error_types([x.type for x in grads])]
        results = mark.emit(*grads, *map(read_state, self._errors))
        for state, error in zip(self._errors, results[len(grads) :], strict=True):
            write_state(state, error)
        return results[: len(grads)]

    def create_checkpoint(self) -> dict[str, Any]:
        """The errors are dropped and not saved, so that a run goes on as a resumed one would."""
        zeroed(self._errors)
        return super().create_checkpoint()

    def restore_from_checkpoint(self, checkpoint: Mapping[str, Any]) -> None:
        super().restore_from_checkpoint(checkpoint)
        zeroed(self._errors)


class BlockMomentumLearner(DistributedLearner):
    """Ranks train alone for a block. The sum of their changes then passes through a momentum."""

    def __init__(
        self,
        learner: Learner,
        distributed_after: int,
        block_size: int,
        time_constant: float,
        rate: float,
        *,
        nesterov: bool,
        resets_momentum: bool,
    ) -> None:
        super().__init__(learner, distributed_after)
        self.block_size, self.resets_momentum = block_size, resets_momentum
        self._time_constant, self._rate, self._nesterov = time_constant, rate, nesterov
        self._began = False
        self.others_samples = 0
        """What the other ranks had seen when they last said."""

    @property
    def total_number_of_samples_seen(self) -> SeenCount:
        return SeenCount(self.local._samples + self.others_samples)

    @cached_property
    def _starts(self) -> list[State]:
        """The weights after the previous block."""
        return [_zeros(parameter._state.type) for parameter in self.parameters]

    @cached_property
    def _velocities(self) -> list[State]:
        types = [parameter._state.type for parameter in self.parameters]
        return [_zeros(TensorType(working_dtype([x.dtype]), x.shape)) for x in types]

    def begin(self) -> None:
        """Note the weights that the first block starts from."""
        if not self._began:
            self._began = True
            for start, parameter in zip(self._starts, self.parameters, strict=True):
                start.write(parameter._state.view)

    def block_momentum(self, own_samples: int) -> float:
        return decay(own_samples * Communicator.num_workers(), self._time_constant)

    def changes(self) -> list[Value]:
        """Trace how far this rank has moved each weight back in this block."""
        pairs = zip(self._starts, self.parameters, strict=True)
        return [read_state(start) - read_state(parameter._state) for start, parameter in pairs]

    def apply_block(self, sums: Sequence[Value], momentum: Value) -> None:
        """Trace the update by the ranks' summed changes."""
        states = zip(self.parameters, self._starts, self._velocities, sums, strict=True)
        for parameter, start, smoothed, total in states:
            dtype = smoothed.type.dtype
            kept, gain = ops.cast(momentum, dtype), ops.cast((1 - momentum) * self._rate, dtype)
            velocity = kept * read_state(smoothed) + gain * ops.cast(total, dtype)
            weight = ops.cast(read_state(start), dtype) - velocity
            weight = weight - kept * velocity if self._nesterov else weight
            write_state(smoothed, velocity)
            for state in (parameter._state, start):
                write_state(state, ops.cast(weight, state.type.dtype))

    def create_checkpoint(self) -> dict[str, Any]:
        velocities = [state.read() for state in self._velocities]
        block = {"others_samples": self.others_samples, "velocities": velocities}
        return {**super().create_checkpoint(), "block": block}

    def restore_from_checkpoint(self, checkpoint: Mapping[str, Any]) -> None:
        super().restore_from_checkpoint(checkpoint)
        self._began, self.others_samples = False, 0
        zeroed(self._velocities)
        if block := checkpoint.get("block"):
            self.others_samples = int(block["others_samples"])
            for state, array in zip(self._velocities, block["velocities"], strict=True):
                state.write(array)


def _zeros(type: TensorType) -> State:
    return State(np.zeros(type.shape, type.dtype.numpy))


def data_parallel_distributed_learner(
    learner: Learner,
    distributed_after: int = 0,
    num_quantization_bits: int = _EXACT,
    use_async_buffered_parameter_update: bool = False,
) -> DistributedLearner:
    if use_async_buffered_parameter_update:
        raise unsupported("use_async_buffered_parameter_update=True")
    bits = whole_number("num_quantization_bits", num_quantization_bits)
    if bits not in (*ops.PACKED_BITS, _EXACT):
        raise unsupported(f"num_quantization_bits={bits}; use 1, 2, 4, 8 or 32")
    return DataParallelLearner(learner, distributed_after, bits)


def block_momentum_distributed_learner(
    learner: Learner,
    block_size: int,
    block_momentum_as_time_constant: float | None = None,
    use_nestrov_momentum: bool = True,
    reset_sgd_momentum_after_aggregation: bool = True,
    block_learning_rate: float = 1.0,
    distributed_after: int = 0,
) -> DistributedLearner:
    ranks, size = Communicator.num_workers(), whole_number("block_size", block_size)
    if size < ranks:
        raise bad_value(f"block_size is {size}, which is too few samples for {ranks} rank(s)")
    constant = block_momentum_as_time_constant
    if constant is None:
        constant = -size / math.log(1 - 1 / ranks) if ranks > 1 else 0.0
    if constant < 0:
        raise bad_value(f"block_momentum_as_time_constant cannot be {constant}")
    return BlockMomentumLearner(
        learner,
        distributed_after,
        size,
        constant,
        float(block_learning_rate),
        nesterov=use_nestrov_momentum,
        resets_momentum=reset_sgd_momentum_after_aggregation,
    )
