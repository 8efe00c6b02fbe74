"""Additive attention."""

from typing import Any

from gradloom.frontends.cntk import ops
from gradloom.frontends.cntk.layers.cells import Stabilizer
from gradloom.frontends.cntk.layers.feed_forward import _FALSE, _GLOROT, _TRUE, Dense, _options
from gradloom.frontends.cntk.layers.recurrent import PastValueWindow
from gradloom.frontends.cntk.ops import sequence
from gradloom.frontends.cntk.ops.functions import Function
from gradloom.frontends.common.script.location import bad_value

__all__ = ["AttentionModel"]

_NEVER, _SELDOM = -1e30, 50
"""The score past a sequence's end, and what a window takes off the score there."""


def AttentionModel(
    attention_dim: int,
    attention_span: int | None = None,
    attention_axis: int | None = None,
    init: Any = _GLOROT,
    go_backwards: Any = _FALSE,
    enable_self_stabilization: Any = _TRUE,
    name: str = "",
) -> Function:
    """A mean of the encoder's states for each of the decoder's: of all, or of the last few."""
    init, backwards, stabilizes = _options(
        AttentionModel,
        init=init,
        go_backwards=go_backwards,
        enable_self_stabilization=enable_self_stabilization,
    )
    if (attention_span is None) != (attention_axis is None):
        raise bad_value("AttentionModel takes attention_span and attention_axis together")
    if attention_span is not None and attention_span < 1:
        raise bad_value(f"attention_span must be positive, not {attention_span}")

    def stabilized(x: Any) -> Any:
        return Stabilizer(enable_self_stabilization=stabilizes)(x)

    def projected(x: Any, width: int) -> Any:
        return Dense(width, init=init, input_rank=1, bias=False)(stabilized(x))

    def scores(memory: Any, state: Any) -> Any:
        keys = sequence.broadcast_as(projected(memory, attention_dim), state)
        return projected(ops.tanh(projected(state, attention_dim) + keys), 1)

    def mean(memory: Any, scored: Any, axis: Any) -> Any:
        weights = ops.alias(ops.softmax(scored, axis), "attention_weights")
        return ops.reduce_sum(weights * sequence.broadcast_as(memory, weights), axis)

    def over_all(encoder_hidden_state: Any, decoder_hidden_state: Any) -> Function:
        memory, real = sequence.unpack(encoder_hidden_state, 0).outputs
        flags = sequence.broadcast_as(ops.reshape(real, 1, 1), decoder_hidden_state)
        scored = ops.element_select(flags, scores(memory, decoder_hidden_state), _NEVER)
        return ops.alias(stabilized(ops.reshape(mean(memory, scored, 0), (), 0, 1)), name)

    def over_window(encoder_hidden_state: Any, decoder_hidden_state: Any) -> Function:
        window = PastValueWindow(attention_span or 0, attention_axis, backwards)
        memory, real = window(encoder_hidden_state).outputs
        scored = scores(memory, decoder_hidden_state) + (real - 1) * _SELDOM
        return ops.alias(stabilized(mean(memory, scored, attention_axis)), name)

    return Function(over_all if attention_span is None else over_window)
