"""The Trainer: forward pass, gradients, exchange and every learner's update as one graph."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, TensorType, Value
from gradloom.frontends.cntk._graph.node_streams import random_nodes, resume
from gradloom.frontends.cntk._running.exchanges import Communicator, from_each_rank, over_ranks
from gradloom.frontends.cntk._running.feeding import Feed, feed
from gradloom.frontends.cntk._running.node_lowering import Lowering
from gradloom.frontends.cntk._running.runner import Runner
from gradloom.frontends.cntk._running.sequencer import Sequencer
from gradloom.frontends.cntk.eval.evaluator import (
    Evaluator,
    criterion_function,
    is_empty,
    is_graph,
    total,
)
from gradloom.frontends.cntk.learners.learner import Learner, TracedUpdate, working_dtype
from gradloom.frontends.cntk.logging.progress_writer import ProgressWriter, Totals, as_writers
from gradloom.frontends.cntk.ops import combine
from gradloom.frontends.cntk.ops.functions import Function, as_function
from gradloom.frontends.cntk.train import checkpoint, state_file
from gradloom.frontends.cntk.train.distributed import DistributedLearner
from gradloom.frontends.cntk.train.session_config import DataUnit
from gradloom.frontends.cntk.train.step_strategies import AnyLearner, strategy_for
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import (
    bad_type,
    bad_usage,
    bad_value,
    call_explaining,
)
from gradloom.frontends.common.tracing.gradients import differentiate
from gradloom.frontends.common.tracing.trace import read_state

__all__ = ["Trainer"]


class _StepForm(NamedTuple):
    """All that decides a step's graph, but for the shapes of its data."""

    updates: tuple[tuple[str, ...] | None, ...]
    """For each learner the names of its numbers, or None while its rate is zero."""
    outputs: tuple[Variable, ...]
    shared: bool
    idle: bool


def _current_signature(
    criterion: Any, parameter_learners: Any, progress_writers: Any = None
) -> tuple[Any, Any, Any]:
    return criterion, parameter_learners, progress_writers


def _early_signature(
    loss_function: Any, eval_function: Any, parameter_learners: Any, progress_writers: Any = None
) -> tuple[Any, Any, Any]:
    return (loss_function, eval_function), parameter_learners, progress_writers


def _local(learner: AnyLearner) -> Learner:
    return learner if isinstance(learner, Learner) else learner.local


def _checked_learners(given: Any, graph: Function) -> tuple[AnyLearner, ...]:
    learners = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not learners:
        raise bad_value("a Trainer needs at least one learner")
    free, known = set(graph.parameters), set(graph.parameters)
    for learner in learners:
        if not isinstance(learner, Learner | DistributedLearner):
            raise bad_type(f"parameter_learners must be learners, not {type(learner).__name__}")
        for parameter in _local(learner)._parameters:
            if parameter not in free:
                fault = "is in two learners" if parameter in known else "is not in the model"
                raise bad_value(f"{parameter!r} {fault}")
            free.remove(parameter)
    return learners


class Trainer(Evaluator):
    """`Trainer(model, (loss, metric), learners, progress_writers)`.

    The loss and metric may also be one Function's two outputs or, as in early releases, two
    arguments. The model and the metric may be None.
    """

    def __init__(self, model: Any, *args: Any, **kwargs: Any) -> None:
        early = "eval_function" in kwargs or any(x is None or is_graph(x) for x in args[1:2])
        signature = _early_signature if early else _current_signature
        criterion, learners, writers = call_explaining("Trainer", signature, args, kwargs)
        loss, metric = self._get_loss_metric(criterion)
        super().__init__(metric)
        self.model = None if model is None else as_function(model)
        self.loss_function = criterion_function("loss", loss)
        self._criteria = [x.output for x in (self.loss_function, self._metric) if x is not None]
        outputs = [*(() if self.model is None else self.model.outputs), *self._criteria]
        self._graph = combine(list(dict.fromkeys(outputs)))
        self.parameter_learners = _checked_learners(learners, self._graph)
        self._strategy = strategy_for(self.parameter_learners, self._writers)
        self._locals = list(map(_local, self.parameter_learners))
        self._add_writers(as_writers(writers))
        self._previous, self._epoch = Totals(), Totals()
        self.previous_minibatch_sample_count = 0
        self._inputs: dict[tuple[Variable, ...], Sequence[Variable]] = {}
        """What must be fed, by the outputs that are asked for."""
        self._runner = Runner("train", self._trace_step)
        self._sequencer = Sequencer()

    def _add_writers(self, writers: Sequence[ProgressWriter]) -> None:
        self._writers += [writer for writer in writers if writer not in self._writers]
        for learner in self._locals:
            learner.add_progress_writers(writers)

    @staticmethod
    def _get_loss_metric(criterion: Any) -> tuple[Any, Any]:
        """The loss and the metric, or None, as Functions. CNTK's own examples call this."""
        if isinstance(criterion, Function) and len(criterion.outputs) > 1:
            criterion = tuple(criterion.outputs)
        parts = tuple(criterion) if isinstance(criterion, list | tuple) else (criterion,)
        if len(parts) not in (1, 2):
            raise bad_value(
                f"a criterion is a loss and at most one metric, not {len(parts)} values"
            )
        functions = [as_function(x, x.name) if isinstance(x, Variable) else x for x in parts]
        return functions[0], functions[1] if len(parts) == 2 else None

    @property
    def total_number_of_samples_seen(self) -> int:
        return self._strategy.samples_seen

    def total_number_of_units_seen(self, unit: DataUnit = DataUnit.sample) -> int:
        if unit == DataUnit.sample:
            return self.total_number_of_samples_seen
        if unit == DataUnit.sweep:
            return self._locals[0]._sweeps
        return self._locals[0]._minibatches

    @property
    def previous_minibatch_loss_average(self) -> float:
        return self._previous.loss / self._previous_samples()

    @property
    def previous_minibatch_evaluation_average(self) -> float:
        return self._previous.metric / self._previous_samples()

    def _previous_samples(self) -> int:
        if not self._previous.samples:
            raise bad_usage("there is no average yet, because no minibatch has been trained on")
        return self._previous.samples

    def train_minibatch(
        self,
        arguments: Any,
        outputs: Iterable[Any] | None = None,
        device: Any = None,
        is_sweep_end: bool | None = None,
    ) -> Any:
        """Whether the weights were updated and, if `outputs` are asked for, their values too."""
        keys: list[Any] = (
            [] if outputs is None else [outputs] if is_graph(outputs) else list(outputs)
        )
        wanted = tuple(x.output if isinstance(x, Function) else x for x in keys)
        if wanted not in self._inputs:
            self._inputs[wanted] = combine(
                list(dict.fromkeys([*self._criteria, *wanted]))
            ).arguments
        fed = None if is_empty(arguments) else feed(self._inputs[wanted], arguments)
        if fed:
            self._sequencer.complete(fed, [*self._criteria, *wanted], training=True)
        updated, values = self._step(fed, wanted, is_sweep_end)
        return (updated, dict(zip(keys, values, strict=False))) if keys else updated

    def _step(
        self, fed: Feed | None, outputs: tuple[Variable, ...], sweep_end: bool | None
    ) -> tuple[bool, list[Any]]:
        strategy = self._strategy
        own = 0 if fed is None else fed.samples(self._criteria[0])
        shared = strategy.shares_gradients
        # The rates depend on the count over all ranks, so that is exchanged ahead of the step.
        samples = int(over_ranks([own])[0]) if shared else own
        if not samples:
            self.previous_minibatch_sample_count = 0
            return strategy.out_of_data(), []
        if fed is None or not own:
            fed, outputs = feed([], {}), ()
        strategy.before_step()
        sizes = [samples if strategy.gets_sums(x) else own for x in self.parameter_learners]
        updates = [x._prepare(n) if n else None for x, n in zip(self._locals, sizes, strict=True)]
        names = tuple(update.names if update else None for update in updates)
        numbers = [update.numbers for update in updates if update]
        loss, metric, *values = self._runner.run(
            fed, numbers, _StepForm(names, outputs, shared, idle=not own)
        )
        ends_sweep = fed.sweep_end if sweep_end is None else sweep_end
        for_learners = iter(values[len(outputs) :])
        updated = [
            learner._conclude(for_learners, size, ends_sweep)
            for learner, size, update in zip(self._locals, sizes, updates, strict=True)
            if update
        ]
        # The end of a block comes first, so that writers see the weights that it leaves.
        strategy.after_step(own)
        self._record(samples if strategy.gets_sums() else own, float(loss), float(metric))
        return any(updated), [fed.result(*pair) for pair in zip(outputs, values, strict=False)]

    def _record(self, samples: int, loss: float, metric: float) -> None:
        self.previous_minibatch_sample_count = samples
        if not samples:
            return
        self._previous = Totals(samples, 1, loss, metric)
        self._epoch.add(samples, loss, metric)
        for writer in self._writers:
            writer.update_training(samples, loss, metric)

    def _trace_step(self, lower: Lowering, extras: Sequence[Value], variant: Any) -> list[Value]:
        states = [p._state for learner in self._locals for p in learner._parameters]
        if variant.idle:
            flat = [ops.full(read_state(state).type, 0) for state in states]
            results = [ops.full(TensorType(self._totals_dtype()), 0)] * 2
        else:
            watched = lower.inputs_of_users(self._graph.outputs)
            found = differentiate(
                lambda values: self._trace_forward(lower.fed(watched, values), variant.outputs),
                list(watched.values()),
                states,
                lambda outputs: [ops.constant(1, outputs[0].dtype)],
            )
            flat, results = found.by_state, found.outputs
        remaining, totals = iter(flat), results[:2]
        grads = [[next(remaining) for _ in learner._parameters] for learner in self._locals]
        if variant.shared:
            totals = [ops.cast(x, self._totals_dtype()) for x in totals]
            grads, totals = self._strategy.exchange(grads, totals)
        numbers, returned = iter(extras), [*totals, *results[2:]]
        # CNTK makes a gradient dense to exchange it, so its learners then follow their dense rules.
        for learner, own, names in zip(
            self.parameter_learners, grads, variant.updates, strict=True
        ):
            if names:
                is_dense = variant.shared and self._strategy.gets_sums(learner)
                row_uses = {} if is_dense else lower.sparse.row_uses(lower.nodes)
                update = TracedUpdate(names, next(numbers), own, lower, row_uses)
                returned += _local(learner)._apply(update)
        return returned

    def _totals_dtype(self) -> DType:
        return working_dtype([DType.of(self._criteria[0].dtype)])

    def _trace_forward(self, lower: Lowering, outputs: Sequence[Variable]) -> list[Value]:
        """The sums of the loss and the metric, then the outputs."""
        values, count = lower([*self._criteria, *outputs], True), len(self._criteria)
        loss = total(values[0])
        metric = total(values[1]) if count > 1 else ops.full(loss.type, 0)
        return [loss, metric, *values[count:]]

    def print_node_timing(self) -> None:
        self._runner.timing.print()
        super().print_node_timing()

    def summarize_training_progress(self) -> None:
        averages, self._epoch = self._strategy.epoch_averages(self._epoch), Totals()
        for writer in self._writers:
            writer.write_training_summary(averages)

    def save_checkpoint(self, filename: str | os.PathLike[str], external_state: Any = None) -> None:
        """Every rank calls this. Rank 0 writes its model and learners, and each rank's extras."""
        together = self._strategy.ranks > 1
        extras = [state_file.serialized({} if external_state is None else external_state)]
        self._strategy.before_checkpoint()
        learners = [learner.create_checkpoint() for learner in self.parameter_learners]
        if together:
            extras = from_each_rank(extras[0])
        written = False
        try:
            if not together or Communicator().is_main():
                external = [state_file.deserialized(data, "external_state") for data in extras]
                random = [
                    node.random and node.random.position()
                    for node in random_nodes(self._graph.outputs)
                ]
                state = {"learners": learners, "external": external, "dropout": random}
                checkpoint.write(Path(filename), self._graph.save, state)
                written = True
        finally:
            # Every rank waits for the files and hears of a failure, so a script may carry on.
            written = any(over_ranks([written])) if together else written
        if not written:
            raise bad_usage(f"cannot write the checkpoint {filename}; rank 0 has the reason")

    def restore_from_checkpoint(self, filename: str | os.PathLike[str]) -> Any:
        """Returns the `external_state` that this rank saved or, failing that, rank 0's."""
        model, state = checkpoint.read(Path(filename))
        try:
            return self._restore(filename, model, state)
        except (KeyError, IndexError) as error:
            raise bad_value(f"the state beside {filename} is damaged: it lacks {error}") from None

    def _restore(self, filename: str | os.PathLike[str], model: Path, state: Any) -> Any:
        saved, own = state["learners"], self.parameter_learners
        if len(saved) != len(own):
            raise bad_value(f"{filename} is for {len(saved)} learner(s), not {len(own)}")
        for local, learner_state in zip(self._locals, saved, strict=True):
            local._require_match(learner_state)
        self._graph.restore(os.fspath(model))
        for learner, learner_state in zip(own, saved, strict=True):
            learner.restore_from_checkpoint(learner_state)
        for node, position in zip(
            random_nodes(self._graph.outputs), state.get("dropout", ()), strict=False
        ):
            if position:
                resume(node, *position)
        self._strategy.after_restoring()
        external, rank = state["external"], Communicator.rank()
        return external[rank if rank < len(external) else 0]
