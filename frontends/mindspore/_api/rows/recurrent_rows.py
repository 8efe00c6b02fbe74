"""Recurrent primitives, each with its own arrangement of the weights."""

import math
from typing import Any, Literal

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.networks import packed_weights, recurrence
from gradloom.frontends.common.arrays.networks import recurrent_stacks as stacks
from gradloom.frontends.common.script.location import bad_value, unsupported
from gradloom.frontends.mindspore._api.spellings import compiled, expose
from gradloom.frontends.mindspore._core import checks, run_context
from gradloom.frontends.mindspore.common.seed import _stream_for

_ASCEND_LSTM = recurrence.lstm("icfo")
_GRU_BY_ORDER = {"rzh": recurrence.GRU, "zrh": recurrence.gru("urc")}


def unpacked(packed: Value, network: packed_weights.LayerStack) -> tuple[Any, ...]:
    """An LSTM's one weight means what it does on the target. A CPU runs only single layers."""
    is_for_cpu = network.layers == 1 and not run_context._asks_for_accelerator()
    layout = network.onednn() if is_for_cpu else network.cudnn()
    if packed.type.size < (needed := packed_weights.size_of(layout)):
        raise bad_value(f"this LSTM has {needed} weights, but is given {packed.type}")
    return tuple(packed_weights.unpacked(numeric.flat(packed), layout))


@compiled
def _packed_lstm(
    x: Value,
    h: Value,
    c: Value,
    w: Value,
    input_size: int,
    hidden_size: int,
    num_layers: int,
    has_bias: bool,
    bidirectional: bool,
    dropout: float,
    proj_size: int = 0,
) -> tuple[Value, ...]:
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
    x = stacks.checked_input("LSTM", x, 3, input_size)
    leading = num_layers * network.directions, x.shape[1]
    shapes = (*leading, proj_size or hidden_size), (*leading, hidden_size)
    starts, weights = stacks.checked_state("LSTM", (h, c), shapes), unpacked(w, network)
    options = network.directions, checks.number("dropout", dropout, 0, 1), _stream_for()
    nothing = ops.full(x.type.with_shape((1, 1)), 0)
    return *stacks.stacked(recurrence.LSTM, x, weights, starts, *options), nothing, nothing


def _check_shape(owner: str, name: str, tensor: Value | None, *shape: int) -> None:
    if tensor is not None and tensor.shape != shape:
        raise bad_value(f"{owner} needs '{name}' of shape {list(shape)}, not {tensor.type}")


def _joined_weights(owner: str, w: Value, b: Value, forget_bias: float) -> tuple[Value, ...]:
    """From one matrix for the input and the state together, with a column for each unit."""
    if w.rank != 2 or w.shape[1] % 4 or w.shape[0] <= w.shape[1] // 4:
        raise bad_value(f"{owner} needs 'w' of (input + hidden, 4 * hidden), not {w.type}")
    _check_shape(owner, "b", b, w.shape[1])
    hidden = w.shape[1] // 4
    if checks.number("forget_bias", forget_bias, -math.inf):
        unit, b = ops.positions(4 * hidden, 0, 1), numeric.widened(b)
        b = ops.select((unit >= 2 * hidden) & (unit < 3 * hidden), numeric.add(b, forget_bias), b)
    return *(ops.transpose(x, (1, 0)) for x in ops.split(w, 0, [w.shape[0] - hidden, hidden])), b


def _start(owner: str, x: Value, hidden: int, *parts: Value) -> recurrence.State:
    """Scripts give it with and without a first axis of one."""
    plain = [ops.reshape(s, s.shape[1:]) if s.rank == 3 and s.shape[0] == 1 else s for s in parts]
    return stacks.checked_state(owner, plain, [(x.shape[-2], hidden)] * len(parts))


@compiled
def _joined_lstm(
    x: Value,
    w: Value,
    b: Value,
    seq_length: object,
    init_h: Value,
    init_c: Value,
    forget_bias: float = 0.0,
) -> tuple[Value, ...]:
    """For every step: h twice, c, the input, candidate, forget and output gates, and tanh(c)."""
    _refuse_lengths("DynamicRNN", seq_length)
    weights = _joined_weights("DynamicRNN", w, b, forget_bias)
    x = stacks.checked_input("DynamicRNN", x, 3, weights[0].shape[1])
    start = _start("DynamicRNN", x, weights[1].shape[1], init_h, init_c)
    h, c, write, keep, candidate, *rest = stacks.history(_ASCEND_LSTM, x, weights, start)
    others = (ops.cast(value, b.dtype) for value in (c, write, candidate, keep, *rest))
    return ops.cast(h, b.dtype), ops.cast(h, x.dtype), *others


def _refuse_lengths(owner: str, seq_length: object) -> None:
    if seq_length is not None:
        raise unsupported(f"{owner} with seq_length=a tensor")


def _joined_lstm_step(
    x: Value, h: Value, c: Value, w: Value, b: Value, forget_bias: float = 1.0
) -> tuple[Value, ...]:
    """One step of `DynamicRNN`. It gives c before h."""
    weights = _joined_weights("BasicLSTMCell", w, b, forget_bias)
    x = stacks.checked_input("BasicLSTMCell", x, 2, weights[0].shape[1])
    state = _start("BasicLSTMCell", x, weights[1].shape[1], h, c)
    h, new, write, keep, candidate, *rest = stacks.step(_ASCEND_LSTM, x, weights, state)
    gates = (ops.cast(value, c.dtype) for value in (write, candidate, keep, *rest))
    return ops.cast(new, c.dtype), ops.cast(h, x.dtype), *gates


@compiled
def _column_gru(
    x: Value,
    weight_input: Value,
    weight_hidden: Value,
    bias_input: Value | None,
    bias_hidden: Value | None,
    seq_length: object,
    init_h: Value,
    gate_order: Literal["rzh", "zrh"] = "rzh",
) -> tuple[Value, ...]:
    """For every step: h twice, the update, reset and candidate gates, and what is reset."""
    owner, hidden = "DynamicGRUV2", weight_hidden.shape[0]
    _refuse_lengths(owner, seq_length)
    x = stacks.checked_input(owner, x, 3, weight_input.shape[0])
    _check_shape(owner, "weight_input", weight_input, x.shape[2], 3 * hidden)
    _check_shape(owner, "weight_hidden", weight_hidden, hidden, 3 * hidden)
    _check_shape(owner, "bias_input", bias_input, 3 * hidden)
    _check_shape(owner, "bias_hidden", bias_hidden, 3 * hidden)
    matrices = (ops.transpose(w, (1, 0)) for w in (weight_input, weight_hidden))
    weights, start = (*matrices, bias_input, bias_hidden), _start(owner, x, hidden, init_h)
    h, reset, update, *rest = stacks.history(_GRU_BY_ORDER[gate_order], x, weights, start)
    dtype = (bias_input or bias_hidden or init_h).dtype
    return tuple(ops.cast(value, dtype) for value in (h, h, update, reset, *rest))


_SIZES = "input_size, hidden_size, num_layers, has_bias, bidirectional, dropout"
expose(
    _packed_lstm, ops=f"LSTM({_SIZES}, proj_size=0)(input, h, c, w); LSTM({_SIZES})(input, h, c, w)"
)
expose(
    _joined_lstm,
    hints="is_training",
    ops="""DynamicRNN(cell_type='LSTM', direction='UNIDIRECTIONAL', cell_depth=1,
        use_peephole=False, keep_prob=1.0, cell_clip=-1.0, num_proj=0, time_major=True,
        activation='tanh', forget_bias=0.0, is_training=True)(
        x, w, b, seq_length, init_h, init_c)""",
)
expose(
    _joined_lstm_step,
    ops="""BasicLSTMCell(keep_prob=1.0, forget_bias=1.0, state_is_tuple=True, activation='tanh')(
        x, h, c, w, b)""",
)
expose(
    _column_gru,
    hints="is_training",
    ops="""DynamicGRUV2(direction='UNIDIRECTIONAL', cell_depth=1, keep_prob=1.0, cell_clip=-1.0,
        num_proj=0, time_major=True, activation='tanh', gate_order='rzh', reset_after=True,
        is_training=True)(
        x, weight_input, weight_hidden, bias_input, bias_hidden, seq_length, init_h)""",
)
