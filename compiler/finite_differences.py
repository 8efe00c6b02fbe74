"""Checks the expansion of a `grad` op against the slopes of its region.

The slope along one random direction per operand tests every element of a gradient at once, in two
runs. All of it is computed in float64, whatever the graph's types.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import MismatchError
from gradloom.compiler.interpreter import Interpreter
from gradloom.compiler.ir import Array, DType, Graph, Node, located
from gradloom.compiler.ops.rules import widened
from gradloom.compiler.passes.autodiff import expand_requests
from gradloom.compiler.passes.context import PassContext

_STEP = 1e-7
_TOLERANCE = 1e-4
_HALF_TOLERANCE = 1e-2
"""For regions with float16 values, whose gradients use constants rounded to that type."""


def expansion(node: Node) -> Graph:
    """A graph that computes a `grad` node's results from its operands."""
    graph = Graph("gradient", [value.twin() for value in node.inputs])
    outputs = [value.twin() for value in node.outputs]
    graph.nodes = [Node(node.op, graph.params, outputs, [node.regions[0].clone()], node.location)]
    graph.results = outputs
    expand_requests(graph, PassContext())
    return graph


def check_gradient(node: Node, inputs: Sequence[Array]) -> str | None:
    """Raise MismatchError if a gradient is wrong. Returns why it could not be judged, if so."""
    assert isinstance(node.op, ops.Grad)
    body, inputs = node.regions[0], [widened(array) for array in inputs]
    gradients = _Wide().run(expansion(node), inputs)[len(body.results) :]
    function = _Projection(body, inputs[: len(body.params)], inputs[len(body.params) :])
    rng = np.random.default_rng(0)
    for number, gradient in zip(node.op.wrt, gradients, strict=True):
        if gradient.dtype.kind != "f" or not np.isfinite(function.value + gradient.sum()):
            continue
        direction = rng.standard_normal(gradient.shape)
        claimed = float(np.sum(gradient * direction))
        # At a corner the two one-sided slopes differ, and anything between them is right.
        low, high = sorted(function.slope(number, direction, step) for step in (-_STEP, _STEP))
        slack = function.tolerance * float(np.linalg.norm(gradient)) + function.rounding / _STEP
        if claimed < low - slack or claimed > high + slack:
            if function.excuse:
                return located(node.location, f"finite differences differ, {function.excuse}")
            message = f"the gradient of {body.params[number]} has slope {claimed:.6g}"
            message += f", but finite differences give {(low + high) / 2:.6g}"
            raise MismatchError(located(node.location, message))
    return None


class _Wide(Interpreter):
    """Computes every float in float64, and can hold each `stop_gradient` at an earlier value."""

    def __init__(self, held: Iterator[Array] | None = None) -> None:
        super().__init__(notify=lambda message: None)
        self._held = held
        self.stopped: list[Array] = []
        self.excuse: str | None = None
        """Why this run's gradient need not be its slope."""

    def run_node(self, node: Node, inputs: Sequence[Array]) -> list[Array]:
        op = node.op
        if isinstance(op, ops.Cast) and op.to.is_float:
            return [inputs[0].astype(np.float64)]
        if isinstance(op, ops.StopGradient):
            self.stopped.append(inputs[0])
            earlier = next(self._held, inputs[0]) if self._held else inputs[0]
            return [earlier if earlier.shape == inputs[0].shape else inputs[0]]
        if isinstance(op, ops.CustomGradient):
            self.excuse = "as a custom gradient may"
        if isinstance(op, ops.SoftmaxCrossEntropy) and not np.allclose(inputs[1].sum(op.axis), 1):
            self.excuse = "as they do when cross entropy's targets do not sum to one"
        return [widened(result) for result in super().run_node(node, inputs)]


class _Projection:
    """The sum of a region's results times their seeds: the scalar whose gradient is asked for."""

    def __init__(self, body: Graph, arguments: Sequence[Array], seeds: Sequence[Array]) -> None:
        self._body, self._arguments, self._seeds = body.clone(), arguments, seeds
        expand_requests(self._body, PassContext())
        self._base = _Wide()
        terms = self._terms(self._base, arguments)
        self.value = float(terms.sum())
        self.rounding = 1e-14 * (1 + float(np.abs(terms).sum()))
        self.excuse = self._base.excuse
        halves = any(x.dtype is DType.F16 for node in body.walk() for x in node.outputs)
        self.tolerance = _HALF_TOLERANCE if halves else _TOLERANCE

    def slope(self, number: int, direction: Array, step: float) -> float:
        moved = list(self._arguments)
        moved[number] = np.asarray(moved[number] + step * direction)
        return (
            float(self._terms(_Wide(iter(self._base.stopped)), moved).sum()) - self.value
        ) / step

    def _terms(self, interpreter: _Wide, arguments: Sequence[Array]) -> Array:
        pairs = zip(interpreter.run(self._body, arguments), self._seeds, strict=False)
        products = [(result * seed).ravel() for result, seed in pairs if seed.dtype.kind == "f"]
        return np.concatenate([np.zeros(1), *products])
