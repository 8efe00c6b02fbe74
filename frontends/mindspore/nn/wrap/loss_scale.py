"""Training with a loss scale, skipping the steps whose gradients overflow."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradloom.frontends.common.arrays.elementwise import predicates
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing.gradients import tracing_frame
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.wrap.cell_wrapper import TrainOneStepCell
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops import operations as P
from gradloom.frontends.mindspore.ops.composite import HyperMap, MultitypeFuncGraph
from gradloom.frontends.mindspore.ops.operations.comm_ops import AllReduce, ReduceOp
from gradloom.frontends.mindspore.parallel._serving import is_served

_grad_scale = MultitypeFuncGraph("grad_scale")
_grad_scale.register("Tensor", "Tensor")(lambda scale, grad: grad * F.cast(1 / scale, grad.dtype))


class FixedLossScaleUpdateCell(Cell):
    def __init__(self, loss_scale_value: float) -> None:
        super().__init__()
        self.loss_scale_value = checks.positive("loss_scale_value", loss_scale_value)

    def get_loss_scale(self) -> float:
        return self.loss_scale_value

    def construct(self, loss_scale: Parameter, overflow: Tensor) -> Tensor:
        return overflow


class DynamicLossScaleUpdateCell(FixedLossScaleUpdateCell):
    def __init__(self, loss_scale_value: float, scale_factor: float, scale_window: int) -> None:
        super().__init__(loss_scale_value)
        self.scale_factor = checks.positive("scale_factor", scale_factor)
        self.scale_window = checks.whole("scale_window", scale_window)
        self.cur_iter = Parameter(np.int32(1), "current_iterator_step", requires_grad=False)
        self.last_overflow_iter = Parameter(np.int32(0), "last_overflow_iterator_step", False)

    def construct(self, loss_scale: Parameter, overflow: Tensor) -> Tensor:
        failed = F.reshape(overflow, ())
        grows = ~failed & (self.cur_iter - self.last_overflow_iter >= self.scale_window)
        grown = F.select(grows, loss_scale * self.scale_factor, loss_scale)
        F.assign(loss_scale, F.select(failed, F.maximum(loss_scale / self.scale_factor, 1), grown))
        F.assign(
            self.last_overflow_iter,
            F.select(failed | grows, self.cur_iter, self.last_overflow_iter),
        )
        F.assign_add(self.cur_iter, 1)
        return overflow


class TrainOneStepWithLossScaleCell(TrainOneStepCell):
    """Gives the loss, whether the step was skipped, and the scale that it used."""

    def __init__(
        self, network: Cell, optimizer: Any, scale_sense: Any = None, scale_update_cell: Any = None
    ) -> None:
        super().__init__(network, optimizer)
        given = scale_update_cell if scale_sense is None else scale_sense
        if not isinstance(given, Cell | Tensor):
            raise bad_type(f"'scale_sense' must be an update cell or a Tensor, not {given!r}")
        self.loss_scaling_manager = given if isinstance(given, Cell) else None
        scale = Tensor(given.get_loss_scale() if isinstance(given, Cell) else given, mstype.float32)
        if scale.numel() != 1:
            raise bad_value(f"'scale_sense' must have one element, not {scale._type}")
        self.scale_sense = Parameter(scale, "scale_sense", requires_grad=False)
        self.hyper_map, self.is_distributed = HyperMap(), self.reducer_flag
        # Subclasses that check for overflow themselves use these.
        self.base, self.gpu_target = Tensor(1, mstype.float32), False
        self.less_equal, self.reduce_sum, self.allreduce = P.LessEqual(), P.ReduceSum(), AllReduce()

    def set_sense_scale(self, sens: Tensor) -> None:
        self.scale_sense.set_data(sens)

    def start_overflow_check(self, pre_cond: Any, compute_input: Any) -> tuple[Any, Any]:
        return False, compute_input

    def get_overflow_status(self, status: Any, compute_output: Sequence[Tensor]) -> Tensor:
        """All ranks skip a step or none does, even if only a local gradient overflows."""
        overflow: Tensor = ~operation(predicates.all_finite)(list(compute_output))
        is_shared = self.is_distributed or is_served(self.weights)
        return AllReduce(ReduceOp.MAX)(overflow) if is_shared else overflow

    def process_loss_scale(self, overflow: Tensor) -> Any:
        manager = self.loss_scaling_manager
        return overflow if manager is None else manager(self.scale_sense, overflow)

    def construct(self, *inputs: Any) -> tuple[Any, Tensor, Tensor]:
        scale = Tensor(self.scale_sense)
        loss, grads = self._loss_and_gradients(inputs, scale)
        grads = self.grad_reducer(tuple(_grad_scale(F.reshape(scale, ()), x) for x in grads))
        overflow = self.get_overflow_status(None, grads)
        skips = F.reshape(self.process_loss_scale(overflow), ())
        with tracing_frame().writing_only_if((~skips)._value):
            self.optimizer(grads)
        return loss, overflow, scale


publish(globals())
