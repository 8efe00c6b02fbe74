"""Jacobians, their products with vectors, and higher derivatives.

Each traces its function once. Every derivative is then taken of that graph, so all see the same
random numbers and weights, and statistics advance once.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Graph, Value, build_region, dims
from gradloom.compiler.ir.sizing import specialized
from gradloom.compiler.ops.regions import push_forward
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.common.tracing.extents import for_compiler, for_script
from gradloom.frontends.common.tracing.gradients import tracing_frame
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.hooks import through_hooks
from gradloom.frontends.mindspore._core.parameters import Parameter
from gradloom.frontends.mindspore._core.sensitivities import _seeds
from gradloom.frontends.mindspore._core.tensors import Tensor, wrap
from gradloom.frontends.mindspore.common.api import _compiled_call
from gradloom.frontends.mindspore.ops.function.grad_func import (
    _gradient_call,
    _require_callable,
    _trace_call,
    _TracedCall,
    _weights,
)


class _Traced:
    """A traced call as a graph, whose first parameters are those that it is differentiated by."""

    def __init__(self, call: _TracedCall) -> None:
        self.body = call.found.request.regions[0].clone()
        del self.body.results[call.seeded :]
        self.inputs, self.outputs, self.places = call.inputs, call.outputs, call.places
        self.input_count, self.weight_count = len(call.found.by_input), len(call.found.by_state)


class _Linearization(NamedTuple):
    """A function with its operands' values. It can outlive the call that has made it."""

    function: _Traced
    operands: tuple[Tensor, ...]
    sizes: dict[str, Any]

    @staticmethod
    def of(call: _TracedCall) -> "_Linearization":
        symbols = tracing_frame().trace.symbols.sizes
        sizes = {name: for_script(dims.symbol(name)) for name in symbols}
        return _Linearization(_Traced(call), tuple(map(wrap, call.found.request.inputs)), sizes)

    def graph(self) -> tuple[Graph, list[Value]]:
        extents = checks.integers(*map(for_compiler, self.sizes.values()))
        body = specialized(self.function.body, dict(zip(self.sizes, extents, strict=True)))
        return body, [x._read() for x in self.operands]


def _rebuilt(structure: trees.Structure, values: Sequence[Value]) -> Any:
    return trees.unflatten(structure, list(map(wrap, values)))


def _pull(body: Graph, operands: Sequence[Value], seeds: Sequence[Value], n: int) -> list[Value]:
    """The gradients of the first n operands."""
    request = ops.Grad(tuple(range(n)))
    return request.emit(*operands, *seeds, regions=[body.clone()])[len(body.results) :]


def _pulled(point: _Linearization, sens: Any) -> tuple[Any, tuple[Tensor, ...]]:
    function, (body, operands) = point.function, point.graph()
    count = function.input_count
    grads = _pull(body, operands, _seeds(sens, body.results), count + function.weight_count)
    return _rebuilt(function.inputs, grads[:count]), tuple(map(wrap, grads[count:]))


def _pushed(point: _Linearization, tangents: Any) -> Any:
    body, operands = point.graph()
    given = _vectors(tangents, operands[: point.function.input_count])
    return _rebuilt(point.function.outputs, push_forward(body, operands, given))


def _vectors(given: Any, like: Sequence[Value]) -> list[Value]:
    tensors = trees.flatten(given, is_tensor)[0]
    if [x._type.shape for x in tensors] != [x.shape for x in like]:
        found, wanted = [x._type for x in tensors], [x.type for x in like]
        shown = (", ".join(map(str, types)) for types in (found, wanted))
        raise bad_value("the vectors are ({}), but the inputs are ({})".format(*shown))
    return [ops.cast(x._read(), y.dtype) for x, y in zip(tensors, like, strict=True)]


def _arguments(name: str, inputs: Any) -> tuple[Any, ...]:
    if not isinstance(inputs, Tensor | tuple | list):
        raise bad_type(f"'{name}' must be a tensor or a tuple of them, not {type(inputs).__name__}")
    return (inputs,) if isinstance(inputs, Tensor) else tuple(inputs)


def _by_all(fn: Any, args: Sequence[Any], weights: Any = (), has_aux: bool = False) -> _TracedCall:
    return _trace_call(fn, args, {}, range(len(args)), weights, has_aux, lambda outputs: ())


def vjp(fn: Callable[..., Any], *inputs: Any, weights: Any = None, has_aux: bool = False) -> Any:
    """The function's result, and a function from that result's gradient to the inputs'."""
    chosen, has_aux = _weights(weights), checks.flag("has_aux", has_aux)

    def body(*args: Any) -> Any:
        call = _by_all(fn, args, chosen, has_aux)
        return call.output, _Linearization.of(call)

    purpose = vjp, has_aux, tuple(map(id, chosen))
    output, point = _gradient_call(_require_callable(fn), purpose, body, inputs, {})

    def pull_back(*sens: Any) -> Any:
        by_input, found = _compiled_call(point.function, vjp, _pulled, (point, sens), {})
        grads, layout = trees.flatten(by_input, is_tensor)
        leaves = trees.flatten(inputs, is_tensor)[0]
        by_input = trees.unflatten(layout, list(map(through_hooks, leaves, grads)))
        if weights is None:
            return by_input
        by_weight = tuple(
            Tensor(np.zeros(x.shape), x.dtype) if place is None else through_hooks(x, found[place])
            for x, place in zip(chosen, point.function.places, strict=True)
        )
        return by_input, by_weight[0] if isinstance(weights, Parameter) else by_weight

    if not has_aux:
        return output, pull_back
    return output[0], pull_back, output[1] if len(output) == 2 else tuple(output[1:])


def jvp(fn: Callable[..., Any], inputs: Any, v: Any, has_aux: bool = False) -> Any:
    """The function's result, and its derivative in the direction `v`."""
    has_aux = checks.flag("has_aux", has_aux)

    def body(args: Any, tangents: Any) -> Any:
        call = _by_all(fn, args, has_aux=has_aux)
        change = _pushed(_Linearization.of(call), tangents)
        return (call.output[0], change, call.output[1]) if has_aux else (call.output, change)

    given = _arguments("inputs", inputs), _arguments("v", v)
    return _gradient_call(_require_callable(fn), (jvp, has_aux), body, given, {})


def linearize(fn: Callable[..., Any], inputs: Any) -> Any:
    """The function's result, and a function from a direction to its derivative there."""

    def body(*args: Any) -> Any:
        call = _by_all(fn, args)
        return call.output, _Linearization.of(call)

    args = _arguments("inputs", inputs)
    output, point = _gradient_call(_require_callable(fn), linearize, body, args, {})
    return output, lambda *v: _compiled_call(point.function, jvp, _pushed, (point, v), {})


Blocks = list[list[Value]]
"""Of a Jacobian, by result and then by input."""


def _basis(x: Value) -> Value:
    """A stack of tensors like x, each of which has a single one."""
    size = x.type.size
    ones = ops.equal(ops.positions(size, 0, 2), ops.positions(size, 1, 2))
    return ops.reshape(ops.cast(ones, x.dtype), (size, *x.shape))


def _alone(value: Value, number: int, like: Sequence[Value]) -> list[Value]:
    return [value if n == number else ops.full(x.type, 0) for n, x in enumerate(like)]


def _by_rows(body: Graph, operands: list[Value], count: int) -> Blocks:
    def rows(result: Value) -> list[Value]:
        part = Graph(body.name, body.params, body.nodes, [result])
        stacks = ops.vmap(lambda seeds: _pull(part, operands, seeds, count), [_basis(result)])
        return [ops.reshape(x, (*result.shape, *x.shape[1:])) for x in stacks]

    return list(map(rows, body.results))


def _by_columns(body: Graph, operands: list[Value], count: int) -> Blocks:
    def columns(number: int, x: Value) -> list[Value]:
        def column(tangent: list[Value]) -> list[Value]:
            return push_forward(body, operands, _alone(tangent[0], number, operands[: number + 1]))

        last = (ops.transpose(y, (*range(1, y.rank), 0)) for y in ops.vmap(column, [_basis(x)]))
        return [ops.reshape(y, (*y.shape[:-1], *x.shape)) for y in last]

    by_input = [columns(number, x) for number, x in enumerate(operands[:count])]
    return [[stacks[number] for stacks in by_input] for number in range(len(body.results))]


def _jacobian_function(
    method: Callable[[Graph, list[Value], int], Blocks], fn: Any, position: Any, has_aux: bool
) -> Callable[..., Any]:
    _require_callable(fn)
    positions, has_aux = checks.integers(position), checks.flag("has_aux", has_aux)

    def body(*args: Any, **kwargs: Any) -> Any:
        call = _trace_call(fn, args, kwargs, positions, (), has_aux, lambda outputs: ())
        function = _Traced(call)
        blocks = method(function.body, call.found.request.inputs, function.input_count)
        rows = [_rebuilt(function.inputs, row) for row in blocks]
        rows = [row[0] for row in rows] if len(positions) == 1 else rows
        jacobian = trees.unflatten(function.outputs, rows)
        return (jacobian, call.output[1]) if has_aux else jacobian

    purpose = method, positions, has_aux
    return lambda *args, **kwargs: _gradient_call(fn, purpose, body, args, kwargs)


def jacrev(
    fn: Callable[..., Any], grad_position: Any = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The Jacobian, row by row. It has a result's axes, and then an input's."""
    return _jacobian_function(_by_rows, fn, grad_position, has_aux)


def jacfwd(
    fn: Callable[..., Any], grad_position: Any = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The Jacobian, column by column, which suits few inputs and many results."""
    return _jacobian_function(_by_columns, fn, grad_position, has_aux)


def _differentiated_in_time(body: Graph, moving: int, count: int, like: list[Value]) -> Graph:
    """The body's first `moving` parameters are `count` inputs, then their derivatives in turn.

    The result takes one more derivative of each, and gives the derivatives of the body's results.
    """

    def derivative(params: list[Value]) -> list[Value]:
        arguments = [*params[:moving], *params[moving + count :]]
        return push_forward(body, arguments, params[count : moving + count])

    return build_region(body.name, like, derivative)


def _applied(body: Graph, operands: Sequence[Value]) -> list[Value]:
    """As a request for no gradient, since a trace takes a graph only as a region."""
    return ops.Grad(()).emit(*operands, regions=[body.clone()])


def _taylor(
    fn: Any, primals: Any, series: Callable[[list[Value]], Blocks]
) -> tuple[Any, Any, Blocks]:
    """The result, its layout, and its derivatives by order, given those of the inputs."""

    def floating(x: Tensor) -> Tensor:
        return x if x._type.dtype.is_inexact else wrap(ops.cast(x._read(), DType.F32))

    call = _by_all(fn, trees.map_leaves(floating, primals, is_tensor))
    function, operands = _Traced(call), list(call.found.request.inputs)
    body, count, found = function.body, function.input_count, []
    for order, terms in enumerate(series(operands[:count]), 1):
        operands[order * count : order * count] = terms
        body = _differentiated_in_time(body, order * count, count, operands)
        found.append(_applied(body, operands))
    return call.output, function.outputs, found


def jet(fn: Callable[..., Any], primals: Any, series: Any) -> Any:
    """The result and its first n derivatives, given those of the inputs along a first axis."""

    def body(args: Any, stacks: Any) -> Any:
        orders = stacks[0].shape[0] if stacks and stacks[0].ndim else 0
        if not orders or any(x.shape[:1] != (orders,) for x in stacks):
            raise bad_value("each series must give the same number of derivatives, at least one")
        output, layout, found = _taylor(
            fn, args, lambda like: [_vectors([x[n] for x in stacks], like) for n in range(orders)]
        )
        rows = [[ops.reshape(x, (1, *x.shape)) for x in terms] for terms in found]
        return output, _rebuilt(layout, [ops.Concat(0)(*x) for x in zip(*rows, strict=True)])

    given = _arguments("primals", primals), _arguments("series", series)
    return _gradient_call(_require_callable(fn), jet, body, given, {})


def derivative(fn: Callable[..., Any], primals: Any, order: int) -> Any:
    """The result, and its derivative of an order as every input grows at the rate 1."""
    order = checks.whole("order", order)

    def series(like: list[Value]) -> Blocks:
        return [[ops.full(x.type, n == 0) for x in like] for n in range(order)]

    def body(*args: Any) -> Any:
        output, layout, found = _taylor(fn, args, series)
        return output, _rebuilt(layout, found[-1])

    args = _arguments("primals", primals)
    return _gradient_call(_require_callable(fn), (derivative, order), body, args, {})


publish(globals())
