"""From whatever a script passes as a minibatch to one array for each input."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.core import Value, _dense
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import bad_value, unsupported
from gradloom.frontends.common.tracing.symbols import FreeAxes


@dataclass
class Feed:
    arrays: dict[Variable, Array] = field(default_factory=dict)
    """Each has a leading axis, as the rules expect."""
    lengths: dict[Axis, Array] = field(default_factory=dict)
    sweep_end: bool = False
    batch: int = 0

    def samples(self, variable: Any) -> int:
        variable = getattr(variable, "output", variable)
        if axis := variable._sequence_axis:
            return int(self.lengths[axis].sum())
        if variable.dynamic_axes or not self.arrays:
            return self.batch
        return len(next(iter(self.arrays.values())))

    def sequence_positions(self) -> dict[tuple[Axis, str], Array]:
        positions = {}
        for axis, lengths in self.lengths.items():
            ends = np.cumsum(lengths, dtype=np.int32)
            positions[axis, "first"], positions[axis, "last"] = (
                (ends - lengths).astype(np.int32),
                ends - 1,
            )
            positions[axis, "owner"] = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        return positions

    def operands(self) -> list[Array]:
        return [*self.arrays.values(), *self.sequence_positions().values()]

    def free_axes(self, batch: str | None = None) -> FreeAxes:
        """The free extents of the operands, and the batch too if it is given a name."""
        free: dict[tuple[int, int], str | None] = {}
        for number, variable in enumerate(self.arrays):
            if batch and variable.dynamic_axes:
                free[number, 0] = batch
            free |= {(number, n): None for n, x in enumerate(variable.shape, 1) if x < 0}
        return free

    def result(self, variable: Variable, array: Array, as_numpy: bool = True) -> Any:
        """An output as CNTK returns it: sequences come as a list."""
        if axis := variable._sequence_axis:
            value = Value.packed(array, self.lengths[axis])
            return value.as_sequences() if as_numpy else value
        return array if as_numpy else Value(array)


def feed(variables: Sequence[Variable], arguments: Any) -> Feed:
    found = Feed()
    for variable, data in _by_variable(variables, arguments).items():
        if hasattr(data, "end_of_sweep"):
            found.sweep_end, data = found.sweep_end or bool(data.end_of_sweep), data.data
        array, lengths = _as_steps(variable, data)
        found.arrays[variable] = array
        if variable.dynamic_axes:
            count = len(array if lengths is None else lengths)
            if found.batch not in (0, count):
                raise bad_value(
                    f"{variable} has {count} samples, but another input has {found.batch}"
                )
            found.batch = count
        axis = variable._sequence_axis
        if (
            axis
            and lengths is not None
            and not np.array_equal(found.lengths.setdefault(axis, lengths), lengths)
        ):
            raise bad_value(f"the sequences of {variable} differ in length from another input's")
    return found


def _by_variable(variables: Sequence[Variable], arguments: Any) -> dict[Variable, Any]:
    if isinstance(arguments, tuple) and len(arguments) == 2 and isinstance(arguments[1], list):
        if not all(arguments[1]):
            raise unsupported("sequences that continue from an earlier minibatch")
        arguments = arguments[0]
    if arguments is not None and not isinstance(arguments, Mapping):
        if len(variables) != 1:
            raise bad_value(f"{len(variables)} inputs need a dict from each to its data")
        return {variables[0]: arguments}
    given = {}
    for key, data in (arguments or {}).items():
        named = [x for x in variables if x.name == key] if isinstance(key, str) else [key]
        if len(named) != 1:
            raise bad_value(f"{len(named)} inputs are named '{key}'")
        given[named[0]] = data
    if missing := [variable for variable in variables if variable not in given]:
        raise bad_value(f"no data is given for {', '.join(map(str, missing))}")
    return {variable: given[variable] for variable in variables}


def _as_steps(variable: Variable, data: Any) -> tuple[Array, Array | None]:
    rank, lengths = len(variable.shape), None
    if isinstance(data, Value) and data._lengths is not None:
        array, lengths = data._array, data._lengths
    elif variable._sequence_axis:
        whole = data if isinstance(data, list | tuple) else _dense(data)
        parts = [whole] if isinstance(whole, np.ndarray) and whole.ndim <= rank + 1 else whole
        steps = [_fitted(variable, _dense(part)) for part in parts]
        array, lengths = np.concatenate(steps), np.array([len(part) for part in steps])
    elif isinstance(data, list | tuple) and data and not np.isscalar(data[0]):
        array = np.stack([_dense(part) for part in data])
    else:
        array = _dense(data)
    array = _fitted(variable, array).astype(variable.dtype, copy=False)
    if not variable._sequence_axis and lengths is not None and (lengths != 1).any():
        raise bad_value(f"{variable} has no sequence axis, but its data has sequences")
    if lengths is not None and not lengths.all():
        raise bad_value(f"a sequence for {variable} is empty")
    return array, lengths


def _fitted(variable: Variable, array: Array) -> Array:
    """(samples, *shape). A lone sample may lack its axis, and a flat one fills the shape."""
    shape = variable.shape
    if min(shape, default=0) >= 0:
        if array.shape == shape or (array.shape[1:] != shape and array.size == math.prod(shape)):
            return array.reshape(1, *shape)
        if array.ndim and array.size == len(array) * math.prod(shape):
            extents = [[n for n in side if n != 1] for side in (array.shape[1:], shape)]
            if extents[0] == extents[1] or len(extents[0]) == 1:
                return array.reshape(len(array), *shape)
    elif array.ndim >= len(shape):
        split = array.ndim - len(shape)
        sample = array.shape[split:]
        if math.prod(array.shape[1:split]) == 1 and all(
            n in (m, -1, -3) for n, m in zip(shape, sample, strict=True)
        ):
            return array.reshape(-1, *sample)
    raise bad_value(
        f"{variable} needs samples of shape {shape}, but its data has shape {array.shape}"
    )
