"""Tensors that hold state."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from gradloom.compiler import ops
from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value
from gradloom.frontends.common.tracing.deferred import deferred_state, pieces_of
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.trace import building, current_frame
from gradloom.frontends.common.tracing.views import Lens
from gradloom.frontends.mindspore._core import checks, release
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.initial_values import _names_a_rule, initializer
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore._core.view_functions import always, attach
from gradloom.runtime import State
from gradloom.runtime.comm.parts import from_rank
from gradloom.runtime.comm.roles import take_role
from gradloom.runtime.state.served import ServedState
from gradloom.runtime.system.job import current_job

_UNNAMED = "Parameter"
_MANY_ROWS = 4096
"""From which a parameter is taken for a table, even if no embedding layer owns it."""


class Parameter(Tensor):
    """Its one buffer is shared by every graph, so setting its data never recompiles."""

    name: str
    _state: State
    _sparse_gradient = False
    """Whether a step touches only the rows that were looked up."""
    _is_on_host = False
    """Whether it is looked up there."""
    _is_table = False
    comm_fusion = 0
    is_param_ps = False
    is_init: Any = False
    cache_enable = sliced = unique = is_in_parallel = parallel_optimizer_comm_recompute = False
    key, cache_shape = -1, ()
    requires_aggr = True
    init_mode = inited_param = None
    """The parameter that `init_data` made from this one, which here makes none."""

    def __init__(
        self,
        default_input: Any,
        name: str | None = None,
        requires_grad: bool = True,
        layerwise_parallel: bool = False,
        parallel_optimizer: bool = True,
        storage_format: str = "",
        device: str | None = None,
    ) -> None:
        if not isinstance(name, str | None):
            raise bad_type(f"a parameter's name must be a string, not {name!r}")
        if isinstance(default_input, float):
            default_input = Tensor(default_input, mstype.float32)
        elif not isinstance(default_input, Tensor):
            default_input = Tensor(default_input)
        self._state = deferred_state(default_input) or State(default_input._contents())
        if frame := current_frame():
            frame.trace.newborn[id(self._state)] = self._state
        self.name = name or _UNNAMED
        self.requires_grad = checks.flag("requires_grad", requires_grad)
        self.layerwise_parallel = checks.flag("layerwise_parallel", layerwise_parallel)
        self.parallel_optimizer = parallel_optimizer

    @property
    def data(self) -> Any:
        """In MindSpore 2 no gradient goes through it."""
        if not (current_frame() and release.is_2("the gradient of a parameter's data")):
            return self
        lens = Lens(ops.stop_gradient, always, always, lambda whole, part: part)
        return attach(self._wrap(ops.stop_gradient(self._read())), self, lens)

    @data.setter
    def data(self, value: Any) -> None:
        self.set_data(value)

    default_input = data

    def value(self) -> Tensor:
        return Tensor(self)

    def register_hook(self, hook_fn: Any) -> Any:
        return super().register_hook(hook_fn)

    def set_data(self, data: Any, slice_shape: bool = False) -> Self:
        """A number fills the parameter. Anything else must have its shape."""
        if not current_frame():
            self._epoch += 1
        return self.assign_value(data)

    def assign_value(self, value: Any) -> Self:
        """Unlike `set_data`, this keeps the memory that views of the parameter look at."""
        data = value
        if isinstance(self._state, ServedState) and not current_frame():
            data = initializer(data, self.shape, self.dtype) if np.isscalar(data) else data
            if isinstance(data, Tensor) and data.shape == self.shape:
                self._state.write_pieces(pieces_of(data))
                return self
        if isinstance(data, int | float):
            data = np.full(self.shape, data)
        value = data._read() if isinstance(data, Tensor) else Tensor(data)._value
        # Ascend keeps a depthwise filter as (1, channels, height, width).
        depthwise = self.ndim == 4 and value.shape == (1, self.shape[0], *self.shape[2:])
        reshapes = (depthwise and self.shape[1] == 1) or value.type.size == self._type.size == 1
        if value.shape != self.shape and not reshapes:
            shapes = f"{list(self.shape)}, so it cannot take data of shape {list(value.shape)}"
            raise bad_value(f"parameter '{self.name}' has shape {shapes}")
        with building():
            self._write(ops.cast(ops.reshape(value, self.shape), self._type.dtype))
        return self

    set_parameter_data = set_data

    def set_dtype(self, dtype: Any) -> Any:
        self._state, self._epoch = State(Tensor(self, dtype)._contents()), self._epoch + 1
        return dtype

    def clone(self, *args: Any, prefix: str | None = None, init: Any = "same") -> Parameter:
        """Takes `(prefix, init)`, as in 1.0, or `(init)`, as later."""
        is_prefix = args and isinstance(args[0], str) and args[0] != "same"
        if len(args) == 2 or (is_prefix and (init != "same" or not _names_a_rule(args[0]))):
            prefix, *rest = args
            args = tuple(rest)
        init = args[0] if args else init
        duplicate = copy.copy(self)
        same = isinstance(init, str) and init == "same"
        value = self if same else initializer(init, self.shape, self.dtype)
        if isinstance(self._state, ServedState):
            duplicate._state = ServedState(value._type, pieces_of(value))
        else:
            duplicate._state = deferred_state(value) or State(value._contents())
        duplicate.name = f"{prefix}.{self.name}" if prefix else self.name
        return duplicate

    def set_param_ps(self, init_in_server: bool = False) -> None:
        """On several ranks, a table is striped. A small dense parameter is kept equal on all."""
        checks.flag("init_in_server", init_in_server)
        take_role()
        ranks, was_marked, self.is_param_ps = current_job().size, self.is_param_ps, True
        if ranks == 1 or was_marked:
            return
        if self.ndim and self.shape[0] >= (ranks if self._is_table else max(ranks, _MANY_ROWS)):
            self._state = ServedState(self._type, pieces_of(self))
        else:
            self.set_data(from_rank(0, self.asnumpy()))

    def copy(self) -> Parameter:
        return self.clone()

    def __eq__(self, other: object) -> Any:
        if isinstance(other, Parameter) and current_frame() is None:
            return _Comparison(self, other)
        return Tensor(self) == other

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        facts = f"shape={self.shape}, dtype={self.dtype}, requires_grad={self.requires_grad}"
        return f"Parameter (name={self.name}, {facts})"

    __str__ = __repr__


class _Comparison(Tensor):
    """Equality of two parameters, whose truth also answers `parameter in parameters`."""

    def __init__(self, first: Parameter, second: Parameter) -> None:
        self._identical = first is second
        alike = first.shape == second.shape
        self._hold(Known(np.asarray(alike and first.asnumpy() == second.asnumpy())))

    def __bool__(self) -> bool:
        return self._identical


class ParameterTuple(tuple[Parameter, ...]):
    def __new__(cls, iterable: Iterable[Parameter] = ()) -> Self:
        items = tuple(iterable)
        for item in items:
            if not isinstance(item, Parameter):
                raise bad_type(f"expected parameters, but one item is {type(item).__name__}")
        return super().__new__(cls, items)

    def clone(self, prefix: str, init: Any = "same") -> ParameterTuple:
        return ParameterTuple(item.clone(prefix=prefix, init=init) for item in self)


def checked_for(parameter: Parameter, value: object, strict: bool, source: str) -> Tensor:
    """A stored value, if the parameter can take it."""
    if not isinstance(value, Tensor):
        raise bad_type(f"'{parameter.name}' in {source} is {type(value).__name__}, not a Parameter")
    # Ascend keeps a depthwise filter as (1, channels, height, width).
    if (
        value.ndim == 4
        and value.shape[0] == 1
        and parameter.shape == (value.shape[1], 1, *value.shape[2:])
    ):
        value = Tensor.from_numpy(value.asnumpy().swapaxes(0, 1))
    # Its graph engine gives four axes to every tensor.
    if value.ndim == 4 > parameter.ndim and value.shape == (*parameter.shape, 1, 1, 1, 1)[:4]:
        value = Tensor.from_numpy(value.asnumpy().reshape(parameter.shape))
    fits = value.shape == parameter.shape or value.numel() == parameter.numel() == 1
    kinds = {x._type.dtype.is_float for x in (value, parameter)}
    if not fits or len(kinds) > 1 or (strict and value.dtype is not parameter.dtype):
        types = f"{parameter._type} in the network, but {value._type} in {source}"
        raise bad_usage(f"parameter '{parameter.name}' is {types}")
    return value
