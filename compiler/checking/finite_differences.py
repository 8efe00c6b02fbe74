"""Checks the expansion of a `grad` op against the slopes of its region.

The slope along one random direction per operand tests every element of a gradient at once, in two
runs. All of it is computed in float64, whatever the graph's types.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import MismatchError
from gradloom.compiler.ir import Array, Graph, Node, located
from gradloom.compiler.ir.types import kind_of
from gradloom.compiler.ops.type_rules import widened
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.general.autodiff import expand_requests
from gradloom.compiler.reference.interpreter import Interpreter

_STEP = 1e-7
_NUDGE = 1e-3
_TOLERANCE = 1e-4
_HALF_TOLERANCE = 1e-2
"""For regions with 16-bit floats, whose gradients use constants rounded to that type."""


def expansion(node: Node) -> Graph:
    """A graph that computes a `grad` node's results from its operands."""
    graph = Graph("gradient", [value.clone() for value in node.inputs])
    outputs = [value.clone() for value in node.outputs]
    graph.nodes = [Node(node.op, graph.params, outputs, [node.regions[0].clone()], node.location)]
    graph.results = outputs
    expand_requests(graph, PassContext())
    return graph


def check_gradient(node: Node, inputs: Sequence[Array]) -> str | None:
    """Raise MismatchError if a gradient is wrong. Returns why it could not be judged, if so."""
    rng = np.random.default_rng(0)
    inputs = [widened(array) for array in inputs]
    here = _Point(node, inputs)
    for number in here.gradients:
        if here.fault(number, rng) is None:
            continue
        # Where elements tie there is no slope, and the gradient is a convention. A wrong rule is
        # wrong next to the tie as well.
        nudged = list(inputs)
        nudged[number] = np.asarray(inputs[number] + rng.normal(0, _NUDGE, inputs[number].shape))
        if fault := _Point(node, nudged).fault(number, rng):
            if here.excuse:
                return located(node.location, f"finite differences differ, {here.excuse}")
            raise MismatchError(located(node.location, fault))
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
        if isinstance(op, ops.Cast) and op.to.is_inexact:
            return [inputs[0].astype(complex if op.to.is_complex else float)]
        if isinstance(op, ops.StopGradient):
            self.stopped.append(inputs[0])
            earlier = next(self._held, inputs[0]) if self._held else inputs[0]
            return [earlier if earlier.shape == inputs[0].shape else inputs[0]]
        if isinstance(op, ops.CustomGradient):
            self.excuse = "as a custom gradient may"
        if isinstance(op, ops.FakeQuant):
            self.excuse = "as a straight-through gradient does"
        if isinstance(op, ops.SoftmaxCrossEntropy) and not np.allclose(inputs[1].sum(op.axis), 1):
            self.excuse = "as they do when cross entropy's targets do not sum to one"
        return [widened(result) for result in super().run_node(node, inputs)]


class _Point:
    """A request at given operands. Its function is the sum of the results times their seeds."""

    def __init__(self, node: Node, inputs: Sequence[Array]) -> None:
        assert isinstance(node.op, ops.Grad)
        self._body = body = node.regions[0].clone()
        expand_requests(body, PassContext())
        self._arguments, self._seeds = inputs[: len(body.params)], inputs[len(body.params) :]
        gradients = _Wide().run(expansion(node), inputs)[len(body.results) :]
        self.gradients = dict(zip(node.op.wrt, gradients, strict=True))
        base = _Wide()
        self._terms = self._evaluate(base, self._arguments)
        self._stopped, self.excuse = base.stopped, base.excuse
        halves = any(x.dtype.is_narrow_float for inner in body.walk() for x in inner.outputs)
        self._tolerance = _HALF_TOLERANCE if halves else _TOLERANCE

    def fault(self, number: int, rng: np.random.Generator) -> str | None:
        """How one argument's gradient differs from the slope, if it does."""
        gradient = self.gradients[number]
        if kind_of(gradient) != "f" or not np.isfinite(self._terms).all():
            return None
        direction = rng.standard_normal(gradient.shape)
        low, high = sorted(self._slope(number, direction, step) for step in (-_STEP, _STEP))
        if not np.isfinite([low, high]).all() or not np.isfinite(gradient).all():
            return None
        claimed = float(np.sum(gradient * direction))
        rounding = 1e-14 * (1 + float(np.abs(self._terms).sum())) / _STEP
        slack = self._tolerance * float(np.linalg.norm(gradient)) + rounding
        if low - slack <= claimed <= high + slack:
            return None
        return (
            f"the gradient of {self._body.params[number]} has slope {claimed:.6g},"
            f" but finite differences give {(low + high) / 2:.6g}"
        )

    def _slope(self, number: int, direction: Array, step: float) -> float:
        moved = list(self._arguments)
        moved[number] = np.asarray(moved[number] + step * direction)
        terms = self._evaluate(_Wide(iter(self._stopped)), moved)
        return float((terms - self._terms).sum()) / step

    def _evaluate(self, interpreter: _Wide, arguments: Sequence[Array]) -> Array:
        pairs = zip(interpreter.run(self._body, arguments), self._seeds, strict=False)
        with np.errstate(all="ignore"):
            products = [
                np.ravel(y * seed.conj()).real for y, seed in pairs if kind_of(seed) in "fc"
            ]
        return np.concatenate([np.zeros(1), *products])
