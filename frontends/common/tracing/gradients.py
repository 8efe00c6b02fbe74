"""Traces a function into the region of a gradient request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Node, Value
from gradloom.frontends.common.tracing.trace import Frame, current_frame
from gradloom.runtime import State


@dataclass
class Differentiated:
    outputs: list[Value]
    by_input: list[Value]
    by_state: list[Value]
    request: Node
    """Its operands start with the inputs and the distinct states."""


def tracing_frame() -> Frame:
    frame = current_frame()
    assert frame, "only reached inside a trace"
    return frame


def differentiate(
    function: Callable[[list[Value]], list[Value]],
    inputs: Sequence[Value],
    states: Sequence[State],
    seeds_for: Callable[[list[Value]], Sequence[Value]],
) -> Differentiated:
    """`seeds_for` gives the gradients of the first outputs. The others are only passed on."""
    outer = tracing_frame()
    distinct = list(dict.fromkeys(states))
    operands = [*inputs, *(outer.read_for_use(state) for state in distinct)]
    with outer.child("forward") as frame:
        params = [frame.parameter(value.type, value.name, value) for value in operands]
        frame.differentiates = True
        frame.bound = dict(zip(distinct, params[len(inputs) :], strict=True))
        # A block without gradients around the request does not reach into it.
        blocks, outer.trace.no_grad = outer.trace.no_grad, 0
        try:
            outputs = function(params[: len(inputs)])
        finally:
            outer.trace.no_grad = blocks
        frame.graph.results = [frame.own(x) for x in (*outputs, *frame.written.values())]
    probes = map(frame.graph.params.index, frame.measured.values())
    request = ops.Grad((*range(len(operands)), *probes))
    frame.request = outer.emit(
        request, [*operands, *frame.captures, *seeds_for(outputs)], [frame.graph]
    )
    results = list(frame.request.outputs)
    for state, value in zip(frame.written, results[len(outputs) :], strict=False):
        outer.write(state, value)
    grads = results[len(frame.graph.results) :]
    for state in reversed(frame.measured):
        outer.write(state, grads.pop())
    outer.trace.gradients += grads
    by_state = dict(zip(distinct, grads[len(inputs) :], strict=True))
    of_states = [by_state[state] for state in states]
    return Differentiated(results[: len(outputs)], grads[: len(inputs)], of_states, frame.request)


def measuring_gradient(
    value: Value, states: Sequence[State], measure: Callable[[Value], Sequence[Value]]
) -> Value:
    """The same value. A request stores in the states what `measure` makes of its gradient.

    A backward pass cannot assign, so the measures leave it as the states' own gradients.
    """
    frame = current_frame()
    while frame and not frame.differentiates:
        frame = frame.parent
    if not (frame and frame.parent):
        return value
    for state in states:
        frame.measured[state] = frame.own(frame.parent.own(frame.parent.read(state)))
    operands = [value, *(frame.measured[state] for state in states)]
    return with_gradient(lambda x: x[:1], lambda _, __, dy: [*dy, *measure(*dy)], operands)[0]


def with_gradient(
    forward: Callable[[list[Value]], list[Value]],
    backward: Callable[[list[Value], list[Value], list[Value]], Sequence[Value]],
    inputs: Sequence[Value],
) -> list[Value]:
    """Apply `forward`, whose gradient is `backward(inputs, outputs, the outputs' gradients)`.

    Whatever else the two functions read, such as weights, gets no gradient through this call.
    """
    outer = tracing_frame()
    with outer.child("forward") as first:
        outputs = forward([first.parameter(x.type, x.name, x) for x in inputs])
        first.graph.results = [first.own(x) for x in (*outputs, *first.written.values())]
    with outer.child("backward", conditional=True) as second:
        groups: Any = [
            [second.parameter(x.type, None) for x in values]
            for values in (inputs, first.graph.results, first.graph.results)
        ]
        grads = backward(groups[0], groups[1][: len(outputs)], groups[2][: len(outputs)])
        second.graph.results = [second.own(grad) for grad in grads]
        shared = list(first.captures | second.captures)
        second.graph.results += [second.own(ops.full(x.type, 0)) for x in shared]
    first.graph.params[len(inputs) :] = [first.own(x) for x in shared]
    second.graph.params = [*groups[0], *map(second.own, shared), *groups[1], *groups[2]]
    results = ops.CustomGradient().emit(*inputs, *shared, regions=[first.graph, second.graph])
    for state, value in zip(first.written, results[len(outputs) :], strict=True):
        outer.write(state, value)
    return results[: len(outputs)]
