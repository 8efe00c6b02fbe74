"""A UserFunction as a call from the compiled step to Python.

The step is compiled for the output shapes that the function last gave. If it gives others, the
step is abandoned and run again in a variant for those, and the function's results are replayed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, DType, Shape, TensorType, Value
from gradloom.frontends.cntk import core
from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.cntk._running.feeding import Feed, packed
from gradloom.frontends.cntk.device import use_default_device
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.gradients import with_gradient


class ShapesUnknown(Exception):
    """A function with free outputs has never run."""

    def __init__(self, node: FunctionNode, operands: list[Value], training: bool) -> None:
        self.node, self.operands, self.training = node, operands, training


class ShapesChanged(Exception):
    pass


@dataclass
class Outcome:
    state: Any
    outputs: list[Array]
    operand_types: list[TensorType]


Outcomes = dict[tuple[FunctionNode, int | None], Outcome]
"""By the function and, if that is in a loop, the turn."""


@dataclass
class UserCalls:
    """The calls of one runner."""

    shapes: dict[FunctionNode, tuple[Shape, ...]] = field(default_factory=dict)
    """What each function with free outputs last gave, without the leading axis."""
    outcomes: Outcomes = field(default_factory=dict)
    """Of this step."""
    feed: Feed = field(default_factory=Feed)
    _handles: dict[Any, ops.HostFunction] = field(default_factory=dict)

    def lower(
        self, node: FunctionNode, operands: list[Value], rows: list[int], training: bool
    ) -> list[Value]:
        if any(n < 0 for x in node.outputs for n in x.shape) and node not in self.shapes:
            raise ShapesUnknown(node, operands, training)
        shapes = self.shapes.get(node) or [x.shape for x in node.outputs]
        types = tuple(
            TensorType(DType.of(x.dtype), (count, *shape))
            for x, count, shape in zip(node.outputs, rows, shapes, strict=True)
        )

        def forward(inputs: list[Value]) -> list[Value]:
            samples = tuple(type.shape[1:] for type in types)
            call = partial(self._checked_forward, node, training, samples)
            return self._call(("forward", node, training, samples), call, types, inputs)

        def backward(inputs: list[Value], _: list[Value], seeds: list[Value]) -> list[Value]:
            wanted = tuple(x.type for x in inputs)
            return self._call(("backward", node), partial(self._backward, node), wanted, seeds)

        return _differentiable(node, forward, backward, operands, training)

    def lower_turn(
        self, node: FunctionNode, operands: list[Value], rows: int, training: bool, tick: Value
    ) -> list[Value]:
        """In a loop, it is called for each turn, with one step of every sequence."""
        types = tuple(TensorType(DType.of(x.dtype), (rows, *x.shape)) for x in node.outputs)

        def forward(inputs: list[Value]) -> list[Value]:
            call = partial(self._forward_turn, node, training)
            return self._call(("turn", node, training), call, types, inputs)

        def backward(inputs: list[Value], _: list[Value], seeds: list[Value]) -> list[Value]:
            call, wanted = partial(self._backward_turn, node), tuple(x.type for x in inputs[1:])
            grads = self._call(("turn back", node), call, wanted, [inputs[0], *seeds])
            return [ops.full(tick.type, 0), *grads]

        # The tick is an operand, since a gradient's regions cannot capture from a loop's body.
        return _differentiable(node, forward, backward, [tick, *operands], training)

    def _call(
        self,
        key: Any,
        function: Callable[..., Sequence[Array]],
        types: tuple[TensorType, ...],
        inputs: list[Value],
    ) -> list[Value]:
        if key not in self._handles:
            self._handles[key] = ops.HostFunction(function)
        return ops.HostCall(self._handles[key].name, types).emit(*inputs)

    def forward(
        self, node: FunctionNode, training: bool, *arrays: Array, turn: int | None = None
    ) -> list[Array]:
        """Runs once a step, or once a turn of its loop, however often it is asked."""
        if (node, turn) not in self.outcomes:
            user, retained = node.user, set(node.outputs) if training else set()
            pairs = zip(node.inputs, arrays, strict=True)
            arguments = [self._for_user(user, *pair, turn) for pair in pairs]
            given = arguments[0] if len(arguments) == 1 else tuple(arguments)
            if len(node.outputs) == 1:
                state, only = _pair(node, user.forward(given, use_default_device(), retained))
                results = {node.outputs[0]: only}
            else:
                results = dict.fromkeys(node.outputs)
                state = user.forward(given, results, use_default_device(), retained)
            outputs = [_from_user(node, x, results[x]) for x in node.outputs]
            self.outcomes[node, turn] = Outcome(state, outputs, list(map(TensorType.of, arrays)))
            if any(n < 0 for x in node.outputs for n in x.shape):
                self.shapes[node] = tuple(array.shape[1:] for array in outputs)
        return self.outcomes[node, turn].outputs

    def _forward_turn(
        self, node: FunctionNode, training: bool, tick: Array, *arrays: Array
    ) -> list[Array]:
        outputs, batch = self.forward(node, training, *arrays, turn=int(tick)), self.feed.batch
        if counts := {len(array) for array in outputs} - {batch}:
            raise bad_value(f"'{node.name}' gave {counts.pop()} steps for {batch} sequences")
        return outputs

    def _backward_turn(self, node: FunctionNode, tick: Array, *seeds: Array) -> list[Array]:
        return self._backward(node, *seeds, turn=int(tick))

    def _checked_forward(
        self, node: FunctionNode, training: bool, samples: tuple[Shape, ...], *arrays: Array
    ) -> list[Array]:
        """`samples` are the shapes that the step was compiled for, without the leading axis."""
        outputs = self.forward(node, training, *arrays)
        for array, variable in zip(outputs, node.outputs, strict=True):
            batch = (self.feed.samples(variable) or len(array)) if variable.dynamic_axes else 1
            if len(array) != batch:
                raise bad_value(f"'{node.name}' gave {len(array)} samples for a batch of {batch}")
        if tuple(array.shape[1:] for array in outputs) != samples:
            self.shapes[node] = tuple(array.shape[1:] for array in outputs)
            raise ShapesChanged
        return outputs

    def _backward(self, node: FunctionNode, *seeds: Array, turn: int | None = None) -> list[Array]:
        user, outcome = node.user, self.outcomes[node, turn]
        state, types = outcome.state, outcome.operand_types
        pairs = zip(node.outputs, seeds, strict=True)
        roots = {x: self._for_user(user, x, seed, turn) for x, seed in pairs}
        given = roots if len(roots) > 1 else roots[node.outputs[0]]
        grads: dict[Variable, Any] = {x: None for x in node.inputs if x.needs_gradient}
        if len(node.inputs) == 1:
            grads[node.inputs[0]] = user.backward(state, given)
        else:
            user.backward(state, given, grads)
        results = []
        for variable, type in zip(node.inputs, types, strict=True):
            grad = grads.pop(variable, None)
            array = np.zeros(type.shape) if grad is None else packed(variable, grad)
            if array.size != type.size:
                raise bad_value(
                    f"'{node.name}' gave a gradient of shape {array.shape} for {variable}"
                )
            results.append(array.reshape(type.shape).astype(type.dtype.numpy))
        return results

    def _for_user(self, user: Any, variable: Variable, array: Array, turn: int | None) -> Any:
        """A copy, since the function may keep it."""
        copy = np.array(array if variable.dynamic_axes else array[0], order="C")
        if turn is None or not variable.has_sequence_axis():
            return self.feed.result(variable, copy, user.as_numpy)
        steps = core.Value.packed(copy)
        return steps.as_sequences() if user.as_numpy else steps


def _pair(node: FunctionNode, returned: Any) -> Any:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise bad_value(f"{type(node.user).__name__}.forward must return (state, result)")
    return returned


def _differentiable(
    node: FunctionNode, forward: Any, backward: Any, operands: list[Value], training: bool
) -> list[Value]:
    if not training or not any(x.needs_gradient for x in node.outputs):
        return list(map(ops.stop_gradient, forward(operands)))
    pairs = zip(node.outputs, with_gradient(forward, backward, operands), strict=True)
    return [y if x.needs_gradient else ops.stop_gradient(y) for x, y in pairs]


def _from_user(node: FunctionNode, output: Variable, value: Any) -> Array:
    if value is None:
        raise bad_value(f"'{node.name}' gave no value for {output}")
    array, rank = np.array(packed(output, value), output.dtype), len(output.shape)
    sample = array.shape[array.ndim - rank :]
    if array.ndim >= rank and all(
        n < 0 or n == m for n, m in zip(output.shape, sample, strict=True)
    ):
        leading = array.shape[: array.ndim - rank]
        return array.reshape(int(np.prod(leading)), *sample)
    if min(output.shape, default=0) >= 0 and array.size % int(np.prod(output.shape)) == 0:
        return array.reshape(-1, *output.shape)
    raise bad_value(f"'{node.name}' gave shape {array.shape} for {output}")
