"""Recurrent layers."""

import math
from typing import Any

from gradloom.frontends.common.arrays.networks import recurrence, recurrent_stacks
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.initial_values import Uniform
from gradloom.frontends.mindspore._core.parameters import ParameterTuple
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.common.seed import _stream_for
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import parameter
from gradloom.frontends.mindspore.nn.layer.rnn_cells import _checked_input, _checked_state
from gradloom.frontends.mindspore.ops import function as F

_stacked = operation(recurrent_stacks.stacked)


class _RNNBase(Cell):
    @property
    def _rule(self) -> recurrence.Gating:
        raise NotImplementedError

    @property
    def is_lstm(self) -> bool:
        return self._rule is recurrence.LSTM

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
        init, rows = Uniform(1 / math.sqrt(hidden_size)), self._rule.gates * hidden_size

        def weights(kind: str, columns: list[Any]) -> ParameterTuple:
            pairs = zip(names, columns, strict=False)
            return ParameterTuple(
                parameter(f"{kind}_{n}", init, (rows, *c), dtype) for n, c in pairs
            )

        self.w_ih_list = weights("weight_ih", [(width,) for width in widths])
        self.w_hh_list = weights("weight_hh", [(hidden_size,)] * len(names))
        self.b_ih_list = weights("bias_ih", [()] * len(names) if has_bias else [])
        self.b_hh_list = weights("bias_hh", [()] * len(names) if has_bias else [])

    def construct(self, x: Tensor, hx: Any = None, seq_length: Tensor | None = None) -> Any:
        x = _checked_input(self.cls_name, x, 3, self.input_size)
        x = F.swapaxes(x, 0, 1) if self.batch_first else x
        shape = len(self.w_ih_list), x.shape[1], self.hidden_size
        if hx is None:
            starts = (F.zeros(shape, x.dtype),) * self._rule.state_size
        else:
            starts = _checked_state(self.cls_name, hx, [shape] * self._rule.state_size)
        kinds = self.w_ih_list, self.w_hh_list, self.b_ih_list, self.b_hh_list
        weights = list(zip(*(kind for kind in kinds if kind), strict=True))
        dropout = self.dropout if self.training else 0
        x, *last = _stacked(
            self._rule,
            x,
            weights,
            starts,
            1 + self.bidirectional,
            dropout,
            _stream_for(),
            seq_length,
        )
        x = F.swapaxes(x, 0, 1) if self.batch_first else x
        return x, tuple(last) if len(last) > 1 else last[0]


class RNN(_RNNBase):
    nonlinearity = "tanh"

    def __init__(self, *args: Any, nonlinearity: str = "tanh", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.nonlinearity = checks.choice("nonlinearity", nonlinearity, ("tanh", "relu"))

    @property
    def _rule(self) -> recurrence.Gating:
        return recurrence.TANH if self.nonlinearity == "tanh" else recurrence.RELU


class LSTM(_RNNBase):
    _rule = recurrence.LSTM


class GRU(_RNNBase):
    _rule = recurrence.GRU


publish(globals())
