"""Rounding to a grid: the marks that frontends emit, and the op that the passes make of them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import (
    Array,
    CompositeOp,
    DType,
    Gradients,
    Node,
    TensorType,
    Value,
    register_op,
)
from gradloom.compiler.ir.types import other_axes
from gradloom.compiler.ops.elementwise import (
    Clamp,
    Floor,
    cast,
    maximum,
    minimum,
    select,
    stop_gradient,
)
from gradloom.compiler.ops.normalization import BatchNorm, BatchNormInference, Normalization
from gradloom.compiler.ops.reduction import ReduceExtreme, ReduceMax, ReduceMin, reduce_sum
from gradloom.compiler.ops.shape import along, full, reshape
from gradloom.compiler.ops.type_rules import float_dtype, require, require_axes

BITS = (4, 7, 8)
LEARNED_BITS = tuple(range(2, 9))


class Grid(NamedTuple):
    """The multiples of `step` from `first` to `last`. Each has the shape of the range."""

    width: Any
    """The range's length, or 1 if it is empty."""
    step: Any
    first: Any
    last: Any


class _Arithmetic(NamedTuple):
    """The rules are written once, for arrays and for graph values."""

    select: Any
    maximum: Any
    floor: Any
    clamp: Any


_ON_ARRAYS = _Arithmetic(np.where, np.maximum, np.floor, np.clip)
_ON_VALUES = _Arithmetic(select, maximum, Floor(), Clamp())


@dataclass(frozen=True)
class Rounding(CompositeOp):
    bits: int = 8
    symmetric: bool = False
    narrow: bool = False
    """Whether the grid has one level fewer."""
    axis: int = -1
    """The axis that has a range for each position, or -1 if one range serves the whole tensor."""
    integer: bool = False
    """Asks lower-to-int8 to compute with the levels themselves."""
    learned: bool = False
    """Only the range's upper end counts, and it has a gradient. The other is its negative, or 0."""

    @property
    def steps(self) -> int:
        return (1 << self.bits) - 1 - self.narrow

    @property
    def rounding(self) -> dict[str, Any]:
        names = "bits", "symmetric", "narrow", "axis", "integer", "learned"
        return {name: getattr(self, name) for name in names}

    def _check(self, x: TensorType, low: TensorType, high: TensorType) -> None:
        allowed = LEARNED_BITS if self.learned else BITS
        require(self.bits in allowed, f"the number of bits must be one of {allowed}")
        require(
            not self.learned or self.symmetric == self.narrow,
            "a learned range is both symmetric and narrow, or neither",
        )
        require_axes(x, [self.axis] * (self.axis != -1))
        float_dtype(x, low, high)
        count = 1 if self.axis == -1 else x.shape[self.axis]
        require(low.shape == high.shape == (count,), f"the range needs vectors of length {count}")

    def grid(self, low: Any, high: Any) -> Grid:
        """For arrays or values. Zero is always a level, and an empty range has no other."""
        do = _ON_VALUES if isinstance(low, Value) else _ON_ARRAYS
        if self.learned:  # A symmetric grid is the same if training has turned the end's sign.
            low = high if self.symmetric else high * 0
        width = do.maximum(-low, high) * 2 if self.symmetric else high - low
        wide = width > 0
        safe = do.select(wide, width, 1)
        if self.symmetric:
            below = safe * 0 + math.ceil(self.steps / 2)
        else:
            below = do.clamp(do.floor(-low / safe * self.steps + 0.5), 0, self.steps)
        first, last = (do.select(wide, level, 0) for level in (-below, self.steps - below))
        return Grid(safe, safe / self.steps, first, last)

    def spread(self, grid: Grid, rank: int) -> Grid:
        """Shaped to broadcast against a tensor."""
        if isinstance(grid.step, Value):
            shaped = (
                reshape(x, ()) if self.axis == -1 else along(x, self.axis, rank) for x in grid
            )
        else:
            shape = () if self.axis == -1 else (-1,) + (1,) * (rank - self.axis - 1)
            shaped = (x.reshape(shape) for x in grid)
        return Grid(*shaped)

    def position(self, x: Any, grid: Grid) -> Any:
        """x in steps. A symmetric range's ends are exact ties, which only a true division keeps."""
        if self.symmetric or self.learned or self.axis != -1:
            return x / grid.width * self.steps
        return x * (self.steps / grid.width)

    def level(self, x: Any, grid: Grid) -> Any:
        """The nearest level of a spread grid. Ties go up."""
        do = _ON_VALUES if isinstance(x, Value) else _ON_ARRAYS
        return do.clamp(do.floor(self.position(x, grid) + 0.5), grid.first, grid.last)


@register_op("fake_quant")
class FakeQuant(Rounding):
    """x rounded to the grid over [low, high], still as floats.

    The gradient passes straight through inside the range. As in MindSpore, it judges that by a grid
    of its own, which is symmetric and narrow only for symmetric ranges along an axis.
    """

    def infer(self, x: TensorType, low: TensorType, high: TensorType) -> TensorType:
        self._check(x, low, high)
        return x

    def reference(self, x: Array, low: Array, high: Array) -> Array:
        wide = [a.astype(np.promote_types(a.dtype, np.float32)) for a in (x, low, high)]
        return np.asarray(self.decompose(*wide), x.dtype)

    def decompose(self, x: Any, low: Any, high: Any) -> Any:
        grid = self.spread(self.grid(low, high), len(x.shape))
        return self.level(x, grid) * grid.step

    def gradient(self, node: Node, grad: Value) -> Gradients:
        x, low, high = node.inputs
        if self.learned:
            return self._learned_gradient(x, high, grad)
        told = self.symmetric and self.axis != -1
        judge = FakeQuant(self.bits, told, told, self.axis)
        grid = judge.spread(judge.grid(low, high), x.rank)
        position = judge.position(x, grid)
        return select((position >= grid.first) & (position <= grid.last), grad, 0), None, None

    def _learned_gradient(self, x: Value, high: Value, grad: Value) -> Gradients:
        """The end gets the rounding error inside the range, and 1 or -1 beyond it."""
        end = reshape(high, ()) if self.axis == -1 else along(high, self.axis, x.rank)
        ratio, top = x / end, self.steps // 2 if self.symmetric else self.steps
        inside = (ratio >= -int(self.symmetric)) & (ratio <= 1)
        error = Floor()(ratio * top + 0.5) / top - ratio
        terms = select(inside, grad * error, select(ratio > 1, grad, -grad))
        total = reduce_sum(terms, other_axes(x.rank, self.axis))
        return select(inside, grad, 0), None, reshape(total, high.shape)


@register_op("quantizer")
class Quantizer(Rounding):
    """A mark, which insert-fake-quant expands: fake-quant over a range that may follow the data.

    It takes x, the range's ends, and an i32 count of its calls in training. It gives the same four.
    """

    training: bool = False
    share: float = 1.0
    """This batch's weight in the range."""
    delay: int = 0
    """So many calls in training only follow the range, and leave x as it is."""
    folds: bool = False
    """x is a layer's weight, into which fold-batch-norm is to fold the batch norm that follows."""

    def infer(
        self, x: TensorType, low: TensorType, high: TensorType, calls: TensorType
    ) -> list[TensorType]:
        self._check(x, low, high)
        require(calls == TensorType(DType.I32), "the count of calls must be i32[]")
        require(0 < self.share <= 1 and 0 <= self.delay < 2**31, "bad share or delay")
        return [x, low, high, calls]

    def reference(self, x: Array, low: Array, high: Array, calls: Array) -> list[Array]:
        rounding = FakeQuant(**self.rounding)
        if not self.training:
            return [rounding.reference(x, low, high), low, high, calls]
        if self.learned:
            low = -high if self.symmetric else low
        else:
            axes = other_axes(x.ndim, self.axis)
            least, most = x.min(axes, initial=np.inf), x.max(axes, initial=-np.inf)
            low = np.minimum(self.follow(low, least.reshape(low.shape)), 0)
            high = np.maximum(self.follow(high, most.reshape(high.shape)), 0)
        y = x if calls < self.delay else rounding.reference(x, low, high)
        return [y, low, high, np.asarray(calls + (calls < self.delay), np.int32)]

    def follow(self, old: Any, batch: Any) -> Any:
        return batch if self.share == 1 else batch * self.share + old * (1 - self.share)

    def decompose(self, x: Value, low: Value, high: Value, calls: Value) -> list[Value]:
        rounding = FakeQuant(**self.rounding)
        if not self.training:
            return [rounding(x, low, high), low, high, calls]
        low, high = self._next_range(x, low, high)
        y = rounding(x, low, high)
        if not self.delay:
            return [y, low, high, calls]
        waiting = calls < self.delay
        return [select(waiting, x, y), low, high, calls + cast(waiting, DType.I32)]

    def _next_range(self, x: Value, low: Value, high: Value) -> tuple[Value, Value]:
        if self.learned:
            return -stop_gradient(high) if self.symmetric else low, high
        least, most = (
            reshape(self._extreme(kind, x), low.shape) for kind in (ReduceMin, ReduceMax)
        )
        return minimum(self.follow(low, least), 0), maximum(self.follow(high, most), 0)

    def _extreme(self, kind: type[ReduceExtreme], x: Value) -> Value:
        """Channel by channel first, because the kernel that makes x can do that as it goes."""
        kept = self.axis if self.axis != -1 else 1 if x.rank == 4 else x.rank - 1
        by_channel = kind(other_axes(x.rank, kept))(stop_gradient(x))
        return kind((0,))(by_channel) if self.axis == -1 and x.rank else by_channel

    def gradient(self, node: Node, *grads: Value | None) -> Gradients:
        raise UnsupportedError("a quantizer has a gradient only after the insert-fake-quant pass")


@register_op("batch_norm_folding")
class BatchNormFolding(Normalization):
    """A mark: a batch norm in training, which fold-batch-norm is to fold into the layer before it.

    The operands are x, gamma, beta, the moving mean and variance, and an i32[1] count of steps,
    which never falls during a run. The results are those of `batch_norm`, but once frozen it
    normalizes by the moving statistics, and returns them.
    """

    freeze: int = -1
    """The count at which it freezes, or -1 for never."""
    one_convolution: bool = False
    """Take the batch's statistics from the quantized layer, and not from a float copy of it."""
    unscaled_bias: bool = False
    """Leave the layer's bias unscaled when folding, as MindSpore does."""

    def infer(self, *inputs: TensorType) -> list[TensorType]:
        require(len(inputs) == 6, f"takes 6 operands, not {len(inputs)}")
        self._check(*inputs[:5])
        require(inputs[5] == TensorType(DType.I32, (1,)), "the count of steps must be i32[1]")
        require(-1 <= self.freeze < 2**31, "the count at which it freezes is out of range")
        return [inputs[0], inputs[1], inputs[1]]

    def reference(self, *inputs: Array) -> list[Array]:
        x, gamma, beta, mean, variance, step = inputs
        if self.freeze == 0 or 0 < self.freeze <= step[0]:
            return [self._normalized(x, gamma, beta, mean, variance), mean, variance]
        return BatchNorm(self.axis, self.epsilon).reference(x, gamma, beta)

    def moments(self, observed: Value, mean: Value, variance: Value, step: Value) -> list[Value]:
        """The statistics to normalize by."""
        if self.freeze == 0:
            return [mean, variance]
        ones = full(mean.type, 1)
        _, *batch = BatchNorm(self.axis, self.epsilon).emit(observed, ones, ones)
        if self.freeze < 0:
            return batch
        pairs = zip((mean, variance), batch, strict=True)
        return [select(step < self.freeze, new, moving) for moving, new in pairs]

    def decompose(self, *inputs: Value) -> list[Value]:
        """Unfolded."""
        x, gamma, beta, mean, variance, step = inputs
        moments = self.moments(x, mean, variance, step)
        return [BatchNormInference(self.axis, self.epsilon)(x, gamma, beta, *moments), *moments]

    def gradient(self, node: Node, *grads: Value | None) -> Gradients:
        raise UnsupportedError("a folding mark has a gradient only after the fold-batch-norm pass")
