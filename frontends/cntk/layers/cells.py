"""Recurrent cells: functions from states and an input to the next states."""

from typing import Any

import numpy as np

from gradloom.frontends.cntk import ops
from gradloom.frontends.cntk.default_options import default_override_or
from gradloom.frontends.cntk.layers.composing import identity
from gradloom.frontends.cntk.layers.feed_forward import _FALSE, _GLOROT, _TRUE, _ZERO, _options
from gradloom.frontends.cntk.ops.functions import BlockFunction, Function
from gradloom.frontends.cntk.variables import Parameter, as_shape
from gradloom.frontends.common.script.location import bad_value

__all__ = ["GRU", "LSTM", "RNNStep", "RNNUnit", "Stabilizer"]

_TANH, _SIGMOID = default_override_or(ops.tanh), default_override_or(ops.sigmoid)


def Stabilizer(
    steepness: float = 4, enable_self_stabilization: Any = _TRUE, name: str = ""
) -> Function:
    """Multiplies by a positive number that is learned, and is 1 at first."""
    if not _options(Stabilizer, enable_self_stabilization=enable_self_stabilization)[0]:
        return identity
    alpha = Parameter((), np.log(np.expm1(steepness)) / steepness, name="alpha")
    return BlockFunction("Stabilizer", name)(lambda x: ops.softplus(alpha, steepness) * x)


class _Cell:
    """The parameters that all kinds have, with a block of columns for each gate."""

    def __init__(
        self, layer: Any, shape: Any, cell_shape: Any, gates: tuple[int, int], **options: Any
    ) -> None:
        """`gates` counts those that read the input, and those that read the last output."""
        self.activation, self.init, init_bias, self._stabilizes = _options(layer, **options)
        self.activation = self.activation or identity
        outer, inner = as_shape(shape), as_shape(shape if cell_shape is None else cell_shape)
        if len(outer) != 1 or len(inner) != 1:
            raise bad_value(f"{layer.__name__}'s shapes must have one axis, not {outer}, {inner}")
        (self.width,) = inner
        self.bias = Parameter(gates[0] * self.width, init_bias, name="b")
        self.of_input = Parameter((-1, gates[0] * self.width), self.init, name="W")
        self.of_output = Parameter((*outer, gates[1] * self.width), self.init, name="H")
        projects = cell_shape is not None
        self._projection = Parameter((*inner, *outer), self.init, name="P") if projects else None

    def stabilized(self, x: Any) -> Any:
        return Stabilizer(enable_self_stabilization=self._stabilizes)(x)

    def gates(self, x: Any, count: int) -> list[Any]:
        return [ops.slice(x, -1, n * self.width, (n + 1) * self.width) for n in range(count)]

    def projected(self, h: Any) -> Any:
        return h if self._projection is None else ops.times(self.stabilized(h), self._projection)


def LSTM(
    shape: Any,
    cell_shape: Any = None,
    activation: Any = _TANH,
    use_peepholes: Any = _FALSE,
    init: Any = _GLOROT,
    init_bias: Any = _ZERO,
    enable_self_stabilization: Any = _FALSE,
    name: str = "",
) -> Function:
    """The gates are input, candidate, forget and output."""
    options = _named(activation, init, init_bias, enable_self_stabilization)
    cell = _Cell(LSTM, shape, cell_shape, (4, 4), **options)
    (peeps,) = _options(LSTM, use_peepholes=use_peepholes)

    def gate(total: Any, memory: Any, name: str) -> Any:
        peephole = peeps and Parameter(cell.width, cell.init, name=name) * memory
        return ops.sigmoid(total + peephole if peeps else total)

    def step(dh: Any, dc: Any, x: Any) -> tuple[Any, Any]:
        total = cell.bias + ops.times(x, cell.of_input)
        total += ops.times(cell.stabilized(dh), cell.of_output)
        (write, candidate, keep, show), seen = cell.gates(total, 4), cell.stabilized(dc)
        c = gate(keep, seen, "Cf") * dc + gate(write, seen, "Ci") * cell.activation(candidate)
        return cell.projected(gate(show, cell.stabilized(c), "Co") * cell.activation(c)), c

    return BlockFunction("LSTM", name)(step)


def GRU(
    shape: Any,
    cell_shape: Any = None,
    activation: Any = _TANH,
    init: Any = _GLOROT,
    init_bias: Any = _ZERO,
    enable_self_stabilization: Any = _FALSE,
    name: str = "",
) -> Function:
    """The gates are update, reset and candidate. The reset acts before the product."""
    options = _named(activation, init, init_bias, enable_self_stabilization)
    cell = _Cell(GRU, shape, cell_shape, (3, 2), **options)
    of_reset = Parameter((*as_shape(shape), cell.width), cell.init, name="H1")

    def step(dh: Any, x: Any) -> Any:
        h, new = cell.stabilized(dh), cell.gates(cell.bias + ops.times(x, cell.of_input), 3)
        old = cell.gates(ops.times(h, cell.of_output), 2)
        update, reset = (ops.sigmoid(a + b) for a, b in zip(new, old, strict=False))
        candidate = cell.activation(new[2] + ops.times(h * reset, of_reset))
        return cell.projected((1 - update) * candidate + update * h)

    return BlockFunction("GRU", name)(step)


def RNNStep(
    shape: Any,
    cell_shape: Any = None,
    activation: Any = _SIGMOID,
    init: Any = _GLOROT,
    init_bias: Any = _ZERO,
    enable_self_stabilization: Any = _FALSE,
    name: str = "",
) -> Function:
    options = _named(activation, init, init_bias, enable_self_stabilization)
    cell = _Cell(RNNStep, shape, cell_shape, (1, 1), **options)

    def step(dh: Any, x: Any) -> Any:
        total = ops.times(x, cell.of_input) + ops.times(cell.stabilized(dh), cell.of_output)
        return cell.projected(cell.activation(total + cell.bias))

    return BlockFunction("RNNStep", name)(step)


RNNUnit = RNNStep


def _named(*options: Any) -> dict[str, Any]:
    names = "activation", "init", "init_bias", "enable_self_stabilization"
    return dict(zip(names, options, strict=True))
