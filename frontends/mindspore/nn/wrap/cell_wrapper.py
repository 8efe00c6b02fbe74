"""A network with its loss, and with its optimizer."""

import functools
from typing import Any

from gradloom.frontends.common.script.location import bad_type
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core import run_context
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parallel_context import ParallelMode
from gradloom.frontends.mindspore._core.parameters import Parameter, ParameterTuple
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.wrap.grad_reducer import DistributedGradReducer
from gradloom.frontends.mindspore.nn.wrap.micro_batches import _VirtualDatasetCell  # noqa: F401
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops.function.grad_func import _gradients
from gradloom.frontends.mindspore.parallel._serving import averaged_if_served


def _recorded(network: Any) -> Any:
    """So that a call and then its gradient share one forward pass."""
    return network.set_grad() if isinstance(network, Cell) else network


class WithLossCell(Cell):
    def __init__(self, backbone: Cell, loss_fn: Any) -> None:
        super().__init__(auto_prefix=False)
        self._backbone, self._loss_fn = backbone, loss_fn

    def construct(self, data: Any, label: Any) -> Any:
        return self._loss_fn(self._backbone(data), label)

    @property
    def backbone_network(self) -> Cell:
        return self._backbone


class WithEvalCell(Cell):
    def __init__(self, network: Cell, loss_fn: Any, add_cast_fp32: bool = False) -> None:
        super().__init__(auto_prefix=False)
        self._network, self._loss_fn, self.add_cast_fp32 = network, loss_fn, add_cast_fp32

    def construct(self, data: Any, label: Any) -> tuple[Any, Any, Any]:
        outputs = self._network(data)
        if self.add_cast_fp32:
            outputs, label = F.mixed_precision_cast(mstype.float32, (outputs, label))
        return self._loss_fn(outputs, label), outputs, label


class WithGradCell(Cell):
    def __init__(self, network: Cell, loss_fn: Any = None, sens: Any = None) -> None:
        super().__init__(auto_prefix=False)
        self.network_with_loss = network if loss_fn is None else WithLossCell(network, loss_fn)
        self.weights, self.sens = ParameterTuple(network.trainable_params()), sens

    def construct(self, *inputs: Any) -> tuple[Tensor, ...]:
        sens = 1 if self.sens is None else self.sens
        return _gradients(
            self.network_with_loss, inputs, {}, weights=self.weights, sens=sens
        ).by_weight


class TrainOneStepCell(Cell):
    def __init__(
        self, network: Cell, optimizer: Any, sens: Any = None, return_grad: bool = False
    ) -> None:
        super().__init__(auto_prefix=False)
        if not hasattr(optimizer, "parameters"):
            raise bad_type(f"expected an optimizer, not {type(optimizer).__name__}")
        self.network, self.optimizer = _recorded(network), optimizer
        # Set directly, so that checkpoints list the network's parameters in the network's order.
        vars(self)["weights"] = optimizer.parameters
        self.sens, self.return_grad = 1.0 if sens is None else sens, return_grad
        self.sense_flag = sens is not None
        self.grad = F.GradOperation(get_by_list=True, sens_param=True)
        self.grad_no_sens = F.GradOperation(get_by_list=True)
        self.parallel_mode = run_context.get_auto_parallel_context("parallel_mode")
        self.reducer_flag = self.parallel_mode in (
            ParallelMode.DATA_PARALLEL,
            ParallelMode.HYBRID_PARALLEL,
        )
        self.grad_reducer: Any = functools.partial(averaged_if_served, self.weights)
        if self.reducer_flag:
            self.mean = run_context.get_auto_parallel_context("gradients_mean")
            self.degree = run_context.get_auto_parallel_context("device_num")
            self.grad_reducer = DistributedGradReducer(self.weights, self.mean, self.degree)

    def _loss_and_gradients(self, inputs: Any, sens: Any) -> tuple[Any, tuple[Tensor, ...]]:
        found = _gradients(self.network, inputs, {}, weights=self.weights, sens=sens)
        return found.output, found.by_weight

    def construct(self, *inputs: Any) -> Any:
        return self._no_sens_impl(*inputs)

    def _no_sens_impl(self, *inputs: Any) -> Any:
        """Subclasses call it by this name, unless `sense_flag` is set."""
        loss, grads = self._loss_and_gradients(inputs, self.sens)
        grads = self.grad_reducer(grads)
        self.optimizer(grads)
        if self.return_grad:
            return loss, {x.name: grad for x, grad in zip(self.weights, grads, strict=True)}
        return loss


class ParameterUpdate(Cell):
    _takes_batches = False

    def __init__(self, param: Parameter) -> None:
        super().__init__(auto_prefix=False)
        self._param = param

    def construct(self, x: Tensor) -> Tensor:
        return F.assign(self._param, x)


class ForwardValueAndGrad(Cell):
    def __init__(
        self,
        network: Cell,
        weights: Any = None,
        get_all: bool = False,
        get_by_list: bool = False,
        sens_param: bool = False,
    ) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.weights = _recorded(network), weights
        self.get_all, self.get_by_list, self.sens_param = get_all, get_by_list, sens_param
        self.grad = F.GradOperation(get_all, get_by_list, sens_param)

    def construct(self, *inputs: Any) -> tuple[Any, Any]:
        value = self.network(*(inputs[:-1] if self.grad.sens_param else inputs))
        return value, self.grad(self.network, self.weights)(*inputs)


publish(globals())
