"""The cell that rounds a tensor to a grid, under its two names."""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType
from gradloom.compiler.ops.quantization import LEARNED_BITS
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.trace import read_state, write_state
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor, wrap
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer.quant import clipping
from gradloom.frontends.mindspore.nn.layer.quant.dtypes import QuantDtype, bits_of, checked_bits
from gradloom.runtime import State

_LARGEST_COUNT = 2**31 - 1
LEARNED = "LEARNED_SCALE"
MODES = ("DEFAULT", LEARNED)


class _QuantCell(Cell):
    """Already marks what it computes, so conversion leaves it alone."""


class FakeQuantWithMinMax(_QuantCell):
    """As on MindSpore's GPU, channels lie along axis 0, and `ema_decay` weighs the new batch."""

    mode, neg_trunc = "DEFAULT", False

    def __init__(
        self,
        min_init: Any = -6,
        max_init: Any = 6,
        ema: bool = False,
        ema_decay: float = 0.999,
        per_channel: bool = False,
        channel_axis: int = 1,
        num_channels: int = 1,
        num_bits: int = 8,
        symmetric: bool = False,
        narrow_range: bool = False,
        quant_delay: int = 0,
    ) -> None:
        super().__init__()
        self.min_init, self.max_init, self.ema = min_init, max_init, checks.flag("ema", ema)
        self.ema_decay = checks.number("ema_decay", checks.positive("ema_decay", ema_decay), 0, 1)
        self.per_channel = checks.flag("per_channel", per_channel)
        self.channel_axis = checks.whole("channel_axis", channel_axis, 0)
        self.num_channels = checks.whole("num_channels", num_channels)
        self.num_bits = checked_bits(num_bits)
        self.symmetric = checks.flag("symmetric", symmetric)
        self.narrow_range = checks.flag("narrow_range", narrow_range)
        self.quant_delay = checks.whole("quant_delay", quant_delay, 0)
        low, high = self._limits(min_init, max_init)
        self.minq = Parameter(Tensor(low), "quant_min", requires_grad=False)
        self.maxq = Parameter(Tensor(high), "quant_max", requires_grad=False)
        # No Parameter, because MindSpore's checkpoints have no such entry. The sidecar holds it.
        self._calls = State(np.zeros((), np.int32))

    def _limits(self, min_init: Any, max_init: Any) -> tuple[Any, Any]:
        low, high = self._limit("min_init", min_init), self._limit("max_init", max_init)
        if not np.all(low < high):
            raise bad_value(f"'min_init' must be below 'max_init', but {min_init} >= {max_init}")
        return low, high

    def _limit(self, name: str, given: Any) -> Any:
        count = self.num_channels if self.per_channel else 1
        values = np.asarray(given)
        if values.dtype.kind not in "iuf":
            raise bad_type(f"'{name}' must be a number, not {given!r}")
        if values.size not in (1, count) or not np.isfinite(values).all():
            raise bad_value(f"'{name}' must be finite, and one number or {count}, not {given}")
        return np.resize(values, count).astype(np.float32)

    def construct(self, x: Tensor, *, folds: bool = False) -> Tensor:
        if not x._type.dtype.is_float:
            raise bad_type(f"{self.cls_name} needs floats, not {x._type}")
        if self.per_channel and x.shape[:1] != self.minq.shape:
            raise bad_value(f"num_channels={self.num_channels} does not match axis 0 of {x._type}")
        delay = min(self.quant_delay, _LARGEST_COUNT) if self.training else 0
        learned = self.mode == LEARNED
        mark = ops.Quantizer(
            bits=self.num_bits,
            symmetric=self.symmetric and not self.neg_trunc,
            learned=learned,
            narrow=self.narrow_range,
            axis=0 if self.per_channel else -1,
            training=self.training,
            share=self.ema_decay if self.ema and not learned else 1.0,
            delay=delay,
            folds=folds,
        )
        calls = read_state(self._calls, "calls") if delay else Known(np.zeros((), np.int32))
        wide = ops.cast(x._read(), DType.F32)
        y, low, high, calls = mark.emit(wide, self.minq._read(), self.maxq._read(), calls)
        if self.training and not self.neg_trunc:
            self.minq._write(low)
        if self.training and not learned:
            self.maxq._write(high)
        if delay:
            write_state(self._calls, calls, "calls")
        return wrap(ops.cast(y, x._type.dtype))

    def extend_repr(self) -> str:
        names = "num_bits", "symmetric", "narrow_range", "ema", "per_channel", "quant_delay"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class _TopLevel(Parameter):
    """A learned grid's highest level. A checkpoint holds it, and so sets the number of bits."""

    def __init__(self, owner: FakeQuantWithMinMax) -> None:
        self._quantizer = owner
        level = Tensor([self.of(owner.num_bits)], mstype.float32)
        super().__init__(level, "quant_max", requires_grad=False)

    def of(self, bits: int) -> int:
        return (1 << (bits if self._quantizer.neg_trunc else bits - 1)) - 1

    def assign_value(self, value: Any) -> Self:
        grids = {self.of(bits): bits for bits in LEARNED_BITS}
        level = Tensor(value).item()
        if level not in grids:
            raise bad_value(f"'{self.name}' must be one of {list(grids)}, not {level}")
        self._quantizer.num_bits = grids[level]
        return super().assign_value(value)


class FakeQuantWithMinMaxObserver(FakeQuantWithMinMax):
    """With `mode="LEARNED_SCALE"` the optimizer moves `maxq`, and the data does not."""

    def __init__(
        self,
        min_init: Any = -6,
        max_init: Any = 6,
        ema: bool = False,
        ema_decay: float = 0.999,
        per_channel: bool = False,
        channel_axis: int = 1,
        num_channels: int = 1,
        quant_dtype: QuantDtype = QuantDtype.INT8,
        symmetric: bool = False,
        narrow_range: bool = False,
        quant_delay: int = 0,
        neg_trunc: bool = False,
        mode: str = "DEFAULT",
    ) -> None:
        learned = checks.choice("mode", mode, MODES) == LEARNED
        if checks.flag("neg_trunc", neg_trunc) and not learned:
            raise bad_value(f"'neg_trunc' needs mode='{LEARNED}'")
        channels = per_channel, channel_axis, num_channels
        grid = 8 if learned else bits_of(quant_dtype), symmetric, narrow_range
        super().__init__(min_init, max_init, ema, ema_decay, *channels, *grid, quant_delay)
        self.quant_dtype = quant_dtype
        if learned:
            self.mode, self.neg_trunc = LEARNED, neg_trunc
            self._learn()

    def _learn(self) -> None:
        if not self.symmetric or self.narrow_range == self.neg_trunc:
            raise bad_value(
                f"mode='{LEARNED}' needs 'symmetric', and either 'narrow_range' or 'neg_trunc'"
            )
        self.minq = Parameter(self.minq, "minq")
        self.maxq = Parameter(self.maxq, "maxq")
        self.quant_max = _TopLevel(self)
        self.reset(self.quant_dtype, self.min_init, self.max_init)

    def reset(
        self, quant_dtype: QuantDtype = QuantDtype.INT8, min_init: Any = -6, max_init: Any = 6
    ) -> None:
        """Starts a learned range again."""
        if self.mode != LEARNED:
            raise bad_value(f"only a quantizer with mode='{LEARNED}' can be reset")
        bits, min_init = bits_of(quant_dtype, learned=True), 0 if self.neg_trunc else min_init
        low, high = self._limits(min_init, max_init)
        self.quant_dtype, self.min_init, self.max_init = quant_dtype, min_init, max_init
        self.minq.set_data(Tensor(low))
        self.maxq.set_data(Tensor(high))
        self.quant_max.set_data(self.quant_max.of(bits))

    def _fit(self, weight: Parameter, norm: Any, quant_dtype: QuantDtype | None = None) -> None:
        """Starts a learned range from a layer's weights, and the batch norm that follows it."""
        dtype = quant_dtype or self.quant_dtype
        limits = clipping.limits_for(weight, norm, dtype.num_bits, self.per_channel)
        self.reset(dtype, [-x for x in limits], limits)

    @classmethod
    def partial_init(cls, **settings: Any) -> Callable[..., Self]:
        return functools.partial(cls, **settings)


publish(globals())
