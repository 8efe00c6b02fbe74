"""What recurrent layers, cells and primitives share: checks, element types and stacking."""

from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.common.arrays.basics.requirements import checked_lengths
from gradloom.frontends.common.arrays.networks import dropping, recurrence
from gradloom.frontends.common.arrays.networks.recurrence import Gating, State, Weights
from gradloom.frontends.common.arrays.shapes import join_split
from gradloom.frontends.common.script.location import bad_type, bad_value

Matrices = Sequence[Value | None]
"""The first fields of `Weights`."""


def checked_input(owner: str, x: object, rank: int, features: int) -> Value:
    if not isinstance(x, Value):
        raise bad_type(f"{owner} needs a tensor, not {type(x).__name__}")
    if x.rank != rank or x.shape[-1] != features:
        wanted = f"of rank {rank} with {features} features"
        raise bad_value(f"{owner} needs an input {wanted}, not {x.type}")
    return x


def checked_state(owner: str, state: object, shapes: Sequence[Shape]) -> State:
    given = tuple(state) if isinstance(state, tuple | list) else (state,)
    parts = [part for part in given if isinstance(part, Value)]
    if not len(given) == len(parts) == len(shapes):
        wanted = "a pair of tensors, (h, c)" if len(shapes) > 1 else "one tensor"
        raise bad_type(f"the state of {owner} must be {wanted}")
    for part, shape in zip(parts, shapes, strict=True):
        if part.shape != shape:
            raise bad_value(f"{owner} needs a state of shape {list(shape)}, not {part.type}")
    return parts


def _types(x: Value, weights: Matrices) -> tuple[DType, DType]:
    """The one to compute in, which is the weights' but at least float32, and the result's."""
    assert weights[0]
    wide = numeric.widened(weights[0]).dtype
    return wide, x.dtype if x.dtype is weights[0].dtype and x.dtype.is_narrow_float else wide


def _in_one_type(x: Value, weights: Matrices, state: State) -> tuple[Value, Weights, State]:
    wide, _ = _types(x, weights)
    cast = Weights(*(w and ops.cast(w, wide) for w in weights))  # type: ignore[arg-type]
    return ops.cast(x, wide), cast, [ops.cast(part, wide) for part in state]


def step(rule: Gating, x: Value, weights: Matrices, state: State) -> list[Value]:
    made = recurrence.step(rule, *_in_one_type(x, weights, state))
    return [ops.cast(value, _types(x, weights)[1]) for value in made]


def history(rule: Gating, x: Value, weights: Matrices, start: State) -> list[Value]:
    return recurrence.history(rule, *_in_one_type(x, weights, start))


def _directions(
    rule: Gating,
    x: Value,
    weights: Sequence[Matrices],
    starts: Sequence[State],
    lengths: Value | None,
) -> tuple[Value, list[State]]:
    """The outputs, and each direction's last state."""
    _, result = _types(x, weights[0])
    cast = (_in_one_type(x, own, start) for own, start in zip(weights, starts, strict=True))
    inputs, matrices, states = zip(*cast, strict=True)
    outputs, lasts = recurrence.directions(rule, inputs[0], matrices, states, lengths)
    return ops.cast(outputs, result), [[ops.cast(part, result) for part in s] for s in lasts]


def stacked(
    rule: Gating,
    x: Value,
    weights: Sequence[Matrices],
    starts: State,
    directions: int,
    drop_rate: float,
    stream: RandomStream,
    lengths: Value | None = None,
) -> tuple[Value, ...]:
    """The top layer's outputs, and each part of the last state of every layer and direction."""
    if lengths is not None:
        lengths = checked_lengths("seq_length", lengths, x.shape[1])
    finals: list[State] = []
    for first in range(0, len(weights), directions):
        x = dropping.dropout(x, drop_rate, stream) if first else x
        numbers = range(first, first + directions)
        own_starts = [[indexing.get_item(part, n) for part in starts] for n in numbers]
        x, states = _directions(rule, x, [weights[n] for n in numbers], own_starts, lengths)
        finals += states
    return x, *map(join_split.stack, zip(*finals, strict=True))
