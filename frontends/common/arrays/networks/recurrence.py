"""Recurrent layers, as scans over the first axis of (time, batch, features)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric

State = Sequence[Value]
"""Each part is (batch, width). The output comes first."""


class Weights(NamedTuple):
    """All but the projection have a block of rows for each gate."""

    input: Value
    hidden: Value
    input_bias: Value | None = None
    hidden_bias: Value | None = None
    projection: Value | None = None
    """It narrows the output, before that recurs."""


@dataclass(frozen=True)
class Gating:
    """How one kind of layer makes its next state."""

    gates: int
    advance: Callable[[Value, Value, State], Sequence[Value]]
    """From the input's product, the previous output's product and the state.

    It gives the new state, and then the values that it met on the way.
    """
    state_size: int = 1
    adds_products: bool = True
    """Whether it uses only the sum of the two, so that both biases can join the input's."""


def _gates(x: Value, order: str) -> dict[str, Value]:
    return dict(zip(order, ops.split(x, 1, [x.shape[1] // len(order)] * len(order)), strict=True))


def lstm(order: str) -> Gating:
    """`order` is that of the input, forget, candidate and output gates, by their initials.

    The state is the output and the memory. After it come those gates, and the memory's tanh.
    """

    def advance(from_input: Value, from_hidden: Value, state: State) -> Sequence[Value]:
        gates = _gates(from_input + from_hidden, order)
        write, keep, show = (ops.Sigmoid()(gates[name]) for name in "ifo")
        candidate = ops.Tanh()(gates["c"])
        memory = keep * state[1] + write * candidate
        squashed = ops.Tanh()(memory)
        return show * squashed, memory, write, keep, candidate, show, squashed

    return Gating(4, advance, state_size=2)


def gru(order: str) -> Gating:
    """`order` is that of the reset, update and candidate gates, by their initials.

    The reset acts after the product, as in cuDNN. After the state come those gates, and the part
    of that product which is reset.
    """

    def advance(from_input: Value, from_hidden: Value, state: State) -> Sequence[Value]:
        x, h = _gates(from_input, order), _gates(from_hidden, order)
        reset, update = (ops.Sigmoid()(x[name] + h[name]) for name in "ru")
        candidate = ops.Tanh()(x["c"] + reset * h["c"])
        return candidate + update * (state[0] - candidate), reset, update, candidate, h["c"]

    return Gating(3, advance, adds_products=False)


LSTM, GRU = lstm("ifco"), gru("ruc")
TANH = Gating(1, lambda x, h, _: (ops.Tanh()(x + h),))
RELU = Gating(1, lambda x, h, _: (ops.Relu()(x + h),))


def _affine(x: Value, weight: Value, bias: Value | None) -> Value:
    product = numeric.matmul(x, weight, transpose_b=True)
    return product if bias is None else product + bias


def _biases(rule: Gating, weights: Weights) -> tuple[Value | None, Value | None]:
    """What is added to each product."""
    first, second = weights.input_bias, weights.hidden_bias
    if rule.adds_products and first is not None and second is not None:
        return first + second, None
    return first, second


def _advance(
    rule: Gating, from_input: Value, weights: Weights, bias: Value | None, state: State
) -> list[Value]:
    output, *rest = rule.advance(from_input, _affine(state[0], weights.hidden, bias), state)
    if weights.projection is not None:
        output = _affine(output, weights.projection, None)
    return [output, *rest]


def step(rule: Gating, x: Value, weights: Weights, state: State) -> Sequence[Value]:
    """All that the rule gives for one input of (batch, features)."""
    first, second = _biases(rule, weights)
    return _advance(rule, _affine(x, weights.input, first), weights, second, state)


def history(rule: Gating, x: Value, weights: Weights, start: State) -> list[Value]:
    """All that the rule gives, for every step."""
    first, second = _biases(rule, weights)

    def turn(state: list[Value], slices: list[Value]) -> tuple[State, list[Value]]:
        made = _advance(rule, slices[0], weights, second, state)
        return made[: rule.state_size], made

    return ops.scan(turn, start, [_affine(x, weights.input, first)])[1]


def within(lengths: Value, steps: int) -> Value:
    """Whether each (step, sequence) lies before that sequence's end."""
    return numeric.less(ops.positions(steps, 0, 2), lengths)


def layer(
    rule: Gating,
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
        new = _advance(rule, slices[0], weights, second, state)[: rule.state_size]
        if lengths is not None:
            new = [ops.select(slices[1], a, b) for a, b in zip(new, state, strict=True)]
        return new, [new[0]]

    last, (outputs,) = ops.scan(turn, start, sequences, reverse=reverse)
    return outputs if lengths is None else ops.select(sequences[1], outputs, 0), last


def directions(
    rule: Gating,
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
