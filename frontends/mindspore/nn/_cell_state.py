"""The part of Cell that holds buffers, and lists and restores its state by path."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from gradloom.compiler.errors import GradloomError
from gradloom.frontends.common.script.location import at_script, bad_type, bad_usage, unsupported
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.common.watching.understood import SelfGuarding
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.hooks import Hook, hooks_for
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.nn._calling import NoAttributeError

_EXTRA_STATE = "_extra_state"
_DEVICES = "cpu", "gpu", "ascend"


class BadNameError(GradloomError, KeyError):
    """A cell cannot have a member of that name."""


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        lists = f"missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys}"
        return f"IncompatibleKeys({lists})" if any(self) else "<All keys matched successfully>"


class CellState(SelfGuarding):
    """Subclasses override `_save_to_state_dict` and `_load_from_state_dict`, as in MindSpore."""

    _non_persistent_buffers_set: frozenset[str] = frozenset()

    if TYPE_CHECKING:
        _params: OrderedDict[str, Parameter]
        _cells: OrderedDict[str, Any]
        _buffers: OrderedDict[str, Tensor | None]

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """A buffer is in `state_dict`, if persistent, but is neither trained nor in checkpoints."""
        if not isinstance(name, str):
            raise bad_type(f"a buffer's name must be a string, not {name!r}")
        if not name or "." in name:
            raise BadNameError(at_script(f"a buffer cannot be named {name!r}"))
        if name not in self._buffers and hasattr(self, name):
            raise BadNameError(at_script(f"{type(self).__name__} has an attribute '{name}'"))
        self._buffers[name] = checked_buffer(name, tensor)
        others = self._non_persistent_buffers_set - {name}
        self._non_persistent_buffers_set = others if persistent else others | {name}

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        seen: set[int] = set()
        for path, cell in self._with_paths(prefix) if recurse else [(prefix, self)]:
            for name, buffer in list(cell._buffers.items()):
                if buffer is not None and not (remove_duplicate and id(buffer) in seen):
                    seen.add(id(buffer))
                    yield f"{path}.{name}" if path else name, buffer

    def _with_paths(self, path: str) -> Iterator[tuple[str, CellState]]:
        """A cell that is shared comes under each of its paths."""
        yield path, self
        for name, cell in list(self._cells.items()):
            yield from cell._with_paths(f"{path}.{name}" if path else name)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_buffer(self, target: str) -> Tensor | None:
        path, _, name = target.rpartition(".")
        cell = self.get_sub_cell(path)
        if name not in cell._buffers:
            raise NoAttributeError(at_script(f"{type(cell).__name__} has no buffer '{name}'"))
        return cell._buffers[name]

    def get_sub_cell(self, target: str) -> CellState:
        cell = self
        for name in target.split(".") if target else ():
            if not isinstance(child := getattr(cell, name, None), CellState):
                raise NoAttributeError(at_script(f"{type(cell).__name__} has no cell '{name}'"))
            cell = child
        return cell

    def _own_state(self) -> dict[str, Tensor]:
        left_out = self._non_persistent_buffers_set
        buffers = {k: x for k, x in self._buffers.items() if x is not None and k not in left_out}
        return {**self._params, **buffers}

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(CellState, method)

    def get_extra_state(self) -> Any:
        raise bad_usage(f"{type(self).__name__} does not define get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        raise bad_usage(f"{type(self).__name__} does not define set_extra_state")

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> OrderedDict[str, Any]:
        """The parameters and buffers themselves, and no copies, whatever `keep_vars` is."""
        state: OrderedDict[str, Any] = OrderedDict() if destination is None else destination
        for hook in hooks_for(self, "state_dict_pre"):
            hook.function(self, prefix, keep_vars)
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, cell in self._cells.items():
            cell.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in hooks_for(self, "state_dict"):
            if hook.function(self, state, prefix, {}) is not None:
                raise bad_usage("a state_dict hook must change the dict in place, and return None")
        return state

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination.update((prefix + name, x) for name, x in self._own_state().items())
        if self._overrides("get_extra_state"):
            destination[prefix + _EXTRA_STATE] = self.get_extra_state()

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        if not isinstance(state_dict, Mapping):
            raise bad_type(f"a state dict must be a mapping, not {type(state_dict).__name__}")
        keys, errors = IncompatibleKeys([], []), list[str]()
        self._load_tree(OrderedDict(state_dict), "", keys, errors)
        for kind, names in zip(("Missing", "Unexpected"), keys, strict=True):
            if strict and names:
                shown = ", ".join(f'"{name}"' for name in names)
                errors.append(f"{kind} key(s) in state_dict: {shown}")
        if errors:
            owner = type(self).__name__
            raise bad_usage("\n  ".join([f"Error(s) in loading state_dict for {owner}:", *errors]))
        return keys

    def _load_tree(
        self, state: dict[str, Any], prefix: str, keys: IncompatibleKeys, errors: list[str]
    ) -> None:
        self._load_from_state_dict(state, prefix, {}, True, *keys, errors)
        for name, cell in self._cells.items():
            inner = f"{prefix}{name}."
            part = {key: x for key, x in state.items() if key.startswith(inner)}
            cell._load_tree(part, inner, keys, errors)
        for hook in hooks_for(self, "load_state_dict"):
            hook.function(self, keys)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        reports = missing_keys, unexpected_keys, error_msgs
        for hook in hooks_for(self, "load_state_dict_pre"):
            hook.function(self, state_dict, prefix, local_metadata, strict, *reports)
        own: dict[str, Tensor | None] = {prefix + k: x for k, x in self._own_state().items()}
        if self._overrides("set_extra_state"):
            own[prefix + _EXTRA_STATE] = None
        for key, target in own.items():
            if key not in state_dict:
                missing_keys += [key] if strict else []
            elif target is None:
                self.set_extra_state(state_dict[key])
            elif fault := _misfit(target, state_dict[key]):
                error_msgs.append(f"{fault} for {key}")
            else:
                target.assign_value(state_dict[key].reshape(target.shape))
        children = tuple(f"{prefix}{name}." for name in self._cells)
        others = (key for key in state_dict if key.startswith(prefix) and key not in own)
        unexpected_keys += [key for key in others if strict and not key.startswith(children)]

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> Hook:
        return Hook(self, hook, "state_dict_pre")

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> Hook:
        return Hook(self, hook, "state_dict")

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> Hook:
        return Hook(self, hook, "load_state_dict_pre")

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> Hook:
        return Hook(self, hook, "load_state_dict")

    def to(self, *args: Any, device: Any = None, dtype: Any = None, non_blocking: Any = 0) -> Self:
        """Takes a device, a type or a tensor. Floats get that type; the run chooses the device."""
        if current_frame():
            raise bad_usage("Cell.to cannot be called inside construct")
        for given in args:
            if isinstance(given, str | None):
                device = given
            elif not isinstance(given, bool):
                dtype = given.dtype if isinstance(given, Tensor) else given
        _require_device(device)
        if dtype is None:
            return self
        if not mstype._element(dtype).is_inexact:
            raise bad_type(f"Cell.to takes a floating-point type, not {dtype}")
        for _, cell in self._with_paths(""):
            for x in (*cell._params.values(), *cell._buffers.values()):
                if x is not None and x._type.dtype.is_inexact and x.dtype != dtype:
                    x.set_dtype(dtype)
        return self

    def to_empty(self, *, device: Any = None, recurse: bool = True) -> Self:
        """Parameters have their memory from the start."""
        _require_device(device)
        return self


def checked_buffer(name: str, value: Any) -> Tensor | None:
    if not isinstance(value, Tensor | None):
        raise bad_type(f"the buffer '{name}' must be a tensor or None, not {type(value).__name__}")
    return value


def _misfit(target: Tensor, value: Any) -> str | None:
    if not isinstance(value, Tensor):
        return f"{type(value).__name__} instead of a tensor"
    if value.shape != target.shape and not (value.shape == (1,) and not target.ndim):
        return f"size mismatch, {value.shape} instead of {target.shape},"
    return None


def _require_device(device: Any) -> None:
    if device is not None and str(device).partition(":")[0].lower() not in _DEVICES:
        raise unsupported(f"the device {device!r}")
