"""Recurrent layers."""

import math
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays import numeric, recurrence
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.initial_values import Uniform
from gradloom.frontends.mindspore._core.parameters import ParameterTuple
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import parameter
from gradloom.frontends.mindspore.ops import function as F


@operation
def _directions(
    rule: recurrence.Rule, x: Value, weights: Any, starts: Any, lengths: Value | None
) -> tuple[Any, ...]:
    """The outputs, and then each direction's last state."""
    wide = numeric.widened(weights[0][0]).dtype
    result = DType.F16 if x.dtype is weights[0][0].dtype is DType.F16 else wide
    weights = [recurrence.Weights(*(ops.cast(w, wide) for w in own)) for own in weights]
    starts = [[ops.cast(part, wide) for part in start] for start in starts]
    outputs, lasts = recurrence.directions(rule, ops.cast(x, wide), weights, starts, lengths)
    return ops.cast(outputs, result), *([ops.cast(part, result) for part in s] for s in lasts)


class _Recurrent(Cell):
    _rule: recurrence.Rule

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
        if x.ndim != 3:
            raise bad_value(f"{self.cls_name} needs an input of rank 3, not {x._type}")
        x, directions = F.swapaxes(x, 0, 1) if self.batch_first else x, 1 + self.bidirectional
        if hx is None:
            shape = len(self.w_ih_list), x.shape[1], self.hidden_size
            hx = (F.zeros(shape, x.dtype),) * self._rule.state_size
        starts, finals = hx if isinstance(hx, tuple | list) else (hx,), []
        kinds = self.w_ih_list, self.w_hh_list, self.b_ih_list, self.b_hh_list
        for layer in range(self.num_layers):
            x = F.dropout(x, self.dropout, self.training) if layer else x
            numbers = range(layer * directions, (layer + 1) * directions)
            weights = [[kind[n] for kind in kinds if kind] for n in numbers]
            own_starts = [[part[n] for part in starts] for n in numbers]
            x, *states = _directions(self._rule, x, weights, own_starts, seq_length)
            finals += states
        last = tuple(F.stack(parts) for parts in zip(*finals, strict=True))
        return F.swapaxes(x, 0, 1) if self.batch_first else x, last if len(last) > 1 else last[0]


class RNN(_Recurrent):
    _rule = recurrence.TANH

    def __init__(self, *args: Any, nonlinearity: str = "tanh", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.nonlinearity = checks.choice("nonlinearity", nonlinearity, ("tanh", "relu"))
        self._rule = recurrence.TANH if self.nonlinearity == "tanh" else recurrence.RELU


class LSTM(_Recurrent):
    _rule = recurrence.LSTM


class GRU(_Recurrent):
    _rule = recurrence.GRU


publish(globals())
