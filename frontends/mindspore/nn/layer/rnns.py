"""Recurrent layers, unrolled over the sequence."""

import math
from typing import Any

from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.initial_values import Uniform
from gradloom.frontends.mindspore._core.parameters import ParameterTuple
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import parameter
from gradloom.frontends.mindspore.ops import function as F

_State = tuple[Tensor, ...]
"""The output first."""


class _Recurrent(Cell):
    _gates: int
    _state_size = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        has_bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        self.input_size = checks.whole("input_size", input_size)
        self.hidden_size = checks.whole("hidden_size", hidden_size)
        self.num_layers = checks.whole("num_layers", num_layers)
        self.has_bias, self.batch_first, self.bidirectional = has_bias, batch_first, bidirectional
        self.dropout = checks.number("dropout", dropout, 0, 1)
        suffixes = ("", "_reverse")[: 1 + bidirectional]
        names = [f"l{layer}{suffix}" for layer in range(num_layers) for suffix in suffixes]
        widths = [
            input_size if n < len(suffixes) else hidden_size * len(suffixes)
            for n in range(len(names))
        ]
        init, rows = Uniform(1 / math.sqrt(hidden_size)), self._gates * hidden_size

        def weights(kind: str, columns: list[Any]) -> ParameterTuple:
            pairs = zip(names, columns, strict=False)
            return ParameterTuple(
                parameter(f"{kind}_{n}", init, (rows, *c), dtype) for n, c in pairs
            )

        self.w_ih_list = weights("weight_ih", [(width,) for width in widths])
        self.w_hh_list = weights("weight_hh", [(hidden_size,)] * len(names))
        self.b_ih_list = weights("bias_ih", [()] * len(names) if has_bias else [])
        self.b_hh_list = weights("bias_hh", [()] * len(names) if has_bias else [])

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: _State) -> _State:
        raise NotImplementedError

    def _one_direction(
        self, number: int, x: Tensor, state: _State, lengths: Tensor | None
    ) -> tuple[Tensor, _State]:
        """One layer in one direction. Past a sequence's end, the state stays and 0 is output."""
        biases = (self.b_ih_list[number], self.b_hh_list[number]) if self.has_bias else (None, None)
        inputs, outputs = F.dense(x, self.w_ih_list[number], biases[0]), {}
        backwards = self.bidirectional and number % 2
        for time in range(len(x))[:: -1 if backwards else 1]:
            new = self._step(
                inputs[time], F.dense(state[0], self.w_hh_list[number], biases[1]), state
            )
            outputs[time] = new[0]
            if lengths is not None:
                running = (lengths > time)[:, None]
                outputs[time] = F.select(running, new[0], 0)
                new = tuple(F.select(running, a, b) for a, b in zip(new, state, strict=True))
            state = new
        return F.stack([outputs[time] for time in range(len(x))]), state

    def construct(self, x: Tensor, hx: Any = None, seq_length: Tensor | None = None) -> Any:
        if x.ndim != 3:
            raise bad_value(f"{self.cls_name} needs an input of rank 3, not {x._type}")
        x, directions = F.swapaxes(x, 0, 1) if self.batch_first else x, 1 + self.bidirectional
        if hx is None:
            shape = len(self.w_ih_list), x.shape[1], self.hidden_size
            hx = (F.zeros(shape, x.dtype),) * self._state_size
        starts, finals = hx if isinstance(hx, tuple | list) else (hx,), []
        for layer in range(self.num_layers):
            x = F.dropout(x, self.dropout, self.training) if layer else x
            numbers = range(layer * directions, (layer + 1) * directions)
            results = [
                self._one_direction(n, x, tuple(s[n] for s in starts), seq_length) for n in numbers
            ]
            x = F.concat([output for output, _ in results], 2)
            finals += [state for _, state in results]
        last = tuple(F.stack(parts) for parts in zip(*finals, strict=True))
        return F.swapaxes(x, 0, 1) if self.batch_first else x, last if len(last) > 1 else last[0]


class RNN(_Recurrent):
    _gates = 1

    def __init__(self, *args: Any, nonlinearity: str = "tanh", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.nonlinearity = checks.choice("nonlinearity", nonlinearity, ("tanh", "relu"))

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: _State) -> _State:
        total = from_input + from_hidden
        return (F.tanh(total) if self.nonlinearity == "tanh" else F.relu(total),)


class LSTM(_Recurrent):
    _gates, _state_size = 4, 2

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: _State) -> _State:
        write, keep, candidate, show = F.chunk(from_input + from_hidden, 4, 1)
        memory = F.sigmoid(keep) * state[1] + F.sigmoid(write) * F.tanh(candidate)
        return F.sigmoid(show) * F.tanh(memory), memory


class GRU(_Recurrent):
    _gates = 3

    def _step(self, from_input: Tensor, from_hidden: Tensor, state: _State) -> _State:
        x, h = F.chunk(from_input, 3, 1), F.chunk(from_hidden, 3, 1)
        candidate = F.tanh(x[2] + F.sigmoid(x[0] + h[0]) * h[2])
        return (F.lerp(candidate, state[0], F.sigmoid(x[1] + h[1])),)


publish(globals())
