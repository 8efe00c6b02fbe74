"""Completes a minibatch before it runs: the lengths on every axis, and the state that goes on.

Lengths that depend on values, as after `sequence.gather`, come from running just those values
first. So every extent of the main graph is exact, and a Trainer knows its count of samples.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, DType, Value
from gradloom.frontends.cntk._graph.nodes import FunctionNode, source
from gradloom.frontends.cntk._running import runner
from gradloom.frontends.cntk._running.batch_sequences import BatchSequences
from gradloom.frontends.cntk._running.feeding import Feed
from gradloom.frontends.cntk._running.node_errors import refuse
from gradloom.frontends.cntk._running.node_lowering import Lowering
from gradloom.frontends.cntk._running.runner import Runner
from gradloom.frontends.cntk._running.spans import Spans, find_spans
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import bad_usage, bad_value
from gradloom.frontends.common.tracing.gradients import tracing_frame

_MOST_STEPS = 2**31 - 1
_JUST_BELOW_ONE = 1 - 2.0**-23
"""So that ten counts of 0.1 in float32 give one step, and not two."""


class Sequencer:
    """It belongs to one Function, Trainer or Evaluator, and so does the state that goes on."""

    def __init__(self, *, reuses: bool = True) -> None:
        """With `reuses`, the main graph is fed what finding the lengths has already computed."""
        self._reuses = reuses
        self._spans: dict[tuple[Variable, ...], Spans] = {}
        self._left: dict[FunctionNode, Array] = {}
        self._ahead = defaultdict[Variable, Runner](lambda: Runner("lengths", _trace_ahead))
        self._edits = runner.edit_count()

    def complete(self, feed: Feed, outputs: Sequence[Variable], training: bool) -> Feed:
        if self._edits != runner.edit_count():
            self._spans, self._edits = {}, runner.edit_count()
        if (key := tuple(outputs)) not in self._spans:
            self._spans[key] = find_spans(key)
        spans, fed = self._spans[key], feed.sequences
        feed.sequences = found = BatchSequences(spans=spans.of_variable, left=self._left)
        for axis, lengths in fed.lengths.items():
            span = spans.of_axis.get(axis, axis)
            if not np.array_equal(found.lengths.setdefault(span, lengths), lengths):
                raise bad_value(f"the sequences on '{axis.name}' meet others of different lengths")
            if axis in fed.resumed:
                found.resumed[span] = fed.resumed[axis]
        self._resume(found)
        for node, shared in spans.measured.items():
            # A gradient needs them computed again. Without one, a decoder's loop runs only once.
            self._measure(feed, node, shared if self._reuses and not training else [], training)
        for node in spans.reconciled:
            _require_fit(found, node)
        return feed

    def _resume(self, found: BatchSequences) -> None:
        for node, state in self._left.items() if found.resumed else ():
            span = found.spans.get(node.outputs[0])
            if span in found.resumed:
                if (last := found.resumed[span].max()) >= len(state):
                    raise bad_usage(
                        f"sequence {last} is to go on, but the last minibatch had {len(state)}"
                    )
                found.carried[node] = state[np.maximum(found.resumed[span], 0)]

    def _measure(
        self, feed: Feed, node: FunctionNode, shared: Sequence[Variable], training: bool
    ) -> None:
        found, output = feed.sequences, node.outputs[0]
        if node.op == "Where":
            if (span := found.span(node.inputs[0])) is None:
                raise refuse(bad_usage, node, f"a condition is a sequence, not {node.inputs[0]}")
            counts = self._value(feed, node.inputs[0], training, shared).reshape(-1)
            numbers, lengths = _repeated_steps(node, counts, found.lengths[span])
            feed.arrays[output] = numbers.astype(output.dtype)
        else:
            lengths = self._asked_lengths(feed, node, training)
        if not lengths.all():
            raise refuse(bad_usage, node, f"this leaves no step of sequence {lengths.argmin()}")
        if (span := found.span(output)) is None:
            if (lengths != 1).any():
                raise refuse(bad_usage, node, "this must leave exactly one step of each sequence")
        elif not np.array_equal(found.lengths.setdefault(span, lengths), lengths):
            raise refuse(bad_value, node, "these sequences meet others of different lengths")

    def _value(
        self, feed: Feed, variable: Variable, training: bool, shared: Sequence[Variable] = ()
    ) -> Array:
        """The shared values are computed with it, and join the feed."""
        given = feed.arrays.get(source(variable))
        if isinstance(given, np.ndarray):
            return given
        others = [x for x in shared if x not in feed.arrays]
        value, *rest = self._ahead[variable].run(feed, key=((variable, *others), training, False))
        feed.arrays.update(zip(others, rest, strict=True))
        return value

    def _asked_lengths(self, feed: Feed, node: FunctionNode, training: bool) -> Array:
        x, *asked = node.inputs
        most = x.shape[0]
        if most < 0:
            most = int(self._ahead[x].run(feed, key=((x,), training, True))[0])
        lengths = self._value(feed, asked[0], training).reshape(-1) if asked else most
        if not np.all((lengths >= 0) & (lengths <= most)):
            raise refuse(bad_value, node, f"to_sequence has {most} steps, but lengths {lengths}")
        return np.broadcast_to(lengths, feed.batch).astype(np.int64)


def _require_fit(found: BatchSequences, node: FunctionNode) -> None:
    old, new = (found.lengths.get(found.span(x), 1) for x in node.inputs)  # type: ignore[arg-type]
    if not (np.all(old == 1) or np.array_equal(old, new)):
        raise refuse(bad_value, node, f"sequences of lengths {old} cannot take the lengths {new}")


def _trace_ahead(lower: Lowering, _: list[Value], key: Any) -> list[Value]:
    variables, training, only_extent = key
    values = lower(variables, training)
    # The main run is to draw the same random numbers, and to advance the statistics once.
    tracing_frame().written.clear()
    return [ops.constant(values[0].shape[1], DType.I64)] if only_extent else values


def _repeated_steps(node: FunctionNode, counts: Array, lengths: Array) -> tuple[Array, Array]:
    """The numbers of the steps that come out, and how many do of each sequence.

    After a step, as many have come out as the sum of the counts so far, rounded up.
    """
    real = np.arange(lengths.max()) < lengths[:, None]
    padded = np.zeros(real.shape)
    padded[real] = counts
    totals = np.maximum.accumulate(np.maximum(np.ceil(padded.cumsum(1) * _JUST_BELOW_ONE), 0), 1)
    if not totals[:, -1].sum() <= _MOST_STEPS:
        raise refuse(bad_value, node, f"a condition asks for {totals[:, -1].sum():g} steps")
    repeats = np.diff(totals, prepend=0).astype(np.int64)
    return np.repeat(np.nonzero(real)[1], repeats[real]), repeats.sum(1)
