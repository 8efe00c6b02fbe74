"""Cell: a tree of parameters and other cells, whose `construct` runs as a compiled graph."""

from __future__ import annotations

import copy
import functools
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Self

from gradloom.compiler.errors import notice
from gradloom.compiler.ir import Array
from gradloom.frontends.common.compiled.ast_transform import traceable
from gradloom.frontends.common.compiled.control_flow import refuse_under_condition
from gradloom.frontends.common.compiled.variant import PreparedCall, Variant
from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value, missing_name
from gradloom.frontends.common.script.own_code import is_ours
from gradloom.frontends.common.tracing.spreading import Spread
from gradloom.frontends.common.tracing.symbols import FreeAxes
from gradloom.frontends.common.tracing.trace import Trace, current_frame
from gradloom.frontends.common.watching.snapshots import same_value
from gradloom.frontends.mindspore._core import checks, release
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.former_names import distinct_names, make_distinct
from gradloom.frontends.mindspore._core.hooks import Hook, hooks_for
from gradloom.frontends.mindspore._core.parameters import _UNNAMED, Parameter, ParameterTuple
from gradloom.frontends.mindspore._core.placeholders import DeclaredInputs, declared_axes
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.common.api import _cache_of, _executor, _refuse_contexts
from gradloom.frontends.mindspore.nn import _calling
from gradloom.frontends.mindspore.nn._cell_state import CellState, checked_buffer
from gradloom.frontends.mindspore.ops import function as F
from gradloom.frontends.mindspore.ops import operations
from gradloom.frontends.mindspore.parallel._partitioning import spread_for
from gradloom.runtime.devices import selected_device
from gradloom.runtime.state.device_array import on_host

_TABLES = "_params", "_cells", "_buffers"
_PRECISION_FLAGS = {"fp16": mstype.float16, "bf16": mstype.bfloat16, "fp32": mstype.float32}
_LACKING = {
    *("shard", "set_boost", "register_saved_tensors_hooks", "get_func_graph_proto"),
    *("get_scope", "generate_scope", "cell_init_args", "phase_cache"),
}
"""Members of MindSpore's class, which a script's own cell is told are not supported."""


def _attributes(cell: Cell) -> dict[str, Any]:
    """Its dict, read without leaving a guard."""
    return object.__getattribute__(cell, "__dict__")  # type: ignore[no-any-return]


def _home_of(cell: Cell, value: Any) -> Any:
    """The table in which a cell keeps such a value."""
    if isinstance(value, Cell | Parameter):
        return _attributes(cell)["_cells" if isinstance(value, Cell) else "_params"]
    return _attributes(cell)


def _is_new_data(value: Any) -> bool:
    """Whether it goes into a parameter that is set to it. In a step, `self.count = 0` resets."""
    return type(value) is Tensor or (type(value) in (int, float) and current_frame() is not None)


def _trace_outside(cell: Cell) -> Trace | None:
    """The running trace, unless it made the cell itself."""
    frame = current_frame()
    return frame.trace if frame and id(cell) not in frame.trace.newborn else None


_recast: dict[str, object] = {}
"""Changes whenever a cell gets another class, which is too rare for a guard on each."""


def _note_read(trace: Trace, cell: Cell, name: str) -> None:
    observer, is_new = trace.observer, id(cell) in trace.newborn
    if name == "__dict__" and not is_new and not is_ours(sys._getframe(2)):
        observer.reach(_attributes(cell))
    if name.startswith("__"):
        return
    if not is_new:
        observer.read(_attributes(cell), name)
    if name == "construct":
        observer.read(_recast, "__class__")
    observer.read_inherited(type(cell), name)


class Cell(CellState):
    """Members live in `_cells`, `_params` and `_buffers`, which scripts also edit directly."""

    _reports_attributes = True
    _is_partitioned = False
    """Whether the automatic parallel modes shard it even if it has no parameter or strategy."""
    _takes_batches = True
    _recomputed: Literal["inside", "results"] | None = None
    """Which of its values the backward pass computes again."""
    pipeline_stage = pipeline_segment = None
    bprop_debug = False
    """The gradients that a bprop gives are always checked."""
    parameter_layout_dict: Mapping[str, Any] = MappingProxyType({})
    """Scripts see every parameter whole."""
    jit_config_dict: Mapping[str, Any] = MappingProxyType({})
    _declared_inputs: DeclaredInputs | None = None

    def __init__(self, auto_prefix: bool = True, flags: dict[str, Any] | None = None) -> None:
        if frame := current_frame():
            frame.trace.newborn[id(self)] = self
        _attributes(self).update(
            _params=OrderedDict(),
            _cells=OrderedDict(),
            _buffers=OrderedDict(),
            _auto_prefix=auto_prefix,
            _flags={},
            _path=type(self).__name__,
            _compute_type=None,
            _hooks=(),
            training=False,
            requires_grad=False,
            phase="train",
            param_prefix=None,
            compile_cache=set(),
        )
        self.add_flags(**flags or {})

    if TYPE_CHECKING:
        _cells: OrderedDict[str, Cell]
        _hooks: tuple[Hook, ...]
        training: bool
    else:

        def __getattribute__(self, name):
            """While tracing, every attribute that is read becomes a guard."""
            if frame := current_frame():
                _note_read(frame.trace, self, name)
            return object.__getattribute__(self, name)

    def __getattr__(self, name: str) -> Any:
        tables = [_attributes(self).get(table, {}) for table in _TABLES]
        home = next((table for table in tables if name in table), None)
        if trace := _trace_outside(self):
            for table in tables if home is None else [home]:
                trace.observer.read(table, name)
        if home is not None:
            is_used = trace and home is tables[0]
            return _as_used(self, home[name]) if is_used else home[name]
        if name == "cast":  # Every cell has this primitive, in all but the latest releases.
            return operations.Cast()
        if name in _LACKING:
            raise missing_name("Cell", name)
        if type(self).__module__.startswith("gradloom."):
            raise missing_name(type(self).__name__, name)
        raise _calling.NoAttributeError(f"'{type(self).__name__}' has no attribute '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = _attributes(self)
        if "_params" not in attributes:
            if isinstance(value, Cell | Parameter):
                raise bad_usage(f"{type(self).__name__} must call super().__init__() first")
        elif name in attributes["_params"] and _is_new_data(value):
            attributes["_params"][name].assign_value(value)
            return
        elif name in attributes.get("_buffers", ()):
            self._set_buffer(name, value)
            return
        elif trace := _trace_outside(self):
            if not same_value(value, attributes.get(name)):
                refuse_under_condition(f"the attribute '{name}' is set")
            for table in (attributes, attributes["_params"], attributes["_cells"]):
                trace.observer.write(table, name)
        if name == "__class__":
            _recast["__class__"] = object()
        if name == "__class__" or hasattr(type(getattr(type(self), name, None)), "__set__"):
            object.__setattr__(self, name, value)
        else:
            self._store(name, value)

    def _set_buffer(self, name: str, value: Any) -> None:
        buffers = _attributes(self)["_buffers"]
        if trace := _trace_outside(self):
            if value is not buffers[name]:
                refuse_under_condition(f"the buffer '{name}' is set")
            trace.observer.write(buffers, name)
        buffers[name] = checked_buffer(name, value)

    def _store(self, name: str, value: Any) -> None:
        attributes = _attributes(self)
        home = _home_of(self, value)
        for table in (attributes, attributes.get("_params", {}), attributes.get("_cells", {})):
            if table is not home:
                table.pop(name, None)
        if isinstance(value, Cell):
            if attributes["_auto_prefix"]:
                value.update_parameters_name(f"{name}.")
        elif isinstance(value, Parameter):
            value.name = name if value.name == _UNNAMED else value.name
        elif isinstance(value, ParameterTuple):
            self._adopt(name, value)
        home[name] = value

    def _adopt(self, name: str, parameters: ParameterTuple) -> None:
        """The members of a tuple are listed under their own names."""
        for number, parameter in enumerate(parameters):
            if parameter.name == _UNNAMED:
                parameter.name = f"{name}.{number}"
            taken = self._params.get(parameter.name, parameter) is not parameter
            self._params[f"{name}.{number}" if taken else parameter.name] = parameter

    def __delattr__(self, name: str) -> None:
        getattr(self, name, None)  # So that a trace notes what was there.
        home = next((x for table in _TABLES if name in (x := getattr(self, table))), None)
        if home is None:
            object.__delattr__(self, name)
        else:
            del home[name]

    def __setstate__(self, state: Any) -> None:
        """A cell that an earlier release has pickled has no table of buffers."""
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        _attributes(self).update({"_buffers": OrderedDict(), **attributes})
        for name, value in slots.items():
            object.__setattr__(self, name, value)

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        shared = {name: x for name, x in _attributes(self).items() if name != "_gradloom_traces"}
        tables = {name: copy.copy(shared[name]) for name in _TABLES}
        _attributes(duplicate).update(shared | tables)
        return duplicate

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        raise bad_usage(f"{type(self).__name__} does not define construct")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if "_params" not in _attributes(self):
            raise bad_usage(f"{type(self).__name__} must call super().__init__()")
        if frame := current_frame():
            return _calling.trace_call(self, frame, args, kwargs)
        return self._prepare(args, kwargs, spread_for(self)).run()

    def _around_construct(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _variant(
        self, args: Any, kwargs: Any, spread: Spread | None = None, free: FreeAxes | None = None
    ) -> tuple[Variant, list[Array]]:
        """The graph of a call, with symbols on the `free` axes, and its inputs. Nothing runs."""
        call = self._prepare(args, kwargs, spread, runs=False, free=free)
        return call.variant, on_host(call.inputs)

    def _prepare(
        self,
        args: Any,
        kwargs: Any,
        spread: Spread | None,
        *,
        runs: bool = True,
        free: FreeAxes | None = None,
    ) -> PreparedCall:
        if "_gradloom_traces" not in _attributes(self):
            make_distinct(list(self.get_parameters()))
        function = functools.partial(Cell.__call__, self)
        cache = _cache_of(self)[0]
        asks = (
            functools.partial(declared_axes, self) if runs else (lambda _: free) if free else None
        )
        return cache.prepare(function, (args, kwargs), spread=spread, runs=runs, free=asks)

    def set_inputs(self, *inputs: Any, **kwargs: Any) -> Self:
        """The axes that these leave free get a symbol in the first trace."""
        self._declared_inputs = DeclaredInputs(inputs, kwargs)
        return self

    def get_inputs(self) -> tuple[Any, ...] | None:
        declared = self._declared_inputs
        return declared and (*declared.args, *declared.kwargs.values())

    def compile(self, *args: Any, **kwargs: Any) -> None:
        _executor.compile(self, *args, **kwargs)

    def compile_and_run(self, *args: Any, **kwargs: Any) -> Any:
        return self(*args, **kwargs)

    def run_construct(self, cast_inputs: Any, kwargs: Any) -> Any:
        return self(*cast_inputs, **kwargs)

    def insert_child_to_cell(self, child_name: str, child_cell: Cell | None) -> None:
        if not isinstance(child_cell, Cell | None):
            raise bad_type(f"'{child_name}' must be a Cell, not {type(child_cell).__name__}")
        if child_cell is None:
            self._store(child_name, None)
        else:
            _attributes(self).pop(child_name, None)
            self._cells[child_name] = child_cell

    def insert_param_to_cell(
        self,
        param_name: str,
        param: Parameter | None,
        check_name_contain_dot: bool = True,
        check_name: bool = True,
    ) -> None:
        if not isinstance(param, Parameter | None):
            raise bad_type(f"'{param_name}' must be a Parameter, not {type(param).__name__}")
        self._store(param_name, param)

    def name_cells(self) -> OrderedDict[str, Cell]:
        first_names = {id(cell): name for name, cell in reversed(self._cells.items())}
        return OrderedDict((n, c) for n, c in self._cells.items() if first_names[id(c)] == n)

    def cells(self) -> Any:
        return self.name_cells().values()

    def cells_and_names(
        self, cells: set[Cell] | None = None, name_prefix: str = ""
    ) -> Iterator[tuple[str, Cell]]:
        seen = set() if cells is None else cells
        if self not in seen:
            seen.add(self)
            yield name_prefix, self
            for name, cell in list(self._cells.items()):
                yield from cell.cells_and_names(
                    seen, f"{name_prefix}.{name}" if name_prefix else name
                )

    def parameters_and_names(
        self, name_prefix: str = "", expand: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        seen: set[int] = set()
        for path, cell in (
            self.cells_and_names(None, name_prefix) if expand else [(name_prefix, self)]
        ):
            for name, parameter in list(cell._params.items()):
                if id(parameter) not in seen:
                    seen.add(id(parameter))
                    yield f"{path}.{name}" if path else name, parameter

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.parameters_and_names(expand=expand))

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [x for x in self.get_parameters(recurse) if x.requires_grad]

    def untrainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [x for x in self.get_parameters(recurse) if not x.requires_grad]

    def parameters_dict(self, recurse: bool = True) -> OrderedDict[str, Parameter]:
        parameters = list(self.get_parameters(recurse))
        return OrderedDict(zip(distinct_names(parameters), parameters, strict=True))

    def parameters_broadcast_dict(self, recurse: bool = True) -> OrderedDict[str, Parameter] | None:
        pairs = self.parameters_dict(recurse).items()
        return OrderedDict((name, x) for name, x in pairs if not x.layerwise_parallel) or None

    def check_names_and_refresh_name(self) -> None:
        names = [parameter.name for parameter in self.get_parameters()]
        if len(set(names)) < len(names):
            self.update_parameters_name()

    def check_names(self) -> None:
        names = [parameter.name for parameter in self.get_parameters()]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise bad_value(f"several parameters are named '{repeated[0]}'")

    def init_parameters_data(self, auto_parallel_mode: bool = False) -> dict[Parameter, Parameter]:
        """Parameters have their values from the start, so each stands for itself."""
        return {parameter: parameter for parameter in self.get_parameters()}

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        for path, parameter in self.parameters_and_names(expand=recurse):
            parameter.name = prefix + path
        for path, cell in self.cells_and_names():
            _attributes(cell)["_path"] = (prefix + path).rstrip(".")

    def update_cell_prefix(self) -> None:
        for path, cell in self.cells_and_names():
            cell.param_prefix = path

    def apply(self, fn: Callable[[Cell], Any]) -> Self:
        for cell in self.cells():
            cell.apply(fn)
        fn(self)
        return self

    @property
    def cls_name(self) -> str:
        return type(self).__name__

    @property
    def has_bprop(self) -> bool:
        return _calling.has_bprop(self)

    @property
    def enable_backward_hook(self) -> bool:
        return bool(hooks_for(self, "backward"))

    def cast_inputs(self, inputs: Any, dst_type: mstype.Type) -> tuple[Any, ...]:
        return tuple(F.mixed_precision_cast(dst_type, inputs))

    def set_train(self, mode: bool = True) -> Self:
        self.phase = "train" if mode else "predict"
        return self.add_flags_recursive(training=mode)

    def set_grad(self, requires_grad: bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    def add_flags(self, **flags: Any) -> Self:
        _attributes(self)["_flags"].update(flags)
        for name, value in flags.items():
            setattr(self, name, value)
        for name, dtype in _PRECISION_FLAGS.items():
            if flags.get(name):
                self.to_float(dtype)
        return self

    def add_flags_recursive(self, **flags: Any) -> Self:
        for _, cell in self.cells_and_names():
            cell.add_flags(**flags)
        return self

    def get_flags(self) -> dict[str, Any]:
        return dict(self._flags)

    def to_float(self, dst_type: mstype.Type) -> Self:
        if dst_type not in _PRECISION_FLAGS.values():
            raise bad_value(f"to_float takes float16, bfloat16 or float32, not {dst_type!r}")
        if dst_type is not mstype.float32 and selected_device() != "cuda":
            _announce_float32()
        for _, cell in self.cells_and_names():
            cell._compute_type = dst_type
        return self

    def set_comm_fusion(self, fusion_type: int, recurse: bool = True) -> Self:
        for parameter in self.trainable_params(recurse):
            parameter.comm_fusion = checks.whole("fusion_type", fusion_type, 0)
        return self

    def set_param_ps(self, recurse: bool = True, init_in_server: bool = False) -> None:
        for parameter in self.trainable_params(recurse):
            parameter.set_param_ps(init_in_server)

    def set_auto_parallel(self) -> Self:
        self._is_partitioned = True
        return self

    def _hint(self, *args: Any, **kwargs: Any) -> Self:
        """Advice on scheduling or placement, which leaves results as they are."""
        return self

    set_broadcast_flag = set_data_parallel = offload = remove_redundant_parameters = _hint

    def set_jit_config(self, jit_config: Any) -> Self:
        self.jit_config_dict = getattr(jit_config, "jit_config_dict", {})
        return self

    def update_cell_type(self, cell_type: str) -> None:
        self.cell_type = cell_type

    def recompute(
        self,
        mode: bool = True,
        output_recompute: bool = False,
        *,
        use_reentrant: bool = True,
        context_fn: Any = None,
        **hints: Any,
    ) -> Self:
        """The backward pass runs it again, and keeps only its inputs and its results."""
        _refuse_contexts(use_reentrant, context_fn)
        self._recomputed = ("results" if output_recompute else "inside") if mode else None
        return self

    def register_forward_pre_hook(
        self, hook_fn: Callable[..., Any], with_kwargs: bool = False, *, prepend: bool = False
    ) -> Hook:
        return Hook(self, hook_fn, "forward_pre", prepend=prepend, with_kwargs=with_kwargs)

    def register_forward_hook(
        self,
        hook_fn: Callable[..., Any],
        with_kwargs: bool = False,
        *,
        prepend: bool = False,
        always_call: bool = False,
    ) -> Hook:
        options = {"with_kwargs": with_kwargs, "always_call": always_call}
        return Hook(self, hook_fn, "forward", prepend=prepend, **options)

    def register_backward_pre_hook(self, hook_fn: Callable[..., Any]) -> Hook:
        return Hook(self, hook_fn, "backward_pre")

    def register_backward_hook(self, hook_fn: Callable[..., Any]) -> Hook:
        return Hook(self, hook_fn, "backward")

    def register_parameter_forward_hook(self, hook: Any) -> None:
        """Traced code gets the hook's result in a parameter's place. A list has one by group."""
        groups = [{"params": self.get_parameters(), "hook": hook}] if callable(hook) else hook
        for group in groups:
            if not isinstance(group, dict) or group.keys() != {"params", "hook"}:
                raise bad_value("each group of parameter hooks is a dict of 'params' and 'hook'")
            chosen = ParameterTuple(group["params"])
            for _, cell in self.cells_and_names():
                if own := tuple(x for x in cell._params.values() if id(x) in map(id, chosen)):
                    Hook(cell, group["hook"], "parameter", parameters=own)

    def extend_repr(self) -> str:
        return ""

    def __repr__(self) -> str:
        children = [f"({name}): {cell!r}" for name, cell in self._cells.items()]
        body = "\n".join([*self.extend_repr().splitlines(), *children])
        if children or "\n" in body:
            body = f"\n{body}".replace("\n", "\n  ") + "\n"
        return self.cls_name + (f"({body})" if release.is_2("a cell's text") else f"<{body}>")


def _announce_float32() -> None:
    notice("float16 and mixed precision are computed in float32 on this device")


def _as_used(cell: Cell, parameter: Parameter) -> Any:
    """What traced code gets for one of the cell's parameters."""
    value = parameter
    for hook in hooks_for(cell, "parameter"):
        if any(x is parameter for x in hook.options["parameters"]):
            value = traceable(hook.function)(value)
    return value
