"""THOR: momentum on gradients that a Kronecker-factored Fisher matrix has conditioned."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradloom.frontends.common.compiled.control_flow import choose
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parallel_context import auto_parallel_context
from gradloom.frontends.mindspore._core.parameters import Parameter, ParameterTuple
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer import thor_layer
from gradloom.frontends.mindspore.nn.layer.normalization import LayerNorm
from gradloom.frontends.mindspore.nn.optim.optimizer import _is_data_parallel, _rate_at
from gradloom.frontends.mindspore.nn.optim.rules import Momentum
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops import operations as P

_BLOCK = 128
"""Only blocks of this size along a factor's diagonal are inverted."""


def _block_shape(size: int, block: int = _BLOCK) -> tuple[int, int, int]:
    side = min(size, block)
    return -(-size // side), side, side


def _inverse_blocks(matrix: Tensor, damping: Tensor, shape: Sequence[int]) -> Tensor:
    count, side, _ = shape
    spare = count * side - matrix.shape[0]
    padded = F.pad(matrix, (0, spare, 0, spare))
    blocks = F.stack([padded[n : n + side, n : n + side] for n in range(0, count * side, side)])
    # The rows that fill the last block are apart from the rest, and must not make it singular.
    filling = Tensor(np.arange(count * side).reshape(count, side, 1) >= matrix.shape[0])
    identity = Tensor(np.eye(side, dtype=np.float32))
    return F.inverse(blocks + identity * F.where(filling, 1.0, F.sqrt(damping)))


def _times_blocks(blocks: Tensor, matrix: Tensor) -> Tensor:
    (count, side, _), (rows, columns) = blocks.shape, matrix.shape
    padded = F.reshape(F.pad(matrix, (0, 0, 0, count * side - rows)), (count, side, columns))
    return F.reshape(F.matmul(blocks, padded), (-1, columns))[:rows]


def _over_ranks(x: Tensor) -> Tensor:
    if not _is_data_parallel():
        return x
    context = auto_parallel_context()
    return P.AllReduce()(x) / (context.get("device_num") if context.get("gradients_mean") else 1)


def _held(name: str, shapes: Sequence[tuple[int, ...]]) -> ParameterTuple:
    zeros = (np.zeros(shape, np.float32) for shape in shapes)
    return ParameterTuple(Parameter(x, f"{name}_{n}", False) for n, x in enumerate(zeros))


class ThorGpu(Momentum):
    """The factors are inverted on the first step, and after that once in `frequency` steps."""

    def __init__(
        self,
        net: Cell,
        learning_rate: Any,
        damping: Any,
        momentum: float,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
        batch_size: int = 32,
        use_nesterov: bool = False,
        decay_filter: Callable[[Parameter], bool] = lambda parameter: True,
        split_indices: Sequence[int] | None = None,
        enable_clip_grad: bool = False,
        frequency: int = 100,
    ) -> None:
        """`split_indices` only groups the collectives."""
        weights = net.trainable_params()
        super().__init__(weights, learning_rate, momentum, weight_decay, loss_scale, use_nesterov)
        self.batch_size = checks.whole("batch_size", batch_size)
        self.frequency = checks.whole("frequency", frequency, 2)
        self.enable_clip_grad = checks.flag("enable_clip_grad", enable_clip_grad)
        self.damping = F.reshape(Tensor(damping, mstype.float32), (-1,))
        self.decay_flags = tuple(bool(decay_filter(x)) for x in weights)
        layers = {id(getattr(x, x._trained)): x for x in thor_layer._convert(net)}
        norms = (x for _, x in net.cells_and_names() if isinstance(x, LayerNorm))
        normed = {id(x) for norm in norms for x in norm.trainable_params()}
        self._normed = tuple(n for n, x in enumerate(weights) if id(x) in normed)
        self._factored = tuple(n for n, x in enumerate(weights) if id(x) in layers)
        # Set directly, so that the layers stay the network's.
        vars(self)["_layers"] = tuple(layers[id(weights[n])] for n in self._factored)
        shapes = list(map(self._factor_shapes, self._layers))
        self.matrix_a = _held("matrix_a_inv", [a for a, _ in shapes])
        self.matrix_g = _held("matrix_g_inv", [g for _, g in shapes])

    @staticmethod
    def _factor_shapes(layer: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
        a, g, *_ = layer._statistic_shapes()
        if len(a) == 1:
            return a, _block_shape(g[0], g[0])
        return _block_shape(a[0]), _block_shape(g[0])

    def get_frequency(self) -> int:
        return self.frequency

    def _invert(self, damping: Tensor) -> None:
        for layer, of_a, of_g in zip(self._layers, self.matrix_a, self.matrix_g, strict=True):
            a, g, *counts = layer._statistics()
            a_count, g_count = counts or (1, 1)
            if a.ndim == 1:
                a = 1 / (a / self.batch_size + F.sqrt(damping))
            else:
                a = _inverse_blocks(a, damping / a_count, of_a.shape)
            # The gradients are of a mean over the batch, and carry the loss scale.
            g = g * (self.batch_size / self.loss_scale) ** 2
            g = _inverse_blocks(g, damping / g_count, of_g.shape)
            F.assign(of_a, _over_ranks(a / a_count**0.5))
            F.assign(of_g, _over_ranks(g / a_count**0.5))

    def _prepared(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        grads, step = list(self.scale_grad(gradients)), F.reshape(self.global_step, ())
        damping = _rate_at(self.damping, step) if self.damping.size > 1 else self.damping[0]
        choose(step % self.frequency == 0, lambda: self._invert(damping), lambda: None)
        for n, a, g in zip(self._factored, self.matrix_a, self.matrix_g, strict=True):
            grad = F.reshape(F.cast(grads[n], mstype.float32), (grads[n].shape[0], -1))
            if a.ndim == 1:
                grad = F.matmul(a[:, None] * grad, g[0])
            else:
                grad = _times_blocks(a, _times_blocks(g, grad).T).T
            grads[n] = F.reshape(grad, grads[n].shape)
        for n in self._normed:
            grads[n] = grads[n] / (F.square(grads[n]) / self.batch_size + F.sqrt(damping))
        decayed = self._decayed(grads, 1)
        if not self.enable_clip_grad:
            return decayed
        return [x / F.maximum(F.sqrt(F.sum(F.square(x))), 1) for x in decayed]


thor = ThorGpu

publish(globals())
