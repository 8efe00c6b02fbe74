"""How a Trainer's learners work with the other ranks: not at all, every step, or every block."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum
from itertools import compress
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.compiler.ir.types import state_layout
from gradloom.frontends.cntk._running.exchanges import Communicator, over_ranks
from gradloom.frontends.cntk._running.feeding import feed
from gradloom.frontends.cntk._running.runner import Runner
from gradloom.frontends.cntk.learners.learner import Learner, working_dtype
from gradloom.frontends.cntk.logging.progress_writer import ProgressWriter, Totals, average
from gradloom.frontends.cntk.train.distributed import (
    BlockMomentumLearner,
    DataParallelLearner,
    DistributedLearner,
)
from gradloom.frontends.common.script.location import bad_usage, bad_value

AnyLearner = Learner | DistributedLearner
Gradients = list[list[Value]]
"""For each learner, one for each of its parameters."""


def summed_over_ranks(values: Sequence[Value]) -> list[Value]:
    """Trace one exact exchange.

    A bucket is summed as it lies in memory, and a rank without data has no network to give its
    zeros the others' layouts. So each value travels flat, in the order in which state is stored.
    """
    dtype = working_dtype([x.dtype for x in values])
    orders = [state_layout(x.type) for x in values]
    turned = [ops.transpose(x, order) for x, order in zip(values, orders, strict=True)]
    mark = ops.ReduceGradients(Communicator.num_workers(), uneven=True)
    sums = mark.emit(*(ops.reshape(ops.cast(x, dtype), (x.type.size,)) for x in turned))
    return [
        ops.transpose(ops.reshape(total, x.shape), [order.index(n) for n in range(x.rank)])
        for total, x, order in zip(sums, turned, orders, strict=True)
    ]


class Alone:
    """Also what the others do wherever they have nothing to add."""

    def __init__(self, learners: Sequence[AnyLearner]) -> None:
        marked: Sequence[AnyLearner] = [
            x for x in learners if isinstance(x, DistributedLearner) and x.is_metric_aggregator()
        ]
        self._counting = (marked or learners)[0]
        self.ranks = 1
        """How many ranks train together."""
        self._after = 0
        if isinstance(self._counting, DistributedLearner):
            self.ranks, self._after = Communicator.num_workers(), self._counting.distributed_after

    @property
    def samples_seen(self) -> int:
        return int(self._counting.total_number_of_samples_seen)

    @property
    def partitions(self) -> int:
        """Among how many ranks the next minibatch is to be shared out."""
        return self.ranks if self.samples_seen >= self._after else 1

    @property
    def shares_gradients(self) -> bool:
        """Whether the next step is one that all ranks take together."""
        return False

    def gets_sums(self, learner: AnyLearner | None = None) -> bool:
        """Whether a shared step sums its figures over the ranks. By default, the Trainer's own."""
        return isinstance(learner or self._counting, DataParallelLearner)

    def exchange(self, grads: Gradients, totals: list[Value]) -> tuple[Gradients, list[Value]]:
        """Trace the sums over the ranks of the gradients, and of the loss and metric."""
        return grads, totals

    def minibatch_scale(self) -> int:
        """What a session multiplies its minibatch size by, before sharing it out."""
        return 1

    def before_step(self) -> None:
        """A step with data is about to change the weights."""

    def after_step(self, samples: int) -> None:
        """A step has used this many of this rank's samples."""

    def out_of_data(self) -> bool:
        """Whether training goes on, now that a step has found no samples."""
        return False

    def pause(self) -> None:
        """Wait until no rank wants anything else, so that all can go on to the same exchange."""

    def before_checkpoint(self) -> None:
        """Bring the ranks to one point, with weights worth saving."""

    def after_restoring(self) -> None:
        """The weights and counts have been replaced."""

    def epoch_averages(self, own: Totals) -> tuple[float, float] | None:
        """The loss and metric over all ranks, unless this rank's totals are those already."""
        return None

    def agreed(self, counts: list[int], *, due: bool, may_differ: bool) -> list[int] | None:
        """Counts by which every rank will take the same actions, or None to take none now.

        `due`: this rank's own counts call for an action. `may_differ`: one of them counts sweeps.
        """
        return counts


def _largest(counts: list[int]) -> list[int]:
    return [int(count) for count in over_ranks(counts, "max")]


class DataParallel(Alone):
    def __init__(self, learners: Sequence[DataParallelLearner]) -> None:
        super().__init__(learners)
        self._learners = learners

    @property
    def shares_gradients(self) -> bool:
        return self.partitions > 1

    def exchange(self, grads: Gradients, totals: list[Value]) -> tuple[Gradients, list[Value]]:
        pairs = list(zip(self._learners, grads, strict=True))
        exact = [grad for learner, own in pairs if not learner.is_quantized for grad in own]
        # One bucket, ahead of the quantized ones: the order of messages then cannot depend on when
        # each gradient is ready, which differs on a rank without data.
        sums = iter(summed_over_ranks([*exact, *totals]))
        shared = [
            learner.quantized_sums(own) if learner.is_quantized else [next(sums) for _ in own]
            for learner, own in pairs
        ]
        return shared, list(sums)

    def agreed(self, counts: list[int], *, due: bool, may_differ: bool) -> list[int] | None:
        return _largest(counts) if may_differ and self.shares_gradients else counts


class _Request(IntEnum):
    """Why a rank has stopped for the others. The first that any rank has is served."""

    BLOCK = 0
    AVERAGES = 1
    PAUSE = 2
    FINISH = 3


class BlockMomentum(Alone):
    """Ranks stop at different steps and for different reasons, so each says why when they meet."""

    def __init__(self, learners: Sequence[AnyLearner], writers: Sequence[ProgressWriter]) -> None:
        super().__init__(learners)
        self._learners = [x for x in learners if isinstance(x, BlockMomentumLearner)]
        self._writers = writers
        self._in_block = 0
        self._unreported = 0
        """This rank's samples since the ranks last met."""
        self._agreed_samples = int(self._learners[0].total_number_of_samples_seen)
        self._summoned = False
        """Whether other ranks wait for this one to pause."""
        self._runner = Runner("block", self._trace_block)

    def minibatch_scale(self) -> int:
        return self.partitions

    def before_step(self) -> None:
        for learner in self._learners:
            learner.begin()

    def after_step(self, samples: int) -> None:
        self._unreported += samples
        if self.samples_seen >= self._after:
            self._in_block += samples
        if self._is_block_full():
            self._vote(_Request.BLOCK)

    def _is_block_full(self) -> bool:
        return self._in_block >= self._learners[0].block_size // self.ranks

    def out_of_data(self) -> bool:
        if self._summoned:
            raise bad_usage("the other ranks are saving a checkpoint, and this one must do so too")
        while (served := self._vote(_Request.FINISH)[0]) < _Request.PAUSE:
            pass
        self._summoned = served is _Request.PAUSE
        if not self._summoned:
            self._end_block()
        return self._summoned

    def before_checkpoint(self) -> None:
        self.pause()
        self._end_block()

    def after_restoring(self) -> None:
        self._in_block = self._unreported = 0
        self._agreed_samples = int(self._learners[0].total_number_of_samples_seen)

    def epoch_averages(self, own: Totals) -> tuple[float, float] | None:
        while (outcome := self._vote(_Request.AVERAGES, own))[0] is not _Request.AVERAGES:
            pass
        totals = outcome[1]
        return average(totals.loss, totals.samples), average(totals.metric, totals.samples)

    def agreed(self, counts: list[int], *, due: bool, may_differ: bool) -> list[int] | None:
        if not (due or self._summoned):
            return None
        self.pause()
        return _largest(counts)

    def pause(self) -> None:
        while not self._vote(_Request.PAUSE)[2]:
            pass
        self._summoned = False

    def _vote(self, request: _Request, own: Totals | None = None) -> tuple[_Request, Totals, bool]:
        """The request that was served, the sum of the totals given, and whether all made it."""
        own = own or Totals()
        votes = [request is other for other in _Request]
        fresh, samples, loss, metric, *tally = over_ranks(
            [self._unreported, own.samples, own.loss, own.metric, *votes]
        )
        self._unreported, self._agreed_samples = 0, self._agreed_samples + int(fresh)
        for learner in self._learners:
            learner.others_samples = self._agreed_samples - learner.local._samples
        served = next(other for other in _Request if tally[other])
        if served is _Request.BLOCK:
            self._end_block()
        return served, Totals(int(samples), 0, loss, metric), tally[served] == self.ranks

    def _end_block(self) -> None:
        self.before_step()
        momenta = [np.array(x.block_momentum(self._in_block)) for x in self._learners]
        self._runner.run(feed([], {}), momenta)
        for learner in self._learners:
            if learner.resets_momentum:
                learner.reset_smoothed_gradients()
        for writer in self._writers if self.ranks > 1 else ():
            writer.update_distributed_sync(self._in_block)
        self._in_block = 0

    def _trace_block(
        self, lower: Callable[..., Any], momenta: Sequence[Value], key: Any
    ) -> list[Value]:
        sums = iter(summed_over_ranks([x for each in self._learners for x in each.changes()]))
        for learner, momentum in zip(self._learners, momenta, strict=True):
            learner.apply_block([next(sums) for _ in learner.parameters], momentum)
        return []


class BlockAndParallel(BlockMomentum):
    """The data-parallel learners keep the ranks in step, so all must stop at the same steps."""

    def __init__(self, learners: Sequence[AnyLearner], writers: Sequence[ProgressWriter]) -> None:
        super().__init__(learners, writers)
        self._is_parallel = list(map(self.gets_sums, learners))
        self._parallel = DataParallel([x for x in learners if isinstance(x, DataParallelLearner)])

    @property
    def shares_gradients(self) -> bool:
        return self.partitions > 1

    def exchange(self, grads: Gradients, totals: list[Value]) -> tuple[Gradients, list[Value]]:
        shared, sums = self._parallel.exchange(list(compress(grads, self._is_parallel)), totals)
        pairs = zip(grads, self._is_parallel, strict=True)
        merged = [shared.pop(0) if is_parallel else own for own, is_parallel in pairs]
        return merged, sums if self.gets_sums() else totals

    def minibatch_scale(self) -> int:
        """As in CNTK, the last learner decides."""
        return 1 if self._is_parallel[-1] else self.partitions

    def _is_block_full(self) -> bool:
        is_full = super()._is_block_full()
        return any(over_ranks([is_full])) if self.shares_gradients else is_full

    def epoch_averages(self, own: Totals) -> tuple[float, float] | None:
        return None if self.gets_sums() else super().epoch_averages(own)

    def agreed(self, counts: list[int], *, due: bool, may_differ: bool) -> list[int] | None:
        if not self.shares_gradients:
            return counts
        *largest, most, least = _largest([*counts, self.samples_seen, -self.samples_seen])
        if most != -least:
            self.pause()  # It gives every rank the true count of samples.
        return largest


def strategy_for(learners: Sequence[Any], writers: Sequence[ProgressWriter]) -> Alone:
    if all(isinstance(learner, Learner) for learner in learners):
        return Alone(learners)
    if any(isinstance(learner, Learner) for learner in learners):
        raise bad_value("a Trainer's learners must be all local or all distributed")
    blocks = [learner for learner in learners if isinstance(learner, BlockMomentumLearner)]
    for option, group in (("distributed_after", learners), ("block_size", blocks)):
        if len({getattr(learner, option) for learner in group}) > 1:
            raise bad_value(f"a Trainer's distributed learners must have the same {option}")
    if not blocks:
        return DataParallel(learners)
    return (BlockMomentum if len(blocks) == len(learners) else BlockAndParallel)(learners, writers)
