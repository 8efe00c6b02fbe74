"""What all optimizers share: parameter groups, learning rates, decay and loss scale."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value
from gradloom.frontends.common.tracing.trace import on_host
from gradloom.frontends.mindspore._core import checks, run_context
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.former_names import make_distinct
from gradloom.frontends.mindspore._core.lookups import lookups_in, row_uses
from gradloom.frontends.mindspore._core.parameters import Parameter, ParameterTuple
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.layer.container import CellList
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops import operations as P
from gradloom.frontends.mindspore.ops.composite import HyperMap, Map
from gradloom.frontends.mindspore.parallel._serving import averaged_if_served
from gradloom.runtime.state.served import ServedState
from gradloom.runtime.system.job import current_job

_GROUP_KEYS = ("params", "lr", "weight_decay", "order_params", "grad_centralization")


@operation
def _rate_at(rates: Value, step: Value) -> Value:
    last, index = rates.shape[0] - 1, ops.reshape(step, ())
    message = f"the learning-rate schedule has only {last + 1} steps; its last rate is kept"
    ops.Check(message, fatal=False).emit(index <= last)
    return ops.reshape(ops.Gather()(rates, ops.minimum(index, last)), step.shape)


def _scalar(name: str, value: Any) -> Parameter:
    return Parameter(np.array(value, np.float32), name, requires_grad=False)


def _like(x: Any, weight: Value) -> Value:
    return (
        ops.cast(x._read(), weight.dtype)
        if isinstance(x, Tensor)
        else ops.constant(x, weight.dtype)
    )


class _Setting(Tensor):
    """A decay or a beta, which scripts find as a tensor. The built-in rules fold in its number.

    Scripts find a decay with the loss scale in it, to add to gradients that still have that too.
    """

    def __init__(self, number: float, scale: float = 1) -> None:
        super().__init__(np.float32(number * scale))
        self.number = number


def _plain(setting: Any) -> Any:
    return setting.number if isinstance(setting, _Setting) else setting


def _is_zero(decay: Any) -> bool:
    return isinstance(_plain(decay), int | float) and not _plain(decay)


def _uses(weight: Parameter, grad: Tensor) -> Tensor:
    """How often each row was looked up, shaped to broadcast.

    A gradient that was made elsewhere, or accumulated, counts once for each row that it has.
    """

    @operation
    def count(grad: Value) -> Value:
        has = ops.cast(~ops.equal(grad, 0), DType.F32)
        uses = ops.ReduceMax(tuple(range(1, grad.rank)))(has)
        # A script that sums its gradients by hand leaves the other ranks' lookups unknown.
        is_known = lookups_in(weight).is_reduced or not _is_data_parallel()
        if is_known and (looked_up := row_uses(weight)):
            uses = ops.maximum(uses, looked_up)
        return ops.along(ops.cast(uses, weight._type.dtype), 0, grad.rank)

    return count(grad)


def _is_data_parallel() -> bool:
    mode = run_context.get_auto_parallel_context("parallel_mode")
    return current_job().size > 1 and mode == run_context.ParallelMode.DATA_PARALLEL


class _IteratorLearningRate(Cell):
    """A rate for each step."""

    def __init__(self, rates: Tensor, name: str) -> None:
        super().__init__()
        self.learning_rate = Parameter(rates, name, requires_grad=False)

    def construct(self, global_step: Tensor) -> Tensor:
        return _rate_at(self.learning_rate, global_step)


def _rate(given: Any, name: str) -> Parameter | Cell:
    """A parameter for a constant rate, and a cell for one that depends on the step."""
    if isinstance(given, Cell):
        return given
    if isinstance(given, str) or not isinstance(given, Iterable | int | float | np.number):
        raise bad_type(f"a learning rate cannot be made from {type(given).__name__}")
    if isinstance(given, Iterable) and not isinstance(given, Tensor | np.ndarray):
        given = [float(rate) for rate in given]
    rates = Tensor(given, mstype.float32)
    if rates.ndim > 1 or not rates.numel():
        raise bad_value(f"a learning rate must be a number or a list of them, not {rates._type}")
    if rates.ndim:
        return _IteratorLearningRate(rates, name)
    checks.number("learning_rate", float(rates))
    return Parameter(rates, name, requires_grad=False)


def _as_groups(items: list[Any]) -> tuple[list[dict[str, Any]], list[Parameter]]:
    """Checked groups with lists for their parameters, and the parameters in order."""
    groups, order = [], None
    for item in items:
        if not isinstance(item, dict):
            raise bad_type("give an optimizer either parameters or groups, not both")
        if unknown := [key for key in item if key not in _GROUP_KEYS]:
            raise _UnknownKeyError(f"a parameter group cannot have the key '{unknown[0]}'")
        if "order_params" in item:
            order = list(ParameterTuple(item["order_params"]))
        elif members := list(ParameterTuple(item.get("params", ()))):
            groups.append({**item, "params": members})
        else:
            raise bad_value("a parameter group is empty")
    listed = [parameter for group in groups for parameter in group["params"]]
    if order is not None and sorted(map(id, order)) != sorted(map(id, listed)):
        raise bad_value("'order_params' must hold exactly the parameters of the groups")
    return groups, listed if order is None else order


def _working_type(weight: Parameter) -> mstype.Type:
    """In 16 bits an epsilon or a squared gradient would be 0."""
    return mstype.float32 if weight._type.dtype.is_narrow_float else weight.dtype


def _require_gradients(gradients: Sequence[Tensor], weights: Sequence[Parameter]) -> None:
    if not isinstance(gradients, tuple | list) or len(gradients) != len(weights):
        raise bad_value(f"this optimizer needs a tuple of {len(weights)} gradients")
    for grad, weight in zip(gradients, weights, strict=True):
        if not hasattr(grad, "shape"):
            raise bad_type(f"the gradient of '{weight.name}' must be a tensor, not {grad!r}")
        if grad.shape != weight.shape:
            raise bad_value(f"'{weight.name}' is {weight._type}, but its gradient {grad._type}")


class _UnknownKeyError(GradloomError, KeyError):
    __str__ = Exception.__str__


class Optimizer(Cell):
    """A script's subclass writes `construct`. The built-in ones give `_update` instead."""

    _takes_batches = False

    def __init__(
        self, learning_rate: Any, parameters: Any, weight_decay: Any = 0.0, loss_scale: float = 1.0
    ) -> None:
        super().__init__(auto_prefix=False)
        if not isinstance(parameters, Iterable) or isinstance(parameters, Tensor):
            raise bad_type(f"an optimizer needs a list of parameters, not {parameters!r}")
        items = list(parameters)
        if not items:
            raise bad_value("an optimizer needs at least one parameter")
        self.is_group = isinstance(items[0], dict)
        groups, ordered = _as_groups(items) if self.is_group else ([{"params": items}], items)
        group_of = {id(p): group for group in groups for p in group["params"]}
        if self.is_group and len(group_of) < sum(len(group["params"]) for group in groups):
            raise bad_usage("a parameter is in more than one group")
        weights = ParameterTuple(ordered)
        make_distinct(weights)
        self.loss_scale = checks.positive("loss_scale", loss_scale)
        self.global_step = Parameter(np.zeros(1, np.int32), "global_step", requires_grad=False)
        self._set_rates(learning_rate, groups, [group_of[id(p)] for p in weights])
        self.parameters = self._parameters = weights
        self.param_length = len(weights)
        decays: list[Any] = [group_of[id(p)].get("weight_decay", weight_decay) for p in weights]
        self.decay_flags = tuple(
            isinstance(decay, Cell) or checks.number("weight_decay", decay) > 0 for decay in decays
        )
        if not self.is_group:
            self.decay_flags = tuple(not _is_norm_vector(p) for p in weights)
        held = tuple(
            x if isinstance(x, Cell) else _Setting(float(x), self.loss_scale) for x in decays
        )
        self.weight_decay: Any = held if self.is_group else held[0]
        self._centralized = tuple(bool(group_of[id(p)].get("grad_centralization")) for p in weights)
        self._target: str | None = None
        self.is_group_params_ordered = any("order_params" in x for x in items if self.is_group)
        self._equip_subclasses(held)
        if self.is_group:
            vars(self)["group_params"] = list(weights)

    def _equip_subclasses(self, decays: Sequence[Any]) -> None:
        """What a script's subclass finds on MindSpore's base class."""
        self.hyper_map, self.map_, self.assignadd = HyperMap(), Map(), P.AssignAdd()
        self.hyper_map_reverse, self.map_reverse = self.hyper_map, self.map_
        self.global_step_increase_tensor = Tensor([1], mstype.int32)
        # Every rank updates every parameter.
        self.use_parallel, self.param_rank, self.unique = False, None, True
        self.optim_filter = (True,) * self.param_length
        # A served table takes the same update as any other.
        self.ps_parameters = self.cache_enable = (False,) * self.param_length
        self.weight_decay_tensor = None if self.is_group else self.weight_decay
        self.grad_centralization, self.grad_centralization_flags = False, self._centralized
        scheduled = tuple(isinstance(x, Cell) for x in decays)
        self.dynamic_weight_decay = any(scheduled)
        self.dynamic_decay_flags = scheduled if self.is_group else scheduled[0]
        self.exec_weight_decay = not all(map(_is_zero, decays))
        self.need_scale = self.loss_scale != 1
        self.reciprocal_scale = Tensor(1 / self.loss_scale, mstype.float32)

    def _is_dynamic_lr_or_weight_decay(self) -> bool:
        return self.dynamic_lr or self.dynamic_weight_decay

    def _set_base_target(self, value: str) -> None:
        self._target = checks.choice("target", value, ("CPU", "GPU", "Ascend"))

    def _grad_sparse_indices_deduplicate(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        """A sparse gradient here has each row once."""
        return gradients

    def broadcast_params(self, optim_result: Any) -> Any:
        return optim_result

    def _set_rates(self, default: Any, groups: list[Any], group_of: list[Any]) -> None:
        shared = _rate(default, "learning_rate")
        own = {
            id(group): _rate(group["lr"], f"learning_rate_group_{number}")
            for number, group in enumerate(groups)
            if "lr" in group
        }
        self.is_group_lr = bool(own)
        rates = [own.get(id(group), shared) for group in group_of]
        self.dynamic_lr = any(isinstance(rate, Cell) for rate in rates)
        if not own:
            self.learning_rate: Any = shared
        elif self.dynamic_lr:
            cells = {
                id(rate): rate if isinstance(rate, Cell) else _Constant(rate) for rate in rates
            }
            self.learning_rate = CellList([cells[id(rate)] for rate in rates], auto_prefix=False)
        else:
            self.learning_rate = ParameterTuple(rates)  # type: ignore[arg-type]

    def __setattr__(self, name: str, value: Any) -> None:
        """Setting a rate or a momentum to a number changes the parameter that holds it."""
        held = vars(self).get("_params", {}).get(name)
        if held is not None and isinstance(value, int | float | np.number):
            held.set_data(float(value))
        else:
            super().__setattr__(name, value)

    @property
    def target(self) -> str:
        return self._target or "CPU"

    @target.setter
    def target(self, value: str) -> None:
        self._set_base_target(value)

    def _rates(self) -> list[Any]:
        """This step's rate for each parameter."""
        sources = (
            self.learning_rate if self.is_group_lr else [self.learning_rate] * self.param_length
        )
        step = F.reshape(self.global_step, ())
        distinct = {id(source): source for source in sources}
        rates = {key: x(step) if isinstance(x, Cell) else x for key, x in distinct.items()}
        return [rates[id(source)] for source in sources]

    def get_lr(self) -> Any:
        rates = self._rates()
        return tuple(rates) if self.is_group_lr else rates[0]

    def get_lr_parameter(self, param: Any) -> Any:
        if not isinstance(param, Parameter):
            return [self.get_lr_parameter(one) for one in param]
        number = next((n for n, p in enumerate(self.parameters) if p is param), None)
        if number is None:
            raise bad_value(f"parameter '{param.name}' is not in this optimizer")
        source = self.learning_rate[number] if self.is_group_lr else self.learning_rate
        return (
            source.learning_rate
            if isinstance(source, _IteratorLearningRate | _Constant)
            else source
        )

    def get_weight_decay(self) -> Any:
        def now(decay: Any) -> Any:
            return decay(F.reshape(self.global_step, ())) if isinstance(decay, Cell) else decay

        return tuple(map(now, self.weight_decay)) if self.is_group else now(self.weight_decay)

    def _decays(self) -> list[Any]:
        """Each parameter's decay, or None."""
        decay = self.get_weight_decay()
        decays = decay if self.is_group else [decay] * self.param_length
        pairs = zip(decays, self.decay_flags, strict=True)
        return [_plain(x) if flag and not _is_zero(x) else None for x, flag in pairs]

    def _shrinkage(self, n: int, weight: Value) -> Value:
        """For the rules whose decay acts on the weight directly, and not through its gradient."""
        decay = _plain(self.weight_decay[n] if self.is_group else self.weight_decay)
        if not self.decay_flags[n] or _is_zero(decay):
            return ops.constant(0, weight.dtype)
        return weight * _like(decay(self.global_step[0]) if callable(decay) else decay, weight)

    def _decayed(self, gradients: Sequence[Tensor], scale: float) -> tuple[Tensor, ...]:
        results = []
        for grad, weight, decay in zip(gradients, self.parameters, self._decays(), strict=True):
            if decay is not None and weight._sparse_gradient:
                results.append(grad + weight * (decay * scale) * _uses(weight, grad))
            else:
                results.append(grad if decay is None else grad + weight * (decay * scale))
        return tuple(results)

    def decay_weight(self, gradients: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """For gradients that still carry the loss scale."""
        return self._decayed(gradients, self.loss_scale)

    def scale_grad(self, gradients: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(x if self.loss_scale == 1 else x * (1 / self.loss_scale) for x in gradients)

    def gradients_centralization(self, gradients: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """As in MindSpore, only for weights whose second axis is a multiple of 16."""
        return tuple(
            x - F.mean(x, tuple(range(1, x.ndim)), True)
            if wanted and x.ndim > 1 and x.shape[1] % 16 == 0
            else x
            for x, wanted in zip(gradients, self._centralized, strict=True)
        )

    def flatten_gradients(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        return gradients

    def construct(self, gradients: Sequence[Tensor]) -> Any:
        _require_gradients(gradients, self.parameters)
        rates = self._step_sizes([F.cast(F.reshape(x, ()), mstype.float32) for x in self._rates()])
        gradients = averaged_if_served(self.parameters, gradients)
        for number, grad in enumerate(self._prepared(gradients)):
            with on_host(self._updates_on_host(self.parameters[number])):
                self._apply(number, rates[number], grad, gradients[number])
        F.assign_add(self.global_step, 1)
        return True

    def _apply(self, number: int, rate: Tensor, grad: Tensor, as_given: Tensor) -> None:
        weight = self.parameters[number]
        held = [weight, *(slots[number] for slots in self._slots())]
        work = _working_type(weight)
        news = operation(self._update)(
            number, *(F.cast(x, work) for x in (rate, weight, grad, *held[1:]))
        )
        if weight._sparse_gradient and self._lazy:
            touched = _uses(weight, as_given) > 0
            news = tuple(F.select(touched, new, old) for new, old in zip(news, held, strict=True))
        for target, new in zip(held, news, strict=True):
            target.set_data(new)

    def _updates_on_host(self, weight: Parameter) -> bool:
        """`target` places only sparse updates. Until it is set, they follow the lookups."""
        if isinstance(weight._state, ServedState):
            return True
        wanted = weight._is_on_host if self._target is None else self._target == "CPU"
        return weight._sparse_gradient and wanted

    @contextmanager
    def _around_construct(self) -> Iterator[None]:
        """Count the step, unless `construct` does: a script's own optimizer must from 2.0 on."""
        before = self.global_step._read()
        yield
        if self.global_step._read() is before:
            F.assign_add(self.global_step, 1)

    _lazy = False
    """Whether the rows of a sparse table that a step did not touch stay as they are."""

    def _prepared(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.gradients_centralization(self._decayed(self.scale_grad(gradients), 1))

    def _step_sizes(self, rates: list[Tensor]) -> list[Tensor]:
        """Called once a step, before any update."""
        return rates

    def _slots(self) -> Sequence[ParameterTuple]:
        """The accumulators, in the order in which `_update` takes and gives them."""
        return ()

    def _update(self, *args: Any, **_: Any) -> Sequence[Value]:
        """From (position, rate, weight, gradient, *accumulators), the weight and those, updated."""
        raise bad_usage(f"{self.cls_name} does not define construct")


class _Constant(Cell):
    """A constant rate among scheduled ones."""

    def __init__(self, rate: Parameter) -> None:
        super().__init__()
        self.learning_rate = rate

    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate


def _is_norm_vector(parameter: Parameter) -> bool:
    return "beta" in parameter.name or "gamma" in parameter.name


def opt_init_args_register(fn: Callable[..., None]) -> Callable[..., None]:
    """MindSpore records an optimizer's arguments for boost to rebuild it, which ours does not."""
    return fn


publish(globals())
