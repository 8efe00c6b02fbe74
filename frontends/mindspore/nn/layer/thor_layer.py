"""Layers that keep the second moments of their inputs and of their results' gradients, for THOR."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gradloom.compiler.ir import Value
from gradloom.frontends.common.script.location import unsupported
from gradloom.frontends.common.tracing.gradients import measuring_gradient
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor, wrap
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer.basic import Dense
from gradloom.frontends.mindspore.nn.layer.conv import Conv2d
from gradloom.frontends.mindspore.nn.layer.embedding import Embedding
from gradloom.frontends.mindspore.ops import function as F


def _rows(x: Tensor) -> Tensor:
    return F.cast(F.reshape(x, (-1, x.shape[-1])), mstype.float32)


def _moments(rows: Tensor, count: Any) -> Any:
    return F.matmul(rows.T, rows) / count


class _Measured(Cell):
    _names: tuple[str, ...] = "matrix_a", "matrix_g"
    """Of the inputs' moments and the gradients', as in MindSpore's checkpoints."""
    _trained = "weight"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._add_statistics()

    def _add_statistics(self) -> None:
        prefix = getattr(self, self._trained).name.removesuffix(self._trained)
        for name, shape in zip(self._names, self._statistic_shapes(), strict=True):
            setattr(self, name, Parameter(np.zeros(shape, np.float32), prefix + name, False))

    def _statistics(self) -> list[Parameter]:
        return [getattr(self, name) for name in self._names]

    def _measured(self, y: Tensor, measure: Callable[[Tensor], tuple[Any, ...]]) -> Any:
        """All is measured in the backward pass, so that inference costs no more."""

        def on_values(grad: Value) -> list[Value]:
            return [x._read() for x in measure(wrap(grad))]

        return wrap(
            measuring_gradient(y._read(), [x._state for x in self._statistics()], on_values)
        )


class DenseThor(_Measured, Dense):
    def _statistic_shapes(self) -> list[tuple[int, ...]]:
        return [(self.in_channels,) * 2, (self.out_channels,) * 2]

    def construct(self, x: Tensor) -> Any:
        def measure(grad: Tensor) -> tuple[Tensor, Tensor]:
            # MindSpore divides the inputs' sums by their width, and its dampings are tuned to that.
            grad = _rows(grad)
            return _moments(_rows(x), self.in_channels), _moments(grad, grad.shape[0])

        y = self._measured(F.dense(x, self.weight, self.bias if self.has_bias else None), measure)
        return y if self.activation is None else self.activation(y)


class Conv2dThor(_Measured, Conv2d):
    """The moments are over the places of the batch's mean image."""

    _names = "matrix_a_cov", "matrix_g_cov", "a_normalizer", "g_normalizer"

    def _statistic_shapes(self) -> list[tuple[int, ...]]:
        if self.group != 1 or self.data_format != "NCHW":
            raise unsupported("THOR for a convolution that has groups, or is NHWC")
        return [(self.weight.size // self.out_channels,) * 2, (self.out_channels,) * 2, (1,), (1,)]

    def _patches(self, image: Tensor) -> Any:
        """A row for each place. As in MindSpore, the padding is "same" whatever the layer's is."""
        taps = np.eye(math.prod(self.kernel_size), dtype=np.float32)
        pickers = Tensor(taps.reshape(-1, 1, *self.kernel_size))
        picked = F.conv2d(image[:, None], pickers, None, self.stride, "same", 0, self.dilation)
        return F.reshape(picked, (self.in_channels * len(taps), -1)).T

    def construct(self, x: Tensor) -> Any:
        def measure(grad: Tensor) -> tuple[Tensor, ...]:
            image, grad = (F.mean(F.cast(part, mstype.float32), 0) for part in (x, grad))
            both = self._patches(image), F.reshape(grad, (self.out_channels, -1)).T
            counts = (F.full((1,), rows.shape[0], dtype=mstype.float32) for rows in both)
            return *(_moments(rows, rows.shape[0]) for rows in both), *counts

        return self._measured(super().construct(x), measure)


class EmbeddingThor(_Measured, Embedding):
    """Its inputs are one-hot, so their moments are a diagonal of counts."""

    _trained = "embedding_table"

    def _statistic_shapes(self) -> list[tuple[int, ...]]:
        return [(self.vocab_size,), (self.embedding_size,) * 2]

    def construct(self, ids: Tensor) -> Any:
        def measure(grad: Tensor) -> tuple[Tensor, Tensor]:
            flat, grad = F.reshape(ids, (-1,)) % self.vocab_size, _rows(grad)
            ones = F.ones(flat.shape, mstype.float32)
            counts = F.unsorted_segment_sum(ones, flat, self.vocab_size)
            return counts, _moments(grad, grad.shape[0])

        return self._measured(super().construct(ids), measure)


_MEASURED = {Dense: DenseThor, Conv2d: Conv2dThor, Embedding: EmbeddingThor}


def _convert(net: Cell) -> list[Any]:
    """Make the trained layers of those three kinds measure. They stay the same objects."""
    layers = []
    for _, cell in net.cells_and_names():
        kind = next((new for old, new in _MEASURED.items() if isinstance(cell, old)), None)
        if kind is None or not getattr(cell, kind._trained).requires_grad:
            continue
        if not isinstance(cell, _Measured):
            if type(cell) not in _MEASURED:
                raise unsupported(f"THOR for {type(cell).__name__}, which is a subclass of a layer")
            object.__setattr__(cell, "__class__", kind)
            cell._add_statistics()
        layers.append(cell)
    return layers


publish(globals())
