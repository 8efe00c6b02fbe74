"""Functions that a script attaches to a cell or a tensor."""

from collections.abc import Callable, Sequence
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Node, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.compiled.ast_transform import traceable
from gradloom.frontends.common.compiled.control_flow import refuse_under_condition
from gradloom.frontends.common.compiled.gradient_rules import apply_rule
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing import gradient_hooks
from gradloom.frontends.common.tracing.base_tensor import BaseTensor
from gradloom.frontends.common.tracing.trace import building, current_frame


class Hook:
    """It is also the handle that removes it.

    The owner's `_hooks` is a tuple that each change replaces, so one guard notices them all.
    """

    def __init__(
        self, owner: Any, function: Any, event: str, *, prepend: bool = False, **options: Any
    ) -> None:
        self.owner, self.function, self.event = owner, checked_hook(function), event
        self.options = options
        _set_hooks(owner, (self, *_hooks_on(owner)) if prepend else (*_hooks_on(owner), self))

    def remove(self) -> None:
        _set_hooks(self.owner, tuple(x for x in _hooks_on(self.owner) if x is not self))

    def __enter__(self) -> "Hook":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "before" in state:  # As it was pickled when cells had only forward hooks.
            event = "forward_pre" if state.pop("before") else "forward"
            state |= {"owner": state.pop("cell"), "event": event, "options": {}}
        vars(self).update(state)


def checked_hook(function: Any) -> Any:
    if not callable(function):
        raise bad_type(f"a hook must be a function, not {type(function).__name__}")
    return function


def hooks_for(owner: Any, event: str) -> list[Hook]:
    return [hook for hook in _hooks_on(owner) if hook.event == event]


def _hooks_on(owner: Any) -> tuple[Hook, ...]:
    if not isinstance(owner, BaseTensor):
        return tuple(owner._hooks)
    if (frame := current_frame()) and not owner._born_in(frame):
        if any(owner is x for x in frame.trace.outer.arguments):
            frame.trace.observer.probe("_hooks")
        else:
            frame.trace.observer.read(vars(owner), "_hooks")
    # A parameter's clone has a copy of its attributes.
    return tuple(hook for hook in vars(owner).get("_hooks", ()) if hook.owner is owner)


def _set_hooks(owner: Any, hooks: tuple[Hook, ...]) -> None:
    if not isinstance(owner, BaseTensor):
        owner._hooks = hooks
        return
    if frame := current_frame():
        refuse_under_condition("a hook is added or removed")
        frame.trace.note_effect("adds or removes the hook of a tensor outside a gradient")
    vars(owner)["_hooks"] = hooks
    if not hooks:
        del vars(owner)["_hooks"]


class _TracedHook:
    """The handle of a hook on a tensor of a differentiated call."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def remove(self) -> None:
        gradient_hooks.unhook(self._node)


def register_hook(tensor: Any, hook: Callable[[Any], Any]) -> Hook | _TracedHook:
    """The hook is given the tensor's whole gradient, and may return another."""
    frame = current_frame()
    if not (frame and frame.is_differentiated and tensor._born_in(frame)) or tensor._state:
        return Hook(tensor, hook, "gradient")
    if tensor._birthplace is not frame:
        refuse_under_condition("a hook is added")
    value, wrap = tensor._read(), tensor._wrap
    rule = as_rule(checked_hook(hook), lambda grads: traceable(hook)(*grads), [value], wrap)
    tensor._value, node = gradient_hooks.hooked_since(tensor._birthtime, value, rule)
    return _TracedHook(node)


def through_hooks(tensor: Any, grad: Any) -> Any:
    """The gradient of an argument or a weight, after the hooks that it had before the call."""
    for hook in hooks_for(tensor, "gradient"):
        if (changed := traceable(hook.function)(grad)) is not None:
            with building():
                grad = grad._wrap(fitted(changed, grad._read()))
    return grad


def as_rule(
    identity: Any,
    function: Callable[[list[Any]], Any],
    like: Sequence[Value],
    wrap: Callable[[Value], Any],
) -> gradient_hooks.Rule:
    """From a function of tensors, which gives new ones for the first of them, or None.

    `identity` is the script's function that it calls, and `like` has the types of what it gives.
    """
    types = [x.type for x in like]

    def rule(grads: list[Value]) -> list[Value]:
        changed = function(list(map(wrap, grads)))
        if changed is None:
            return grads[: len(types)]
        changed = changed if isinstance(changed, tuple | list) else [changed]
        if len(changed) != len(types):
            raise bad_value(f"a hook gives {len(changed)} gradients in place of {len(types)}")
        return list(map(fitted, changed, grads))

    key = getattr(identity, "__code__", type(identity))
    return lambda grads: apply_rule(rule, grads, types, key)


def fitted(grad: Any, like: Value) -> Value:
    """What a script gives as a gradient. None is zero."""
    if not isinstance(grad, BaseTensor | int | float | None):
        raise bad_type(f"a gradient must be a tensor, not {type(grad).__name__}")
    with building():
        value = grad._read() if isinstance(grad, BaseTensor) else grad or 0
        value = ops.cast(numeric.as_value(value, like.dtype), like.dtype)
        if value.type.size == 1:
            value = ops.reshape(value, ())
        pairs = zip(value.shape[::-1], like.shape[::-1], strict=False)
        if value.rank > like.rank or not all(a == b or a == 1 for a, b in pairs):
            raise bad_value(f"a gradient of type {value.type} is given for {like.type}")
        return ops.broadcast(value, like.shape)
