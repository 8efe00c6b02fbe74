"""Averages a metric over minibatches, without training."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.cntk._running.exchanges import over_ranks
from gradloom.frontends.cntk._running.feeding import feed
from gradloom.frontends.cntk._running.runner import Runner
from gradloom.frontends.cntk._running.sequencer import Sequencer
from gradloom.frontends.cntk.learners.learner import working_dtype
from gradloom.frontends.cntk.logging.progress_writer import ProgressWriter, as_writers, average
from gradloom.frontends.cntk.ops.functions import Function, as_function
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import bad_type, bad_value


def is_graph(value: Any) -> bool:
    return isinstance(value, Function | Variable)


def is_empty(arguments: Any) -> bool:
    """What a reader gives once it has run out."""
    return arguments is None or (isinstance(arguments, Mapping) and not arguments)


def criterion_function(role: str, given: Any) -> Function:
    if not is_graph(given):
        raise bad_type(f"the {role} must be a Function or a Variable, not {type(given).__name__}")
    function = as_function(given)
    if len(function.outputs) != 1:
        raise bad_value(f"the {role} must have one output, not {len(function.outputs)}")
    return function


def total(value: Value) -> Value:
    return ops.reduce_sum(ops.cast(value, working_dtype([value.dtype])))


class Evaluator:
    def __init__(self, eval_function: Any, progress_writers: Any = None) -> None:
        """Early releases took a model and a criterion, whose last output is the metric."""
        if is_graph(progress_writers):
            eval_function, progress_writers = as_function(progress_writers).outputs[-1], None
        elif isinstance(progress_writers, tuple) and any(map(is_graph, progress_writers)):
            eval_function, progress_writers = progress_writers[-1], None
        self._metric = (
            None if eval_function is None else criterion_function("metric", eval_function)
        )
        self._test_inputs = () if self._metric is None else self._metric.arguments
        self._writers = as_writers(progress_writers)
        self._tester = Runner("test", self._trace_test)
        self._test_sequencer = Sequencer()

    @property
    def evaluation_function(self) -> Function | None:
        return self._metric

    def progress_writers(self) -> tuple[ProgressWriter, ...]:
        return tuple(self._writers)

    def test_minibatch(
        self, arguments: Any, device: Any = None, distributed: bool = False
    ) -> float:
        """The metric's average. With `distributed`, over the minibatches of all ranks."""
        if is_empty(arguments) and not distributed:
            raise bad_value("test_minibatch was given no data")
        return average(*self._test(arguments, distributed))

    def summarize_test_progress(self) -> None:
        for writer in self._writers:
            writer.write_test_summary()

    def print_node_timing(self) -> None:
        self._tester.timing.print()

    def _metric_output(self) -> Variable:
        if self._metric is None:
            raise bad_value("there is nothing to test, because no metric was given")
        return self._metric.output

    def _test(self, arguments: Any, distributed: bool) -> tuple[float, int]:
        """The metric's sum, and the number of samples."""
        output, metric, samples = self._metric_output(), 0.0, 0.0
        if not is_empty(arguments):
            fed = feed(self._test_inputs, arguments)
            self._test_sequencer.complete(fed, [output], training=False)
            metric, samples = float(self._tester.run(fed)[0]), fed.samples(output)
        if distributed:
            metric, samples = over_ranks([metric, samples])
        for writer in self._writers if samples else ():
            writer.update_test(int(samples), metric)
        return metric, int(samples)

    def _trace_test(
        self, lower: Callable[..., list[Value]], extras: Sequence[Value], key: Any
    ) -> list[Value]:
        return [total(value) for value in lower([self._metric_output()], False)]
