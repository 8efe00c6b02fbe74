"""Recurrent primitives, and connectionist temporal classification."""

from typing import Any

from gradloom.frontends.common.arrays import packed_weights, recurrence
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.common.api import jit
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops.function import ctc_func, rnn_func
from gradloom.frontends.mindspore.ops.function._precision import widened
from gradloom.frontends.mindspore.ops.primitive import _primitive

_ASCEND_LSTM = recurrence.lstm("icfo")
_GRU_BY_ORDER = {"rzh": recurrence.GRU, "zrh": recurrence.gru("urc")}


@_primitive
@jit
def LSTM(
    x: Tensor,
    h: Tensor,
    c: Tensor,
    w: Tensor,
    *,
    input_size: int,
    hidden_size: int,
    num_layers: int,
    has_bias: bool,
    bidirectional: bool,
    dropout: float,
    proj_size: int = 0,
) -> tuple[Tensor, ...]:
    """The last two results stand for a kernel's workspace, and hold nothing."""
    network = packed_weights.LayerStack(
        recurrence.LSTM.gates,
        checks.whole("input_size", input_size),
        checks.whole("hidden_size", hidden_size),
        checks.whole("num_layers", num_layers),
        1 + checks.flag("bidirectional", bidirectional),
        checks.flag("has_bias", has_bias),
        checks.whole("proj_size", proj_size, 0),
    )
    rnn_func._check_input("LSTM", x, 3, input_size)
    leading = num_layers * network.directions, x.shape[1]
    shapes = (*leading, proj_size or hidden_size), (*leading, hidden_size)
    starts = rnn_func._checked_state("LSTM", (h, c), shapes)
    weights: Any = rnn_func._unpacked(w, network)
    rate = checks.number("dropout", dropout, 0, 1)
    results = rnn_func._stacked(recurrence.LSTM, x, weights, starts, network.directions, rate)
    return *results, F.zeros((1, 1), x.dtype), F.zeros((1, 1), x.dtype)


def _check_shape(owner: str, name: str, tensor: Tensor | None, *shape: int) -> None:
    if tensor is not None and tensor.shape != shape:
        raise bad_value(f"{owner} needs '{name}' of shape {list(shape)}, not {tensor._type}")


def _joined_weights(owner: str, w: Tensor, b: Tensor, forget_bias: float) -> tuple[Tensor, ...]:
    """From one matrix for the input and the state together, with a column for each unit."""
    if w.ndim != 2 or w.shape[1] % 4 or w.shape[0] <= w.shape[1] // 4:
        raise bad_value(f"{owner} needs 'w' of (input + hidden, 4 * hidden), not {w._type}")
    _check_shape(owner, "b", b, w.shape[1])
    hidden = w.shape[1] // 4
    if checks.number("forget_bias", forget_bias, -float("inf")):
        b = widened(b) + (F.arange(4 * hidden) // hidden == 2) * forget_bias
    return w[:-hidden].T, w[-hidden:].T, b


def _start(owner: str, x: Tensor, hidden: int, *parts: Tensor) -> tuple[Tensor, ...]:
    """Scripts give it with and without a first axis of one."""
    plain = [part[0] if part.ndim == 3 and part.shape[0] == 1 else part for part in parts]
    return rnn_func._checked_state(owner, plain, [(x.shape[-2], hidden)] * len(parts))


@_primitive
@jit
def DynamicRNN(
    x: Tensor,
    w: Tensor,
    b: Tensor,
    seq_length: None,
    init_h: Tensor,
    init_c: Tensor,
    *,
    cell_type: str = "LSTM",
    direction: str = "UNIDIRECTIONAL",
    cell_depth: int = 1,
    use_peephole: bool = False,
    keep_prob: float = 1.0,
    cell_clip: float = -1.0,
    num_proj: int = 0,
    time_major: bool = True,
    activation: str = "tanh",
    forget_bias: float = 0.0,
    is_training: bool = True,
) -> tuple[Tensor, ...]:
    """For every step: h twice, c, the input, candidate, forget and output gates, and tanh(c)."""
    checks.only_default(
        "DynamicRNN",
        cell_type=(cell_type, "LSTM"),
        use_peephole=(use_peephole, False),
        seq_length=(seq_length, None),
        direction=(direction, "UNIDIRECTIONAL"),
        cell_depth=(cell_depth, 1),
        keep_prob=(keep_prob, 1),
        cell_clip=(cell_clip, -1),
        num_proj=(num_proj, 0),
        time_major=(time_major, True),
        activation=(activation, "tanh"),
    )
    weights = _joined_weights("DynamicRNN", w, b, forget_bias)
    rnn_func._check_input("DynamicRNN", x, 3, weights[0].shape[1])
    start = _start("DynamicRNN", x, weights[1].shape[1], init_h, init_c)
    h, c, write, keep, candidate, *rest = rnn_func._history(_ASCEND_LSTM, x, weights, start)
    others = (F.cast(value, b.dtype) for value in (c, write, candidate, keep, *rest))
    return F.cast(h, b.dtype), F.cast(h, x.dtype), *others


@_primitive
def BasicLSTMCell(
    x: Tensor,
    h: Tensor,
    c: Tensor,
    w: Tensor,
    b: Tensor,
    *,
    keep_prob: float = 1.0,
    forget_bias: float = 1.0,
    state_is_tuple: bool = True,
    activation: str = "tanh",
) -> tuple[Tensor, ...]:
    """One step of `DynamicRNN`. It gives c before h."""
    checks.only_default(
        "BasicLSTMCell",
        keep_prob=(keep_prob, 1),
        state_is_tuple=(state_is_tuple, True),
        activation=(activation, "tanh"),
    )
    weights = _joined_weights("BasicLSTMCell", w, b, forget_bias)
    rnn_func._check_input("BasicLSTMCell", x, 2, weights[0].shape[1])
    state = _start("BasicLSTMCell", x, weights[1].shape[1], h, c)
    h, new, write, keep, candidate, *rest = rnn_func._step(_ASCEND_LSTM, x, weights, state)
    gates = (F.cast(value, c.dtype) for value in (write, candidate, keep, *rest))
    return F.cast(new, c.dtype), F.cast(h, x.dtype), *gates


@_primitive
@jit
def DynamicGRUV2(
    x: Tensor,
    weight_input: Tensor,
    weight_hidden: Tensor,
    bias_input: Tensor | None,
    bias_hidden: Tensor | None,
    seq_length: None,
    init_h: Tensor,
    *,
    direction: str = "UNIDIRECTIONAL",
    cell_depth: int = 1,
    keep_prob: float = 1.0,
    cell_clip: float = -1.0,
    num_proj: int = 0,
    time_major: bool = True,
    activation: str = "tanh",
    gate_order: str = "rzh",
    reset_after: bool = True,
    is_training: bool = True,
) -> tuple[Tensor, ...]:
    """For every step: h twice, the update, reset and candidate gates, and what is reset."""
    owner, hidden = "DynamicGRUV2", weight_hidden.shape[0]
    checks.only_default(
        owner,
        reset_after=(reset_after, True),
        seq_length=(seq_length, None),
        direction=(direction, "UNIDIRECTIONAL"),
        cell_depth=(cell_depth, 1),
        keep_prob=(keep_prob, 1),
        cell_clip=(cell_clip, -1),
        num_proj=(num_proj, 0),
        time_major=(time_major, True),
        activation=(activation, "tanh"),
    )
    rule = _GRU_BY_ORDER[checks.choice("gate_order", gate_order, _GRU_BY_ORDER)]
    rnn_func._check_input(owner, x, 3, weight_input.shape[0])
    _check_shape(owner, "weight_input", weight_input, x.shape[2], 3 * hidden)
    _check_shape(owner, "weight_hidden", weight_hidden, hidden, 3 * hidden)
    _check_shape(owner, "bias_input", bias_input, 3 * hidden)
    _check_shape(owner, "bias_hidden", bias_hidden, 3 * hidden)
    weights = weight_input.T, weight_hidden.T, bias_input, bias_hidden
    h, reset, update, *rest = rnn_func._history(rule, x, weights, _start(owner, x, hidden, init_h))
    dtype = next(t.dtype for t in (bias_input, bias_hidden, init_h) if t is not None)
    return tuple(F.cast(value, dtype) for value in (h, h, update, reset, *rest))


@_primitive
def CTCLoss(
    x: Tensor,
    labels_indices: Tensor,
    labels_values: Tensor,
    sequence_length: Tensor,
    *,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
) -> tuple[Tensor, Tensor]:
    results: tuple[Tensor, Tensor] = ctc_func._listed_loss(
        x,
        labels_indices,
        labels_values,
        sequence_length,
        checks.flag("preprocess_collapse_repeated", preprocess_collapse_repeated),
        checks.flag("ctc_merge_repeated", ctc_merge_repeated),
        checks.flag("ignore_longer_outputs_than_inputs", ignore_longer_outputs_than_inputs),
    )
    return results


@_primitive
def CTCLossV2(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    *,
    blank: int = 0,
    reduction: str = "none",
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    checks.only_default("CTCLossV2", reduction=(reduction, "none"))
    return F.ctc_loss(
        log_probs, targets, input_lengths, target_lengths, blank, "none", zero_infinity
    )


@_primitive
def CTCGreedyDecoder(
    inputs: Tensor, sequence_length: Tensor, *, merge_repeated: bool = True
) -> tuple[Tensor, ...]:
    return F.ctc_greedy_decoder(inputs, sequence_length, merge_repeated)


publish(globals())
