"""Recurrent layers, as scans over the first axis of (time, batch, features)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays import numeric

State = Sequence[Value]
"""Each part is (batch, width). The output comes first."""


class Weights(NamedTuple):
    """Each has a block of rows for each gate."""

    input: Value
    hidden: Value
    input_bias: Value | None = None
    hidden_bias: Value | None = None


@dataclass(frozen=True)
class Rule:
    """How one kind of layer makes its next state."""

    gates: int
    advance: Callable[[Value, Value, State], State]
    """From the input's product, the previous output's product and the state."""
    state_size: int = 1
    adds_products: bool = True
    """Whether it uses only the sum of the two, so that both biases can join the input's."""


def _gates(x: Value, count: int) -> list[Value]:
    return ops.split(x, 1, [x.shape[1] // count] * count)


def _lstm(from_input: Value, from_hidden: Value, state: State) -> State:
    write, keep, candidate, show = _gates(from_input + from_hidden, 4)
    memory = ops.Sigmoid()(keep) * state[1] + ops.Sigmoid()(write) * ops.Tanh()(candidate)
    return ops.Sigmoid()(show) * ops.Tanh()(memory), memory


def _gru(from_input: Value, from_hidden: Value, state: State) -> State:
    x, h = _gates(from_input, 3), _gates(from_hidden, 3)
    reset, update = ops.Sigmoid()(x[0] + h[0]), ops.Sigmoid()(x[1] + h[1])
    candidate = ops.Tanh()(x[2] + reset * h[2])
    return (candidate + update * (state[0] - candidate),)


LSTM = Rule(4, _lstm, state_size=2)
"""The gates are input, forget, candidate and output. The state is the output and the memory."""
GRU = Rule(3, _gru, adds_products=False)
"""The gates are reset, update and candidate. The reset acts after the product, as in cuDNN."""
TANH = Rule(1, lambda x, h, _: (ops.Tanh()(x + h),))
RELU = Rule(1, lambda x, h, _: (ops.Relu()(x + h),))


def _affine(x: Value, weight: Value, bias: Value | None) -> Value:
    product = numeric.matmul(x, weight, transpose_b=True)
    return product if bias is None else product + bias


def _biases(rule: Rule, weights: Weights) -> tuple[Value | None, Value | None]:
    """What is added to each product."""
    first, second = weights.input_bias, weights.hidden_bias
    if rule.adds_products and first is not None and second is not None:
        return first + second, None
    return first, second


def step(rule: Rule, x: Value, weights: Weights, state: State) -> State:
    """One step, on an input of (batch, features)."""
    first, second = _biases(rule, weights)
    from_input = _affine(x, weights.input, first)
    return rule.advance(from_input, _affine(state[0], weights.hidden, second), state)


def within(lengths: Value, steps: int) -> Value:
    """Whether each (step, sequence) lies before that sequence's end."""
    return numeric.less(ops.positions(steps, 0, 2), lengths)


def layer(
    rule: Rule,
    x: Value,
    weights: Weights,
    start: State,
    lengths: Value | None = None,
    reverse: bool = False,
) -> tuple[Value, State]:
    """Every output, and the last state. Past a sequence's end the state stays, and 0 is output."""
    first, second = _biases(rule, weights)
    sequences = [_affine(x, weights.input, first)]
    if lengths is not None:
        sequences.append(numeric.expand(within(lengths, x.shape[0]), 2))

    def turn(state: list[Value], slices: list[Value]) -> tuple[State, list[Value]]:
        new = rule.advance(slices[0], _affine(state[0], weights.hidden, second), state)
        if lengths is not None:
            new = [ops.select(slices[1], a, b) for a, b in zip(new, state, strict=True)]
        return new, [new[0]]

    last, (outputs,) = ops.scan(turn, start, sequences, reverse=reverse)
    return outputs if lengths is None else ops.select(sequences[1], outputs, 0), last


def directions(
    rule: Rule,
    x: Value,
    weights: Sequence[Weights],
    starts: Sequence[State],
    lengths: Value | None = None,
) -> tuple[Value, list[State]]:
    """A layer forwards and, given a second set of weights, one backwards, side by side."""
    runs = [
        layer(rule, x, own, start, lengths, reverse=bool(number))
        for number, (own, start) in enumerate(zip(weights, starts, strict=True))
    ]
    outputs = [output for output, _ in runs]
    return ops.Concat(2)(*outputs) if len(runs) > 1 else outputs[0], [last for _, last in runs]
