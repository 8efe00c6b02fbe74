"""eval, forward and backward."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Value
from gradloom.frontends.cntk._graph.node_streams import random_nodes, stream_of
from gradloom.frontends.cntk._graph.nodes import assignments
from gradloom.frontends.cntk._running.feeding import Feed, packed
from gradloom.frontends.cntk._running.node_lowering import Lowering
from gradloom.frontends.cntk._running.runner import Runner
from gradloom.frontends.cntk._running.sequencer import Sequencer
from gradloom.frontends.cntk._running.user_calls import Outcomes
from gradloom.frontends.cntk.variables import Variable, _Stored
from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.gradients import differentiate, tracing_frame


@dataclass
class BackPropState:
    """Enough to run the forward pass again exactly: `backward` recomputes instead of storing."""

    feed: Feed
    positions: dict[RandomStream, tuple[int, int]]
    outcomes: Outcomes
    assigned: dict[_Stored, Array]
    """What `assign` is to write once the gradients are known."""


class ForwardBackward:
    """The compiled forms of one function."""

    def __init__(self) -> None:
        self.forward_runner = Runner("forward", _values)
        self._backward = Runner("backward", _gradients)
        self._sequencer = Sequencer()

    def forward(
        self, feed: Feed, outputs: Sequence[Variable], training: bool
    ) -> tuple[BackPropState, list[Array]]:
        self._sequencer.complete(feed, outputs, training)
        streams = map(stream_of, random_nodes(outputs)) if training else ()
        positions = {stream: stream.position() for stream in streams}
        put_off = dict(assignments(outputs)) if training else {}
        arrays = self.forward_runner.run(feed, key=((*outputs, *put_off.values()), training))
        assigned = dict(zip(put_off, arrays[len(outputs) :], strict=True))
        if training:
            feed.arrays = {variable: array.copy() for variable, array in feed.arrays.items()}
            feed.sequences = replace(feed.sequences, left=None)
        outcomes = self.forward_runner.user_calls.outcomes
        return BackPropState(feed, positions, outcomes, assigned), arrays[: len(outputs)]

    def print_timing(self) -> None:
        self.forward_runner.timing.print()
        self._backward.timing.print()

    def backward(
        self, state: BackPropState, seeds: Mapping[Variable, Any], variables: Sequence[Variable]
    ) -> list[Array]:
        for variable in variables:
            if not variable.needs_gradient or variable.is_output:
                raise bad_value(f"{variable} has no gradient; inputs need needs_gradient=True")
        arrays = [packed(x, seed).astype(x.dtype, copy=False) for x, seed in seeds.items()]
        self._backward.user_calls.shapes.update(self.forward_runner.user_calls.shapes)
        now = {stream: stream.position() for stream in state.positions}
        try:
            for stream, position in state.positions.items():
                stream.seek(*position)
            grads = self._backward.run(
                state.feed, arrays, (tuple(seeds), tuple(variables)), state.outcomes, list(seeds)
            )
        finally:
            for stream, position in now.items():
                stream.seek(*position)
        for target, value in state.assigned.items():
            target.value = value
        return grads


def _values(lower: Lowering, _: list[Value], key: Any) -> list[Value]:
    outputs, training = key
    lower.assigns = not training
    return lower(outputs, training)


def _shaped_like(seed: Value, output: Value) -> Value:
    """Axes are compared before sizes, since a guard on a product would pin its symbols."""
    if seed.shape == output.shape or seed.type.size == output.type.size:
        return ops.reshape(seed, output.shape)
    return ops.broadcast(seed, output.shape)


def _gradients(lower: Lowering, seeds: list[Value], key: Any) -> list[Value]:
    roots, variables = key
    inputs = [x for x in variables if not isinstance(x, _Stored)]
    stored = [x for x in variables if isinstance(x, _Stored)]

    def seeds_for(outputs: list[Value]) -> list[Value]:
        return [_shaped_like(seed, y) for seed, y in zip(seeds, outputs, strict=True)]

    found = differentiate(
        lambda values: lower(roots, True, dict(zip(inputs, values, strict=True))),
        [lower.inputs[x] for x in inputs],
        [x._state for x in stored],
        seeds_for,
    )
    # The forward call has already advanced the running statistics.
    tracing_frame().written.clear()
    grads = dict(zip([*inputs, *stored], [*found.by_input, *found.by_state], strict=True))
    return [
        grads[x] if x.dynamic_axes or x in stored else ops.reshape(grads[x], x.shape)
        for x in variables
    ]
