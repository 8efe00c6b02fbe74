"""From whatever a script passes as a minibatch to one array for each input."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.cntk._graph.nodes import FunctionNode, walk
from gradloom.frontends.cntk._running.batch_sequences import BatchSequences
from gradloom.frontends.cntk._running.sparse_feeding import as_fed, gives_sparse, selected_from
from gradloom.frontends.cntk.core import Value, _dense, _for_script, _rows
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.symbols import FreeAxes
from gradloom.runtime.data.sparse import Rows, SparseArray, concatenate, dense


@dataclass
class Feed:
    arrays: dict[Variable, Rows] = field(default_factory=dict)
    """Each has a leading axis, as the rules expect."""
    sequences: BatchSequences = field(default_factory=BatchSequences)
    sweep_end: bool = False
    batch: int = 0

    def samples(self, variable: Any) -> int:
        """Its steps or its rows. If it is a total over the minibatch, those that were summed."""
        variable = _counted(getattr(variable, "output", variable))
        if axis := self.sequences.span(variable):
            return int(self.sequences.lengths[axis].sum())
        return self.batch or min(len(self.arrays), 1)

    def sparse(self) -> dict[Variable, SparseArray]:
        return {key: x for key, x in self.arrays.items() if isinstance(x, SparseArray)}

    def operands(self) -> list[Array]:
        """Sparse data has its indices in its own place, and its values after all the inputs."""
        own = (x.indices if isinstance(x, SparseArray) else x for x in self.arrays.values())
        values = (x.values for x in self.sparse().values())
        return [*own, *values, *(x.array for x in self.sequences.operands())]

    def free_axes(self, batch: str | None = None) -> FreeAxes:
        """The free extents of the operands, and the batch too if it is given a name."""
        free: dict[tuple[int, int], str | None] = {}
        varies, sparse = self.sequences.will_vary, self.sparse()
        inputs = [*self.arrays, *sparse]
        for number, variable in enumerate(inputs):
            if variable in sparse and sparse[variable].indices.shape[-1] > 1:
                free[number, len(variable.shape)] = f"k{inputs.index(variable)}"
            if (batch or varies) and variable.dynamic_axes:
                free[number, 0] = batch or self.sequences.symbol(variable)
            free |= {(number, n): None for n, x in enumerate(variable.shape, 1) if x < 0}
        counts = enumerate(self.sequences.operands() if varies else (), len(inputs))
        return free | {(number, 0): operand.symbol for number, operand in counts}

    def result(self, variable: Variable, array: Array, as_numpy: bool = True) -> Any:
        """An output as CNTK returns it: sequences come as a list."""
        origin = selected_from(variable)
        is_sparse = origin.is_sparse and origin in self.sparse()
        is_sparse = is_sparse or bool(origin._node and gives_sparse(origin._node))
        rows = SparseArray.from_dense(array) if is_sparse else array
        if axis := self.sequences.span(variable):
            resumed = self.sequences.resumed.get(axis)
            continues = None if resumed is None else resumed >= 0
            value = Value.packed(rows, self.sequences.lengths[axis], continues=continues)
            return value.as_sequences() if as_numpy else value
        return _for_script(rows) if as_numpy else Value(rows)


def packed(variable: Variable, data: Any) -> Array:
    """A script's values for an output, or for a gradient, with any sequences end to end."""
    if isinstance(data, Value):
        return data._array
    if isinstance(data, list) and variable.has_sequence_axis():
        return np.concatenate(list(map(_dense, data)))
    return _dense(data)


def _counted(variable: Variable) -> Variable:
    """The nearest of its operands that has dynamic axes."""
    if variable.dynamic_axes:
        return variable
    nodes = (item for item in walk([variable]) if isinstance(item, FunctionNode))
    return next((x for node in nodes for x in node.inputs if x.dynamic_axes), variable)


def feed(variables: Sequence[Variable], arguments: Any) -> Feed:
    found, starts = Feed(), None
    if isinstance(arguments, tuple) and len(arguments) == 2 and _are_flags(arguments[1]):
        arguments, starts = arguments
    for variable, data in _by_variable(variables, arguments).items():
        if hasattr(data, "end_of_sweep"):
            found.sweep_end, data = found.sweep_end or bool(data.end_of_sweep), data.data
        if _has_own_flags(variable, data):
            data = Value.create(variable, *data)
        array, lengths = _as_steps(variable, data)
        found.arrays[variable] = array
        if variable.dynamic_axes:
            count = len(array if lengths is None else lengths)
            if found.batch not in (0, count):
                raise bad_value(
                    f"{variable} has {count} samples, but another input has {found.batch}"
                )
            found.batch = count
        if (axis := variable._sequence_axis) and lengths is not None:
            if not np.array_equal(found.sequences.lengths.setdefault(axis, lengths), lengths):
                raise bad_value(
                    f"the sequences of {variable} differ in length from another input's"
                )
            if (resumed := _resumed(data, starts, len(lengths))) is not None:
                found.sequences.resumed[axis] = resumed
    return found


def _are_flags(item: Any) -> bool:
    return isinstance(item, list) and all(isinstance(x, int | np.integer | np.bool_) for x in item)


def _has_own_flags(variable: Variable, data: Any) -> bool:
    """Whether it is `(sequences, start flags)`, and not two sequences."""
    is_pair = isinstance(data, tuple) and len(data) == 2 and isinstance(data[1], list | tuple)
    flags = data[1] if is_pair and variable.has_sequence_axis() else ()
    return len(flags) > 0 and all(isinstance(x, bool | np.bool_) for x in flags)


def _resumed(data: Any, starts: list[bool] | None, count: int) -> Array | None:
    """For each sequence, the one that it goes on from, or else -1. None if all start."""
    if not starts:
        return getattr(data, "_follows", None)
    if len(starts) != count:
        raise bad_value(f"{count} sequences need as many start flags, not {len(starts)}")
    return None if all(starts) else np.where(starts, -1, np.arange(count))


def _by_variable(variables: Sequence[Variable], arguments: Any) -> dict[Variable, Any]:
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


def _as_steps(variable: Variable, data: Any) -> tuple[Rows, Array | None]:
    rank, lengths = len(variable.shape), None
    if isinstance(data, Value) and data._lengths is not None:
        array, lengths = data._steps, data._lengths
    elif variable._sequence_axis:
        parts: Any = data if isinstance(data, list | tuple) else _rows(data)
        parts = [parts] if getattr(parts, "ndim", math.inf) <= rank + 1 else parts
        steps = [_fitted(variable, _rows(part)) for part in parts]
        array, lengths = concatenate(steps), np.array([len(part) for part in steps])
    elif isinstance(data, list | tuple) and data and not np.isscalar(data[0]):
        array = concatenate([_rows(part)[None] for part in data])
    else:
        array = _rows(data)
    given = array.shape
    array = as_fed(variable, _fitted(variable, array)).astype(variable.dtype, copy=False)
    if lengths is not None and len(array) != given[0]:
        raise bad_value(f"{variable} needs steps of shape {variable.shape}, not {given[1:]}")
    if not variable._sequence_axis and lengths is not None and (lengths != 1).any():
        raise bad_value(f"{variable} has no sequence axis, but its data has sequences")
    if lengths is not None and not lengths.all():
        raise bad_value(f"a sequence for {variable} is empty")
    return array, lengths


def _fitted(variable: Variable, array: Rows) -> Rows:
    """(samples, *shape). A lone sample may lack its axis, and a flat one fills the shape."""
    shape = variable.shape
    array = array if shape else dense(array)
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
