"""What recurrent layers, cells and primitives share."""

from collections.abc import Sequence
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value
from gradloom.frontends.common.arrays import numeric, packed_weights, recurrence
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._core import run_context
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.ops.function.array_func import stack
from gradloom.frontends.mindspore.ops.function.random_func import dropout


def _check_input(owner: str, x: Any, rank: int, features: int) -> None:
    if not isinstance(x, Tensor):
        raise bad_type(f"{owner} needs a tensor, not {type(x).__name__}")
    if x.ndim != rank or x.shape[-1] != features:
        wanted = f"of rank {rank} with {features} features"
        raise bad_value(f"{owner} needs an input {wanted}, not {x._type}")


def _checked_state(owner: str, state: Any, shapes: Sequence[Shape]) -> tuple[Tensor, ...]:
    parts = tuple(state) if isinstance(state, tuple | list) else (state,)
    if len(parts) != len(shapes) or not all(isinstance(part, Tensor) for part in parts):
        wanted = "a pair of tensors, (h, c)" if len(shapes) > 1 else "one tensor"
        raise bad_type(f"the state of {owner} must be {wanted}")
    for part, shape in zip(parts, shapes, strict=True):
        if part.shape != shape:
            raise bad_value(f"{owner} needs a state of shape {list(shape)}, not {part._type}")
    return parts


def _checked_lengths(name: str, lengths: Any, batch: int, most: int | None = None) -> Value:
    """One for each sequence, as int32. A length outside 0 to `most` stops the run."""
    if not isinstance(lengths, Value) or not lengths.dtype.is_integer:
        given = lengths.type if isinstance(lengths, Value) else type(lengths).__name__
        raise bad_type(f"'{name}' must be a tensor of integers, not {given}")
    if lengths.shape != (batch,):
        raise bad_value(f"'{name}' is {lengths.type}, but the batch has {batch} sequences")
    if most is not None:
        wide = ops.cast(lengths, DType.I64)
        fits = (wide >= 0) & (wide <= most)
        message = f"a length in '{name}' is negative, or longer than the axis that it counts along"
        ops.Check(message).emit(ops.reduce_all(fits))
    return ops.cast(lengths, DType.I32)


def _in_one_type(
    x: Value, weights: Sequence[Value | None], state: recurrence.State
) -> tuple[Value, recurrence.Weights, recurrence.State]:
    """That of the weights, but at least float32."""
    matrices: Any = weights
    wide = numeric.widened(matrices[0]).dtype
    cast = recurrence.Weights(*(w and ops.cast(w, wide) for w in matrices))
    return ops.cast(x, wide), cast, [ops.cast(part, wide) for part in state]


def _result_type(x: Value, weight: Value) -> DType:
    return DType.F16 if x.dtype is weight.dtype is DType.F16 else numeric.widened(weight).dtype


@operation
def _step(rule: recurrence.Gating, x: Value, weights: Any, state: Any) -> list[Value]:
    made = recurrence.step(rule, *_in_one_type(x, weights, state))
    return [ops.cast(value, _result_type(x, weights[0])) for value in made]


@operation
def _history(rule: recurrence.Gating, x: Value, weights: Any, start: Any) -> list[Value]:
    return recurrence.history(rule, *_in_one_type(x, weights, start))


@operation
def _directions(
    rule: recurrence.Gating, x: Value, weights: Any, starts: Any, lengths: Any
) -> tuple[Any, ...]:
    """The outputs, and then each direction's last state."""
    result = _result_type(x, weights[0][0])
    if lengths is not None:
        lengths = _checked_lengths("seq_length", lengths, x.shape[1])
    cast = (_in_one_type(x, own, start) for own, start in zip(weights, starts, strict=True))
    inputs, weights, starts = zip(*cast, strict=True)
    outputs, lasts = recurrence.directions(rule, inputs[0], weights, starts, lengths)
    return ops.cast(outputs, result), *([ops.cast(part, result) for part in s] for s in lasts)


def _stacked(
    rule: recurrence.Gating,
    x: Tensor,
    weights: Sequence[Sequence[Tensor | None]],
    starts: Sequence[Tensor],
    directions: int,
    drop_rate: float,
    lengths: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """The top layer's outputs, and each part of the last state of every layer and direction."""
    finals: list[Any] = []
    for first in range(0, len(weights), directions):
        x = dropout(x, drop_rate) if first else x
        numbers = range(first, first + directions)
        own_starts = [[part[n] for part in starts] for n in numbers]
        x, *states = _directions(rule, x, [weights[n] for n in numbers], own_starts, lengths)
        finals += states
    return x, *(stack(parts) for parts in zip(*finals, strict=True))


@operation
def _unpacked(packed: Value, network: packed_weights.LayerStack) -> tuple[Any, ...]:
    """An LSTM's one weight means what it does on the target. A CPU runs only single layers."""
    is_for_cpu = network.layers == 1 and not run_context._asks_for_accelerator()
    size, layout = packed.type.size, network.onednn() if is_for_cpu else network.cudnn()
    if size < (needed := packed_weights.size_of(layout)):
        raise bad_value(f"this LSTM has {needed} weights, but is given {packed.type}")
    return tuple(packed_weights.unpacked(ops.reshape(packed, (size,)), layout))


@operation
def reverse_sequence(x: Value, seq_lengths: Value, seq_dim: int, batch_dim: int = 0) -> Value:
    axes = [numeric.axis_of(axis, x.rank) for axis in (seq_dim, batch_dim)]
    if axes[0] == axes[1]:
        raise bad_value(f"'seq_dim' and 'batch_dim' are both axis {axes[0]}")
    lengths = _checked_lengths("seq_lengths", seq_lengths, x.shape[axes[1]], x.shape[axes[0]])
    order = [*axes, *(axis for axis in range(x.rank) if axis not in axes)]
    turned = recurrence.reversed_within(ops.transpose(x, order), lengths)
    return ops.transpose(turned, [order.index(axis) for axis in range(x.rank)])


publish(globals())
