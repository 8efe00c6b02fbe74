"""What happens around a cell's `construct` inside a trace."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import Value
from gradloom.frontends.common.compiled.ast_transform import traceable
from gradloom.frontends.common.compiled.gradient_rules import apply_rule
from gradloom.frontends.common.script.location import bad_value, call_explaining, unsupported
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_plain_tensor, is_tensor
from gradloom.frontends.common.tracing.gradients import with_gradient
from gradloom.frontends.common.tracing.trace import Frame
from gradloom.frontends.mindspore._core import run_context
from gradloom.frontends.mindspore._core.tensors import wrap
from gradloom.frontends.mindspore.ops import function as F

if TYPE_CHECKING:
    from gradloom.frontends.mindspore.nn.cell import Cell


class NoAttributeError(GradloomError, AttributeError):
    """A script's own cell lacks an attribute."""


class Hook:
    def __init__(self, cell: Cell, function: Callable[..., Any], *, before: bool) -> None:
        self.cell, self.function, self.before = cell, function, before
        cell._hooks = (*cell._hooks, self)

    def remove(self) -> None:
        self.cell._hooks = tuple(hook for hook in self.cell._hooks if hook is not self)


def trace_call(cell: Cell, frame: Frame, args: Any, kwargs: Any) -> Any:
    trace = frame.trace
    leaves, layout = trees.flatten((args, kwargs), is_plain_tensor)
    call = id(cell), layout, *(trace.source(leaf._read()) for leaf in leaves)
    outer_scope, trace.scope = trace.scope, object.__getattribute__(cell, "__dict__")["_path"]
    try:
        with (
            frame.calling(call, lambda: _shares_its_forward_pass(cell)),
            type(cell)._around_construct(cell),
        ):
            if cell._compute_type:
                args = F.mixed_precision_cast(cell._compute_type, args)
            return _with_hooks(cell, frame, args, kwargs)
    finally:
        trace.scope = outer_scope


def _shares_its_forward_pass(cell: Cell) -> bool:
    """PyNative mode records a call for a later gradient only after `set_grad`."""
    return cell.requires_grad or run_context._is_graph_mode()


def _with_hooks(cell: Cell, frame: Frame, args: Any, kwargs: Any) -> Any:
    hooks = cell._hooks
    for hook in (hook for hook in hooks if hook.before):
        if (changed := traceable(hook.function)(cell, args)) is not None:
            args = changed if isinstance(changed, tuple) else (changed,)
    run = _with_bprop if _has_bprop(cell) else _construct
    output = run(cell, args, kwargs)
    for hook in (hook for hook in hooks if not hook.before):
        if (changed := traceable(hook.function)(cell, args, output)) is not None:
            output = changed
    return output


def _has_bprop(cell: Cell) -> bool:
    try:
        type(cell).__getattribute__(cell, "bprop")  # No child or parameter is one.
    except AttributeError:
        return False
    return True


def _construct(cell: Cell, args: Any, kwargs: Any) -> Any:
    if str(getattr(cell.construct, "__module__", "")).startswith("gradloom."):
        return call_explaining(type(cell).__name__, cell.construct, args, kwargs)
    return traceable(cell.construct)(*args, **kwargs)


def _with_bprop(cell: Cell, args: Any, kwargs: Any) -> Any:
    if cell.trainable_params():
        raise unsupported(f"a bprop in {cell.cls_name}, a cell with trainable parameters")
    leaves, layout = trees.flatten(args, is_tensor)
    results: list[trees.Structure] = []

    def rebuilt(structure: trees.Structure, values: list[Value]) -> Any:
        return trees.unflatten(structure, list(map(wrap, values)))

    def forward(inputs: list[Value]) -> list[Value]:
        output = traceable(cell.construct)(*rebuilt(layout, inputs), **kwargs)
        tensors, structure = trees.flatten(output, is_tensor)
        results.append(structure)
        return [tensor._read() for tensor in tensors]

    def backward(inputs: list[Value], outputs: list[Value], seeds: list[Value]) -> list[Value]:
        types = [x.type for x in inputs]
        return apply_rule(rule, [*inputs, *outputs, *seeds], types, type(cell))

    def rule(operands: list[Value]) -> list[Value]:
        count = (len(operands) - len(leaves)) // 2
        inputs, rest = operands[: len(leaves)], operands[len(leaves) :]
        outputs, seeds = rest[:count], rest[count:]
        given = *rebuilt(layout, inputs), rebuilt(results[0], outputs), rebuilt(results[0], seeds)
        grads = traceable(cell.bprop)(*given)
        grads = grads if isinstance(grads, tuple | list) else (grads,)
        if len(grads) != len(args):
            raise bad_value(f"bprop gives {len(grads)} gradients for {len(args)} inputs")
        pairs = zip(grads, args, strict=True)
        wanted = [grad for grad, arg in pairs if trees.flatten(arg, is_tensor)[0]]
        flat = trees.flatten(wanted, lambda x: not isinstance(x, tuple | list))[0]
        return list(map(_fitted, flat, inputs))

    outputs = with_gradient(forward, backward, [leaf._read() for leaf in leaves])
    return rebuilt(results[0], outputs)


def _fitted(grad: Any, like: Value) -> Value:
    return F.broadcast_to(F.cast(0 if grad is None else grad, like.dtype), like.shape)._read()
