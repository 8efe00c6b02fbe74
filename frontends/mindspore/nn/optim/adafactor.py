"""Adafactor, which keeps a matrix's mean squares by row and by column."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Shape, Value
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.training import update_rules
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parameters import Parameter, ParameterTuple
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.optim.optimizer import Optimizer, _like, _scalar
from gradloom.frontends.mindspore.ops import function as F


class AdaFactor(Optimizer):
    def __init__(
        self,
        params: Any,
        learning_rate: Any = None,
        eps: tuple[float, float] = (1e-30, 1e-3),
        clip_threshold: float = 1.0,
        decay_rate: float = 0.8,
        beta1: float | None = 0.9,
        weight_decay: Any = 0.0,
        scale_parameter: bool = True,
        relative_step: bool = True,
        warmup_init: bool = False,
        compression: bool = False,
        loss_scale: float = 1.0,
    ) -> None:
        if relative_step == (learning_rate is not None):
            raise bad_value("give exactly one of 'learning_rate' and relative_step=True")
        if warmup_init and not relative_step:
            raise bad_value("warmup_init=True needs relative_step=True")
        super().__init__(0.0 if relative_step else learning_rate, params, weight_decay, loss_scale)
        self.eps = checks.number("eps[0]", eps[0]), checks.number("eps[1]", eps[1])
        self.clip_threshold = checks.positive("clip_threshold", clip_threshold)
        self.decay_rate = checks.number("decay_rate", decay_rate)
        self.beta1 = checks.number("beta1", beta1 or 0, 0, 1)
        self.scale_parameter, self.relative_step = scale_parameter, relative_step
        self.warmup_init, self.compression = warmup_init, compression
        self.decay_flags = (True,) * self.param_length
        self._make_slots(np.float16 if compression else np.float32)
        self.step = _scalar("afactor_step", [0])

    def _make_slots(self, dtype: type) -> None:
        """Those that a weight's rank has no use for hold one element, as in MindSpore's files."""

        def slots(prefix: str, shapes: list[Shape]) -> ParameterTuple:
            pairs = zip(self.parameters, shapes, strict=True)
            return ParameterTuple(
                Parameter(np.zeros(shape, dtype), f"{prefix}{x.name}", False) for x, shape in pairs
            )

        shapes = [x.shape for x in self.parameters]
        self.exp_avg = slots("exp_avg.", shapes if self.beta1 else [(1,)] * len(shapes))
        rows = [x[:-1] if len(x) > 1 else (1,) for x in shapes]
        columns = [x[:-2] + x[-1:] if len(x) > 1 else (1,) for x in shapes]
        self.exp_avg_sq_row = slots("exp_avg_sq_row_", rows)
        self.exp_avg_sq_col = slots("exp_avg_sq_col_", columns)
        self.exp_avg_sq = slots("exp_avg_sq_", [(1,) if len(x) > 1 else x for x in shapes])

    def _slots(self) -> Sequence[ParameterTuple]:
        return [self.exp_avg, self.exp_avg_sq_row, self.exp_avg_sq_col, self.exp_avg_sq]

    def _prepared(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.scale_grad(gradients)

    def _step_sizes(self, rates: list[Tensor]) -> list[Tensor]:
        count = F.cast(F.assign_add(self.step, 1)[0], mstype.float32)
        relative = F.minimum(F.rsqrt(count), count * 1e-6 if self.warmup_init else 1e-2)
        return [relative] * len(rates) if self.relative_step else rates

    def _update(
        self, n: int, rate: Value, weight: Value, grad: Value, *slots: Value
    ) -> Sequence[Value]:
        mean, rows, columns, square = (ops.cast(x, weight.dtype) for x in slots)
        decay = 1 - ops.Pow()(_like(self.step[0], weight), -self.decay_rate)
        if weight.rank > 1:
            step, rows, columns = update_rules.factored_direction(
                grad, rows, columns, decay, self.eps[0]
            )
        else:
            square = update_rules.moving_average(square, grad * grad + self.eps[0], decay)
            step = grad * ops.rsqrt(square)
        if self.scale_parameter:
            rate = rate * ops.maximum(update_rules.root_mean_square(weight), self.eps[1])
        clipping = ops.maximum(update_rules.root_mean_square(step) / self.clip_threshold, 1)
        step = rate * step / clipping
        if self.beta1:
            step = mean = update_rules.moving_average(mean, step, self.beta1)
        return weight - step - rate * self._shrinkage(n, weight), mean, rows, columns, square


publish(globals())
