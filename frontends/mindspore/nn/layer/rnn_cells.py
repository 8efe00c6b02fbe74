"""Single steps of the recurrent layers."""

import math
from collections.abc import Callable
from typing import Any

from gradloom.frontends.common.arrays.networks import recurrence, recurrent_stacks
from gradloom.frontends.common.script.location import bad_type
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.initial_values import Uniform, initializer
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import parameter
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops import operations as P

_checked_input = operation(recurrent_stacks.checked_input)
_checked_state, _step = operation(recurrent_stacks.checked_state), operation(recurrent_stacks.step)


def _cell_function(rule: recurrence.Gating) -> Callable[..., Any]:
    """For libraries that keep the weights themselves. An LSTM's state is a pair."""

    def step(inputs: Tensor, hidden: Any, w_ih: Any, w_hh: Any, b_ih: Any, b_hh: Any) -> Any:
        is_pair = rule.state_size > 1
        state = _step(rule, inputs, (w_ih, w_hh, b_ih, b_hh), hidden if is_pair else (hidden,))
        return state[:2] if is_pair else state[0]

    return step


_rnn_tanh_cell, _rnn_relu_cell, _gru_cell, _lstm_cell = map(
    _cell_function, (recurrence.TANH, recurrence.RELU, recurrence.GRU, recurrence.LSTM)
)


class RNNCellBase(Cell):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        has_bias: bool,
        num_chunks: int,
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        self.input_size = checks.whole("input_size", input_size)
        self.hidden_size = checks.whole("hidden_size", hidden_size)
        self.has_bias = checks.flag("has_bias", has_bias)
        init, rows = self._initial_values(), num_chunks * hidden_size
        self.weight_ih = parameter("weight_ih", init, (rows, input_size), dtype)
        self.weight_hh = parameter("weight_hh", init, (rows, hidden_size), dtype)
        self.bias_ih = parameter("bias_ih", init, (rows,), dtype) if has_bias else None
        self.bias_hh = parameter("bias_hh", init, (rows,), dtype) if has_bias else None

    def _initial_values(self) -> Uniform:
        return Uniform(1 / math.sqrt(self.hidden_size))

    def reset_parameters(self, dtype: Any = mstype.float32) -> None:
        for weight in self.get_parameters():
            weight.set_data(initializer(self._initial_values(), weight.shape, dtype))

    def _step(self, rule: recurrence.Gating, x: Tensor, hx: Any) -> tuple[Tensor, ...]:
        x = _checked_input(self.cls_name, x, 2, self.input_size)
        shapes = [(x.shape[0], self.hidden_size)] * rule.state_size
        state = _checked_state(self.cls_name, hx, shapes)
        weights = self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh
        return _step(rule, x, weights, state)[: rule.state_size]


class RNNCell(RNNCellBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        has_bias: bool = True,
        nonlinearity: str = "tanh",
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__(input_size, hidden_size, has_bias, 1, dtype)
        self.nonlinearity = checks.choice("nonlinearity", nonlinearity, ("tanh", "relu"))

    def construct(self, x: Tensor, hx: Tensor) -> Tensor:
        rule = recurrence.TANH if self.nonlinearity == "tanh" else recurrence.RELU
        return self._step(rule, x, hx)[0]


class GRUCell(RNNCellBase):
    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool = True, dtype: Any = mstype.float32
    ) -> None:
        super().__init__(input_size, hidden_size, has_bias, recurrence.GRU.gates, dtype)

    def construct(self, x: Tensor, hx: Tensor) -> Tensor:
        return self._step(recurrence.GRU, x, hx)[0]


class LSTMCell(RNNCellBase):
    """One step, of `(x, (h, c))`. Before 1.6 it was a layer without weights, of `(x, h, c, w)`."""

    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool = True, *args: Any, **kwargs: Any
    ) -> None:
        is_layer = isinstance(args[0], bool) if args else bool(kwargs.keys() - {"dtype"})
        if is_layer:
            Cell.__init__(self)
            self._configure_layer(input_size, hidden_size, has_bias, *args, **kwargs)
        else:
            gates = recurrence.LSTM.gates
            super().__init__(input_size, hidden_size, has_bias, gates, *args, **kwargs)
            self._configure_layer(input_size, hidden_size, has_bias)
        self._is_layer = is_layer

    def _configure_layer(
        self,
        input_size: int,
        hidden_size: int,
        has_bias: bool,
        batch_first: bool = False,
        dropout: float = 0,
        bidirectional: bool = False,
    ) -> None:
        self.batch_first = checks.flag("batch_first", batch_first)
        self.lstm = P.LSTM(input_size, hidden_size, 1, has_bias, bidirectional, dropout)

    def construct(
        self, x: Tensor, hx: Any, c: Tensor | None = None, w: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        if c is None and w is None and not self._is_layer:
            return self._step(recurrence.LSTM, x, hx)
        if c is None or w is None:
            raise bad_type("an LSTMCell in the form of MindSpore 1.0 is called with (x, h, c, w)")
        y, *rest = self.lstm(F.swapaxes(x, 0, 1) if self.batch_first else x, hx, c, w)
        return F.swapaxes(y, 0, 1) if self.batch_first else y, *rest


publish(globals())
