"""What happens around a cell's `construct` inside a trace."""

from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from gradloom.compiler.errors import GradloomError, notice
from gradloom.compiler.ir import Value
from gradloom.frontends.common.compiled.ast_transform import traceable
from gradloom.frontends.common.compiled.gradient_rules import apply_rule
from gradloom.frontends.common.script.location import bad_value, call_explaining
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_plain_tensor, is_tensor
from gradloom.frontends.common.tracing.gradient_hooks import hooked, hooked_call
from gradloom.frontends.common.tracing.gradients import with_gradient
from gradloom.frontends.common.tracing.trace import Frame, with_precision
from gradloom.frontends.common.tracing.transforms import recomputed
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core import run_context
from gradloom.frontends.mindspore._core.hooks import Hook, as_rule, fitted, hooks_for
from gradloom.frontends.mindspore._core.tensors import Tensor, wrap
from gradloom.frontends.mindspore.ops import function as F

if TYPE_CHECKING:
    from gradloom.frontends.mindspore.nn.cell import Cell


class NoAttributeError(GradloomError, AttributeError):
    """A script's own cell lacks an attribute."""


def trace_call(cell: Cell, frame: Frame, args: Any, kwargs: Any) -> Any:
    trace = frame.trace
    leaves, layout = trees.flatten((args, kwargs), is_plain_tensor)
    call = id(cell), layout, *(trace.source(leaf._read()) for leaf in leaves)
    outer_scope, trace.scope = trace.scope, object.__getattribute__(cell, "__dict__")["_path"]
    asked = cell._compute_type
    try:
        with (
            frame.calling(call, lambda: _shares_its_forward_pass(cell)),
            type(cell)._around_construct(cell),
            with_precision(trace, asked._element) if asked else nullcontext(),
        ):
            if asked:
                args = F.mixed_precision_cast(mstype.float32, args)
            return (_with_hooks if cell._hooks else _run)(cell, frame, args, kwargs)
    finally:
        trace.scope = outer_scope


def _shares_its_forward_pass(cell: Cell) -> bool:
    """PyNative mode records a call for a later gradient only after `set_grad`."""
    return cell.requires_grad or run_context._is_graph_mode()


def _with_hooks(cell: Cell, frame: Frame, args: Any, kwargs: Any) -> Any:
    pending, output = hooks_for(cell, "forward"), None

    def after(hook: Hook, args: Any, output: Any) -> Any:
        keywords = [kwargs] if hook.options.get("with_kwargs") else []
        changed = traceable(hook.function)(cell, args, *keywords, output)
        return output if changed is None else changed

    def forward(args: Any) -> Any:
        nonlocal output
        output = _run(cell, frame, args, kwargs)
        while pending:
            output = after(pending.pop(0), args, output)
        return output

    try:
        for hook in hooks_for(cell, "forward_pre"):
            args, kwargs = _before(cell, hook, args, kwargs)
        return (
            _with_backward_hooks(cell, forward, args) if frame.is_differentiated else forward(args)
        )
    except Exception:
        for hook in (hook for hook in pending if hook.options.get("always_call")):
            try:
                after(hook, args, output)
            except Exception as error:
                notice(f"a forward hook of {cell.cls_name} raised {error!r} after another error")
        raise


def _before(cell: Cell, hook: Hook, args: Any, kwargs: Any) -> tuple[Any, Any]:
    if not hook.options.get("with_kwargs"):
        changed = traceable(hook.function)(cell, args)
        if changed is None:
            return args, kwargs
        return changed if isinstance(changed, tuple) else (changed,), kwargs
    changed = traceable(hook.function)(cell, args, kwargs)
    if not (changed is None or (isinstance(changed, tuple) and len(changed) == 2)):
        raise bad_value("a forward pre-hook with keywords must return None or (args, kwargs)")
    return changed or (args, kwargs)


def _with_backward_hooks(cell: Cell, forward: Any, args: Any) -> Any:
    """They see the gradients of the tensors among the positional arguments and the results."""
    if hooks := hooks_for(cell, "backward"):
        output = _with_both_gradients(cell, hooks, forward, args)
    else:
        output = forward(args)
    # The backward pass meets these in the opposite order.
    for hook in reversed(hooks_for(cell, "backward_pre")):
        output = _with_output_gradient(cell, hook.function, output)
    return output


def _with_output_gradient(cell: Cell, hook: Any, output: Any) -> Any:
    values, layout = _taken_apart(output)
    rule = as_rule(hook, lambda grads: traceable(hook)(cell, tuple(grads)), values, wrap)
    return _rebuilt(layout, hooked(values, rule)) if values else output


def _with_both_gradients(cell: Cell, hooks: list[Hook], forward: Any, args: Any) -> Any:
    inputs, layout = _taken_apart(args)
    count, results = len(inputs), list[trees.Structure]()

    def call(values: list[Value]) -> list[Value]:
        outputs, structure = _taken_apart(forward(_rebuilt(layout, values)))
        results.append(structure)
        return outputs

    def one(hook: Any, grads: list[Value]) -> list[Value]:
        def function(given: list[Tensor]) -> Any:
            return traceable(hook)(cell, tuple(given[:count]), tuple(given[count:]))

        return [*as_rule(hook, function, inputs, wrap)(grads), *grads[count:]]

    def rule(grads: list[Value]) -> list[Value]:
        for hook in hooks:
            grads = one(hook.function, grads)
        return grads[:count]

    outputs = hooked_call(call, inputs, [x._read() for x in cell.trainable_params()], rule)
    return _rebuilt(results[0], outputs)


def _taken_apart(tree: Any) -> tuple[list[Value], trees.Structure]:
    tensors, structure = trees.flatten(tree, is_tensor)
    return [tensor._read() for tensor in tensors], structure


def _rebuilt(structure: trees.Structure, values: list[Value]) -> Any:
    return trees.unflatten(structure, list(map(wrap, values)))


def _run(cell: Cell, frame: Frame, args: Any, kwargs: Any) -> Any:
    run = _with_bprop if has_bprop(cell) else _construct
    if not frame.is_differentiated:
        return run(cell, args, kwargs)
    dropped = cell._recomputed
    with recomputed(results=dropped == "results") if dropped else nullcontext():
        return run(cell, args, kwargs)


def has_bprop(cell: Cell) -> bool:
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
    """It gives the inputs' gradients, or those and a dict of the weights'."""
    given, layout = _taken_apart(args)
    weights = list(getattr(cell, "internal_params", None) or cell.trainable_params())
    count, results = len(given), list[trees.Structure]()
    by_weight_too = count + len(weights)

    def forward(inputs: list[Value]) -> list[Value]:
        output = traceable(cell.construct)(*_rebuilt(layout, inputs[:count]), **kwargs)
        outputs, structure = _taken_apart(output)
        results.append(structure)
        return outputs

    def backward(inputs: list[Value], outputs: list[Value], seeds: list[Value]) -> list[Value]:
        types = [x.type for x in inputs]
        return apply_rule(rule, [*inputs, *outputs, *seeds], types, type(cell))

    def rule(operands: list[Value]) -> list[Value]:
        inputs, rest = operands[:by_weight_too], operands[by_weight_too:]
        output, seed = (
            _rebuilt(results[0], x) for x in (rest[: len(rest) // 2], rest[len(rest) // 2 :])
        )
        grads = traceable(cell.bprop)(*_rebuilt(layout, inputs[:count]), output, seed)
        return list(map(fitted, _listed(grads, args, weights), inputs))

    outputs = with_gradient(forward, backward, [*given, *(x._read() for x in weights)])
    return _rebuilt(results[0], outputs)


def _listed(grads: Any, args: Any, weights: list[Any]) -> list[Any]:
    """What a bprop has returned, as a gradient for each tensor among the arguments and weights."""
    grads, by_weight = grads if isinstance(grads, tuple | list) else (grads,), {}
    if len(grads) == 2 and isinstance(grads[1], dict) and not isinstance(args[-1], dict):
        by_weight = {id(weight): grad for weight, grad in grads[1].items()}
        grads = grads[0] if isinstance(grads[0], tuple | list) else grads[:1]
    if not by_weight.keys() <= set(map(id, weights)):
        raise bad_value("bprop gives a gradient for a weight that is not in 'internal_params'")
    if len(grads) != len(args):
        raise bad_value(f"bprop gives {len(grads)} gradients for {len(args)} inputs")
    pairs = zip(grads, args, strict=True)
    wanted = [grad for grad, arg in pairs if trees.flatten(arg, is_tensor)[0]]
    flat = trees.flatten(wanted, lambda x: not isinstance(x, tuple | list))[0]
    return [*flat, *(by_weight.get(id(weight)) for weight in weights)]
