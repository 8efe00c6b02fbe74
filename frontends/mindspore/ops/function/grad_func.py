"""Gradients of cells and functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.compiled.ast_transform import traceable
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.common.tracing.gradients import differentiate, tracing_frame
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.parameters import Parameter, ParameterTuple
from gradloom.frontends.mindspore._core.tensors import Tensor, wrap
from gradloom.frontends.mindspore.common.api import _compiled_call


@dataclass
class _Gradients:
    output: Any
    by_argument: tuple[Any, ...]
    by_weight: tuple[Tensor, ...]


def _seed(given: Any, output: Value) -> Value:
    value = Tensor(given, output.dtype)._value
    if value.type.size == 1:
        return ops.broadcast(ops.reshape(value, ()), output.shape)
    if value.shape != output.shape:
        raise bad_value(f"the sensitivity is {value.type}, but the output is {output.type}")
    return value


def _seeds(sens: Any, outputs: Sequence[Value]) -> list[Value]:
    """One number or tensor serves every output."""
    given = trees.flatten(sens, lambda x: not isinstance(x, tuple | list))[0]
    given = given if isinstance(sens, tuple | list) else given * len(outputs)
    if len(given) != len(outputs):
        raise bad_value(f"{len(given)} sensitivities are given for {len(outputs)} outputs")
    return list(map(_seed, given, outputs))


def _gradients(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    *,
    positions: Sequence[int] = (),
    weights: Sequence[Parameter] = (),
    sens: Any = 1,
    has_aux: bool = False,
) -> _Gradients:
    """Inside a trace, differentiate a call by some of its arguments and some parameters."""
    if any(position >= len(args) for position in positions):
        raise bad_value(f"a gradient is asked for at {list(positions)} of {len(args)} arguments")
    leaves, layout = trees.flatten(tuple(args[n] for n in positions), is_tensor)
    seen: dict[str, Any] = {}
    trace = tracing_frame().trace
    for weight in weights:
        weight._read()  # Guards the parameter, and gives its name to the graph's.
        trace.observer.read(vars(weight), "requires_grad")
    # Graph mode goes by the list alone.
    trained = [weight for weight in weights if weight.requires_grad or not trace.python]

    def forward(inputs: list[Value]) -> list[Value]:
        varied = dict(zip(positions, trees.unflatten(layout, list(map(wrap, inputs))), strict=True))
        output = traceable(function)(*(varied.get(n, x) for n, x in enumerate(args)), **kwargs)
        if has_aux and not (isinstance(output, tuple | list) and len(output) > 1):
            raise bad_value("with has_aux=True the function must return at least two values")
        tensors, seen["layout"] = trees.flatten(output, is_tensor)
        seen["seeded"] = len(trees.flatten(output[0], is_tensor)[0]) if has_aux else len(tensors)
        return [tensor._read() for tensor in tensors]

    result = differentiate(
        forward,
        [leaf._read() for leaf in leaves],
        [weight._state for weight in trained],
        lambda outputs: _seeds(sens, outputs[: seen["seeded"]]),
    )
    by_weight = dict(zip(map(id, trained), result.by_state, strict=True))
    return _Gradients(
        trees.unflatten(seen["layout"], list(map(wrap, result.outputs))),
        trees.unflatten(layout, list(map(wrap, result.by_input))),
        tuple(wrap(by_weight.get(id(x)) or ops.full(x._type, 0)) for x in weights),
    )


def _weights(given: Any) -> ParameterTuple:
    if isinstance(given, ParameterTuple):
        return given
    return ParameterTuple([given] if isinstance(given, Parameter) else given or ())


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
        chosen = _weights(weights) if self.get_by_list else ParameterTuple()
        options = get_all, by_list, takes_sens = self.get_all, self.get_by_list, self.sens_param

        def body(*args: Any, **kwargs: Any) -> Any:
            sens = 1
            if takes_sens and "sens" in kwargs:
                sens = kwargs.pop("sens")
            elif takes_sens:
                args, sens = args[:-1], args[-1]
            positions = _tensor_positions(args)[: None if get_all else 0 if by_list else 1]
            found = _gradients(fn, args, kwargs, positions=positions, weights=chosen, sens=sens)
            by_weight = found.by_weight[0] if isinstance(weights, Parameter) else found.by_weight
            if by_list:
                return (found.by_argument, by_weight) if get_all else by_weight
            return found.by_argument if get_all or not positions else found.by_argument[0]

        purpose = GradOperation, options, type(weights), tuple(map(id, chosen))
        return lambda *args, **kwargs: _compiled_call(fn, purpose, body, args, kwargs)


def _gradient_function(
    fn: Callable[..., Any], position: Any, weights: Any, has_aux: bool, with_value: bool
) -> Callable[..., Any]:
    if not callable(fn):
        raise bad_type(f"only a cell or a function has a gradient, not {type(fn).__name__}")
    if position is None and weights is None:
        raise bad_value("'grad_position' and 'weights' cannot both be None")
    positions, chosen = checks.integers(() if position is None else position), _weights(weights)

    def body(*args: Any, **kwargs: Any) -> Any:
        found = _gradients(fn, args, kwargs, positions=positions, weights=chosen, has_aux=has_aux)
        by_argument = found.by_argument[0] if len(positions) == 1 else found.by_argument
        by_weight = found.by_weight[0] if isinstance(weights, Parameter) else found.by_weight
        grads = (
            by_argument if weights is None else (by_argument, by_weight) if positions else by_weight
        )
        if with_value:
            return found.output, grads
        return (grads, tuple(found.output[1:])) if has_aux else grads

    purpose = positions, has_aux, with_value, type(weights), tuple(map(id, chosen))
    return lambda *args, **kwargs: _compiled_call(fn, purpose, body, args, kwargs)


def grad(
    fn: Callable[..., Any],
    grad_position: Any = 0,
    weights: Any = None,
    has_aux: bool = False,
    return_ids: bool = False,
) -> Callable[..., Any]:
    checks.only_default("grad", return_ids=(return_ids, False))
    return _gradient_function(fn, grad_position, weights, has_aux, with_value=False)


def value_and_grad(
    fn: Callable[..., Any],
    grad_position: Any = 0,
    weights: Any = None,
    has_aux: bool = False,
    return_ids: bool = False,
) -> Callable[..., Any]:
    checks.only_default("value_and_grad", return_ids=(return_ids, False))
    return _gradient_function(fn, grad_position, weights, has_aux, with_value=True)


publish(globals())
