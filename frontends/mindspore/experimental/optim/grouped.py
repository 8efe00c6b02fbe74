"""The base of the optimizers that keep their settings in `param_groups`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from gradloom.compiler.ir import Value
from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.former_names import make_distinct
from gradloom.frontends.mindspore._core.parameters import Parameter, ParameterTuple
from gradloom.frontends.mindspore._core.tensors import Tensor, operation
from gradloom.frontends.mindspore.nn.cell import Cell
from gradloom.frontends.mindspore.nn.optim.optimizer import _require_gradients, _working_type
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops.composite import HyperMap, Map

_NOT_NEGATIVE = ("eps", "weight_decay", "momentum", "alpha", "lr_decay", "momentum_decay")


class _ParameterGroup(dict[str, Any]):
    """A new rate goes into the group's parameter, so that it causes no new trace."""

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "lr" and isinstance(self.get(key), Parameter):
            self[key].set_data(value)
        else:
            super().__setitem__(key, value)


def _check(settings: dict[str, Any]) -> None:
    for name in settings.keys() & _NOT_NEGATIVE:
        checks.number(name, settings[name])
    for number, beta in enumerate(settings.get("betas", ())):
        checks.number(f"betas[{number}]", beta, 0, 1 - 1e-12)
    if settings.get("nesterov") and (not settings.get("momentum") or settings.get("dampening")):
        raise bad_value("nesterov=True needs a momentum above 0 and no dampening")


class Optimizer(Cell):
    """A script's subclass writes `construct`. The built-in ones give `_update` instead."""

    _takes_batches = False
    _slot_names: ClassVar[tuple[str, ...]] = ()
    """The accumulators, in the order in which `_update` takes and gives them."""
    _scalar_slots: ClassVar[tuple[str, ...]] = ()
    """Those of them that hold one number for a whole weight."""
    _count_name: ClassVar[str] = "step_t"
    _decays_gradient: ClassVar[bool] = True

    def __init__(self, params: Any, defaults: dict[str, Any]) -> None:
        super().__init__(auto_prefix=False)
        if not isinstance(params, Iterable) or isinstance(params, Tensor):
            raise bad_type(f"an optimizer needs a list of parameters, not {params!r}")
        if not (items := list(params)):
            raise bad_value("an optimizer needs at least one parameter")
        self.defaults, self.state = defaults, defaultdict[Any, Any](dict)
        self.param_groups: list[dict[str, Any]] = []
        self.lrs: list[Parameter] = []
        self.group_start_id, self.parameters = [0], ParameterTuple()
        self.hyper_map, self.map_ = HyperMap(), Map()
        for name in self._slot_names:
            setattr(self, name, ParameterTuple())
        for group in items if isinstance(items[0], dict) else [{"params": items}]:
            self.add_param_group(group)
        if self._slot_names:
            setattr(self, self._count_name, Parameter(np.int32(0), self._count_name, False))

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if not isinstance(param_group, dict):
            raise bad_type("give an optimizer either parameters or groups, not both")
        given = param_group["params"]
        weights = ParameterTuple([given] if isinstance(given, Parameter) else given)
        if {*map(id, weights)} & {*map(id, self.parameters)}:
            raise bad_value("a parameter is in more than one group")
        settings = {"weight_decay": 0.0} | self.defaults | param_group
        _check(settings)
        rate = np.float32(checks.number("lr", settings["lr"]))
        self.lrs.append(Parameter(rate, f"learning_rate_group_{len(self.lrs)}", False))
        self.param_groups.append(
            _ParameterGroup(settings | {"params": list(weights), "lr": self.lrs[-1]})
        )
        self.group_start_id.append(self.group_start_id[-1] + len(weights))
        make_distinct(everything := ParameterTuple((*self.parameters, *weights)))
        self.parameters = everything
        scalars = ParameterTuple(Parameter(0.0, x.name) for x in weights)
        for name in self._slot_names:
            like = scalars if name in self._scalar_slots else weights
            slots = like.clone(name, self._initial_value(name, settings))
            setattr(self, name, ParameterTuple((*getattr(self, name), *slots)))

    def _initial_value(self, slot: str, settings: dict[str, Any]) -> Any:
        return "zeros"

    def _decay_weight(self, weight_decay: float, params: Any, gradients: Any) -> Any:
        pairs = zip(gradients, params, strict=True)
        return tuple(grad + x * weight_decay for grad, x in pairs) if weight_decay else gradients

    def construct(self, gradients: Sequence[Tensor]) -> Any:
        if not self._slot_names:
            raise bad_usage(f"{self.cls_name} does not define construct")
        _require_gradients(gradients, self.parameters)
        count = F.assign_add(getattr(self, self._count_name), 1)
        for start, group in zip(self.group_start_id, self.param_groups, strict=False):
            settings = self._settings_of(group)
            for number, weight in enumerate(group["params"], start):
                held = [weight, *(getattr(self, name)[number] for name in self._slot_names)]
                work = _working_type(weight)
                given = (F.cast(x, work) for x in (group["lr"], count, gradients[number], *held))
                for target, new in zip(held, operation(self._step)(settings, *given), strict=True):
                    target.set_data(new)
        return True

    def _settings_of(self, group: dict[str, Any]) -> SimpleNamespace:
        """A script may change any of them, so each is a guard of the trace."""
        if frame := current_frame():
            for name in group:
                frame.trace.observer.read(group, name)
        return SimpleNamespace(**group)

    def _step(
        self, group: Any, rate: Value, count: Value, grad: Value, weight: Value, *slots: Value
    ) -> Sequence[Value]:
        grad = -grad if getattr(group, "maximize", False) else grad
        if group.weight_decay and self._decays_gradient:
            grad = grad + weight * group.weight_decay
        elif group.weight_decay:
            weight = weight * (1 - rate * group.weight_decay)
        return self._update(group, rate, count, weight, grad, *slots)

    def _update(self, *args: Any, **_: Any) -> Sequence[Value]:
        """From (settings, rate, count of steps, weight, gradient, *accumulators), the new state."""
        raise NotImplementedError

    def __repr__(self) -> str:
        lines = [f"{self.cls_name} ("]
        for number, group in enumerate(self.param_groups):
            shown = group | {"lr": group["lr"].value()}
            lines.append(f"Parameter Group {number}")
            lines += [f"    {name}: {shown[name]}" for name in sorted(shown) if name != "params"]
        return "\n".join([*lines, ")"])


publish(globals())
