"""Dense, dropout, and layers that only rearrange."""

from typing import Any

from gradloom.frontends.common.arrays.networks import dropping
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.forwarding import store
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.common.seed import _stream_for
from gradloom.frontends.mindspore.nn._primitive_holder import PrimitiveHolder
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer._base import weight_and_bias
from gradloom.frontends.mindspore.nn.layer.activation import _activation
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops import operations as P
from gradloom.frontends.mindspore.parallel._strategies import strategy_of


def check_dense_input_shape(x: tuple[int, ...], prim_name: str | None = None) -> None:
    """For scripts' own copies of `Dense`."""
    if len(x) < 2:
        raise bad_value(f"{prim_name or 'Dense'} needs two axes or more, not shape {list(x)}")


class Dense(Cell):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        activation: Any = None,
        dtype: Any = mstype.float32,
    ) -> None:
        super().__init__()
        self.in_channels = checks.whole("in_channels", in_channels)
        self.out_channels = checks.whole("out_channels", out_channels)
        self.has_bias = checks.flag("has_bias", has_bias)
        self.weight, self.bias = weight_and_bias(
            (out_channels, in_channels),
            out_channels if has_bias else None,
            weight_init,
            bias_init,
            dtype,
        )
        # Scripts reach for these to shard or place the work, and subclasses call them.
        self.matmul, self.bias_add = P.MatMul(transpose_b=True), P.BiasAdd()
        self.reshape, self.shape_op = P.Reshape(), P.Shape()
        self.activation = _activation(activation)
        self.activation_flag = self.activation is not None

    def construct(self, x: Tensor) -> Any:
        if any(strategy_of(x) or x._asks_for_host() for x in (self.matmul, self.bias_add)):
            y = self._by_primitives(x)
        else:
            y = F.dense(x, self.weight, self.bias if self.has_bias else None)
        return y if self.activation is None else self.activation(y)

    def _by_primitives(self, x: Tensor) -> Tensor:
        """Their strategies and places are for a matrix of rows."""
        rows = self.matmul(F.reshape(x, (-1, x.shape[-1])), self.weight)
        rows = self.bias_add(rows, self.bias) if self.has_bias else rows
        return F.reshape(rows, (*x.shape[:-1], self.out_channels))

    def extend_repr(self) -> str:
        channels = f"input_channels={self.in_channels}, output_channels={self.out_channels}"
        return f"{channels}, has_bias={self.has_bias}"


_dropout, _dropped = operation(dropping.dropout), operation(dropping.dropped)


class Dropout(PrimitiveHolder):
    """The first argument is the share that is kept. `p`, the share dropped, overrides it."""

    _primitive_name = "dropout"

    def __init__(
        self,
        keep_prob: float = 0.5,
        p: float | None = None,
        dtype: Any = None,
        seed0: int = 0,
        seed1: int = 0,
    ) -> None:
        super().__init__()
        self.keep_prob = keep_prob if p is None else 1 - checks.number("p", p, 0, 1)
        self.p, self.seed0, self.seed1 = p, seed0, seed1
        checks.positive("keep_prob", checks.number("keep_prob", self.keep_prob, 0, 1))

    def _make_primitive(self) -> Any:
        return P.Dropout(self._kept_share(), self.seed0, self.seed1)

    def _kept_share(self) -> float:
        return self.keep_prob if self.p is None else 1 - self.p

    def construct(self, x: Tensor) -> Any:
        keep = self._kept_share()
        if not self.training or keep == 1:
            return x
        if primitive := self._held_primitive():
            return primitive(x)[0]
        return _dropped(x, keep, _stream_for(self.seed0, self.seed1))[0]

    def extend_repr(self) -> str:
        return f"keep_prob={self.keep_prob}"


class _DropoutByRate(Cell):
    _spatial_rank = 0
    inplace = False

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = checks.number("p", p, 0, 1)

    def construct(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        y = _dropout(x, self.p, _stream_for(), self._spatial_rank)
        return store(x, y) if self.inplace else y

    def extend_repr(self) -> str:
        return f"p={self.p}"


class DropoutExt(_DropoutByRate):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__(p)
        self.inplace = checks.flag("inplace", inplace)

    def construct(self, input: Tensor) -> Tensor:
        return super().construct(input)


class Dropout2dExt(DropoutExt):
    _spatial_rank = 2


class Dropout1d(_DropoutByRate):
    _spatial_rank = 1


class Dropout2d(_DropoutByRate):
    _spatial_rank = 2


class Dropout3d(_DropoutByRate):
    _spatial_rank = 3


class Identity(Cell):
    """It takes any arguments, so that it can stand in for another layer's class."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def construct(self, input: Any) -> Any:
        return input


publish(globals())
