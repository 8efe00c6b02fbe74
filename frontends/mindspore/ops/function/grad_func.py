"""Gradients of cells and functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.compiled.ast_transform import traceable
from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value, unsupported
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.common.tracing.gradients import Differentiated, differentiate, tracing_frame
from gradloom.frontends.mindspore._core import checks, run_context
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.hooks import through_hooks
from gradloom.frontends.mindspore._core.parameters import Parameter, ParameterTuple
from gradloom.frontends.mindspore._core.sensitivities import _seeds, _take_sens
from gradloom.frontends.mindspore._core.sparse_tensors import with_indices_of
from gradloom.frontends.mindspore._core.tensors import Tensor, wrap
from gradloom.frontends.mindspore.common.api import _compiled_call, _no_grad


@dataclass
class _Gradients:
    output: Any
    by_argument: tuple[Any, ...]
    by_weight: tuple[Tensor, ...]


@dataclass
class _TracedCall:
    output: Any
    found: Differentiated
    inputs: trees.Structure
    outputs: trees.Structure
    """That of the results that have gradients, whose tensors number `seeded`."""
    seeded: int
    places: list[int | None]
    """Of each weight in `found.by_state`. A frozen one has none."""


def _trace_call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    positions: Sequence[int],
    weights: Sequence[Parameter],
    has_aux: bool,
    seeds_for: Callable[[list[Value]], Sequence[Value]],
    captured: Sequence[Tensor] = (),
) -> _TracedCall:
    """Inside a trace, a request for gradients by some arguments and some parameters.

    Those by the `captured` tensors, which the function finds for itself, follow the arguments'.
    """
    if any(not 0 <= position < len(args) for position in positions):
        raise bad_value(f"a gradient is asked for at {list(positions)} of {len(args)} arguments")
    leaves, layout = trees.flatten(tuple(args[n] for n in positions), is_tensor)
    seen: dict[str, Any] = {}
    trace = tracing_frame().trace
    for weight in weights:
        weight._read()  # Guards the parameter, and gives its name to the graph's.
        trace.observer.read(vars(weight), "requires_grad")
    for tensor in captured:
        if tensor._born_in(trace.root):
            raise unsupported("a gradient by a library's weight that the traced code has made")
        trace.outer.number(tensor)  # Its contents are an input, since training changes them.
    # Graph mode goes by the list alone.
    trained = {id(x): x._state for x in weights if x.requires_grad or not trace.python}

    def forward(inputs: list[Value]) -> list[Value]:
        with trace.outer.holding(captured, inputs[len(leaves) :]):
            return call(inputs[: len(leaves)])

    def call(inputs: list[Value]) -> list[Value]:
        varied = dict(zip(positions, trees.unflatten(layout, list(map(wrap, inputs))), strict=True))
        output = traceable(function)(*(varied.get(n, x) for n, x in enumerate(args)), **kwargs)
        if has_aux and not (isinstance(output, tuple | list) and len(output) > 1):
            raise bad_value("with has_aux=True the function must return at least two values")
        tensors, seen["layout"] = trees.flatten(output, is_tensor)
        seeded, seen["outputs"] = trees.flatten(output[0] if has_aux else output, is_tensor)
        seen["seeded"] = len(seeded)
        return [tensor._read() for tensor in tensors]

    found = differentiate(
        forward,
        [leaf._read() for leaf in (*leaves, *captured)],
        list(trained.values()),
        lambda outputs: seeds_for(outputs[: seen["seeded"]]),
    )
    output = trees.unflatten(seen["layout"], list(map(wrap, found.outputs)))
    place_of = {key: place for place, key in enumerate(trained)}
    places = [place_of.get(id(weight)) for weight in weights]
    return _TracedCall(output, found, layout, seen["outputs"], seen["seeded"], places)


def _gradients(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    *,
    positions: Sequence[int] = (),
    weights: Sequence[Tensor] = (),
    sens: Any = 1,
    has_aux: bool = False,
) -> _Gradients:
    """Inside a trace, differentiate a call by some of its arguments and some parameters."""
    stateful = [x for x in weights if isinstance(x, Parameter)]
    plain = list({id(x): x for x in weights if _is_trained_tensor(x)}.values())
    seeds_for = partial(_seeds, sens)
    call = _trace_call(function, args, kwargs, positions, stateful, has_aux, seeds_for, plain)
    varied = [args[n] for n in positions]
    leaves = trees.flatten(varied, is_tensor)[0]
    by_input = list(map(through_hooks, leaves, map(wrap, call.found.by_input)))
    found = dict(zip(map(id, plain), call.found.by_input[len(leaves) :], strict=True))
    places = zip(stateful, call.places, strict=True)
    found |= {id(x): call.found.by_state[n] for x, n in places if n is not None}
    by_weight = tuple(
        through_hooks(x, wrap(found[id(x)])) if id(x) in found else wrap(ops.full(x._type, 0))
        for x in weights
    )
    by_argument = with_indices_of(varied, trees.unflatten(call.inputs, by_input))
    return _Gradients(call.output, by_argument, by_weight)


def _is_trained_tensor(weight: Tensor) -> bool:
    if isinstance(weight, Parameter):
        return False
    tracing_frame().trace.observer.read(vars(weight), "requires_grad")
    return bool(getattr(weight, "requires_grad", True))


def _gradient_call(fn: Any, purpose: Any, body: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if _no_grad.is_open() and not run_context._is_graph_mode():
        raise bad_usage("a gradient cannot be taken inside _no_grad")
    return _compiled_call(fn, purpose, body, args, kwargs)


def _require_callable(fn: Any) -> Any:
    if not callable(fn):
        raise bad_type(f"expected a cell or a function, not {type(fn).__name__}")
    return fn


def _weights(given: Any) -> ParameterTuple:
    if isinstance(given, ParameterTuple):
        return given
    return ParameterTuple([given] if isinstance(given, Parameter) else given or ())


def _any_weights(given: Any) -> tuple[Tensor, ...]:
    """A library's own class of weights is a tensor that has a `__parameter__` method."""
    if isinstance(given, ParameterTuple):
        return given
    items = (given,) if is_tensor(given) else tuple(given or ())
    _weights(x for x in items if not (is_tensor(x) and hasattr(type(x), "__parameter__")))
    return items


def _tensor_positions(args: Sequence[Any]) -> list[int]:
    return [n for n, arg in enumerate(args) if trees.flatten(arg, is_tensor)[0]]


class GradOperation:
    def __init__(self, *args: Any, name: str = "", **kwargs: Any) -> None:
        """Early releases take a name first."""
        self._configure(*args[bool(args and isinstance(args[0], str)) :], **kwargs)

    def _configure(
        self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False
    ) -> None:
        self.get_all = checks.flag("get_all", get_all)
        self.get_by_list = checks.flag("get_by_list", get_by_list)
        self.sens_param = checks.flag("sens_param", sens_param)

    def __call__(self, fn: Callable[..., Any], weights: Any = None) -> Callable[..., Any]:
        chosen = _any_weights(weights) if self.get_by_list else ParameterTuple()
        options = get_all, by_list, takes_sens = self.get_all, self.get_by_list, self.sens_param

        def body(*args: Any, **kwargs: Any) -> Any:
            args, sens = _take_sens(args, kwargs) if takes_sens else (args, 1)
            positions = _tensor_positions(args)[: None if get_all else 0 if by_list else 1]
            found = _gradients(fn, args, kwargs, positions=positions, weights=chosen, sens=sens)
            by_weight = found.by_weight[0] if is_tensor(weights) else found.by_weight
            if by_list:
                return (found.by_argument, by_weight) if get_all else by_weight
            return found.by_argument if get_all or not positions else found.by_argument[0]

        purpose = GradOperation, options, type(weights), tuple(map(id, chosen))
        return lambda *args, **kwargs: _gradient_call(fn, purpose, body, args, kwargs)


def _gradient_function(
    fn: Callable[..., Any], position: Any, weights: Any, with_value: bool, **flags: bool
) -> Callable[..., Any]:
    _require_callable(fn)
    if position is None and weights is None:
        raise bad_value("'grad_position' and 'weights' cannot both be None")
    positions, chosen = checks.integers(() if position is None else position), _any_weights(weights)
    options = has_aux, return_ids, takes_sens = tuple(checks.flag(*x) for x in flags.items())

    def body(*args: Any, **kwargs: Any) -> Any:
        args, sens = _take_sens(args, kwargs) if takes_sens else (args, 1)
        found = _gradients(
            fn, args, kwargs, positions=positions, weights=chosen, sens=sens, has_aux=has_aux
        )
        by_argument: Any = found.by_argument
        by_weight: Any = found.by_weight
        if return_ids:
            by_argument = tuple(zip(positions, by_argument, strict=True))
            by_weight = tuple(zip(map(_guarded_name, chosen), by_weight, strict=True))
        by_argument = by_argument[0] if len(positions) == 1 else by_argument
        by_weight = by_weight[0] if is_tensor(weights) else by_weight
        grads = (
            by_argument if weights is None else (by_argument, by_weight) if positions else by_weight
        )
        if with_value:
            return found.output, grads
        return (grads, tuple(found.output[1:])) if has_aux else grads

    purpose = positions, options, with_value, type(weights), tuple(map(id, chosen))
    return lambda *args, **kwargs: _gradient_call(fn, purpose, body, args, kwargs)


def _guarded_name(weight: Tensor) -> str | None:
    tracing_frame().trace.observer.read(vars(weight), "name")
    return weight.name


def grad(
    fn: Callable[..., Any],
    grad_position: Any = 0,
    weights: Any = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Callable[..., Any]:
    flags = {"has_aux": has_aux, "return_ids": return_ids, "sens_param": sens_param}
    return _gradient_function(fn, grad_position, weights, False, **flags)


def value_and_grad(
    fn: Callable[..., Any],
    grad_position: Any = 0,
    weights: Any = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Callable[..., Any]:
    flags = {"has_aux": has_aux, "return_ids": return_ids, "sens_param": sens_param}
    return _gradient_function(fn, grad_position, weights, True, **flags)


def get_grad(gradients: Any, identifier: int | Parameter) -> Any:
    """From the result of `return_ids=True`, the gradient of an argument's position or a weight."""
    if not isinstance(identifier, int | Parameter):
        raise bad_type(f"a gradient is found by a position or a Parameter, not {identifier!r}")
    key = identifier.name if isinstance(identifier, Parameter) else identifier

    def is_pair(item: Any) -> bool:
        return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], int | str)

    for name, found in trees.flatten(gradients, is_pair)[0]:
        if name == key:
            return found
    raise bad_usage(f"there is no gradient for {key!r} among these")


publish(globals())
