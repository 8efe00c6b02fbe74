"""Seeded random graphs, with arguments on which any correct device gives the same results.

    graph, arguments = random_case(seed)
    assert_devices_agree(graph, arguments)

A graph is kept only if its results hold still when every rounding in it is disturbed, so a
comparison that fails is never the fault of a tie, a cancellation or an overflow.
"""

import itertools
import random

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.checking.equivalence import difference
from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import Builder, DType, Graph
from gradloom.compiler.ir.types import kind_of
from gradloom.compiler.pipeline import run_passes
from gradloom.compiler.reference.interpreter import Interpreter
from support.random_ops import MAKERS, Scope

_EXACT = (
    *(ops.Constant, ops.RegionOp, ops.HostOp, ops.RandomUniform, ops.Gather, ops.Concat),
    *(ops.TapePush, ops.TapePop),
    *(ops.Reshape, ops.Transpose, ops.Broadcast, ops.Slice, ops.Pad, ops.Copy),
    *(ops.Select, ops.Maximum, ops.Minimum, ops.Relu, ops.Neg, ops.Abs, ops.Floor, ops.Round),
    *(ops.MaxPool, ops.PickPool, ops.ReduceExtreme),
)
_LARGEST = 1e4
REAL_TYPES = tuple(dtype for dtype in DType if not dtype.is_complex)


def random_case(seed, *, size=10, gradients=True, control=True, dtypes=REAL_TYPES, exclude=()):
    """A graph of about `size` operations, and an array for each parameter, state included.

    `dtypes` are those that operands start from. `exclude` names ops that must not appear in the
    graph or in its gradients.
    """
    banned = {"gradient"} if not gradients else set()
    banned |= {"branch", "loop", "scan"} if not control else set()
    makers = [maker for maker in MAKERS if maker.__name__ not in banned]
    for attempt in itertools.count():
        graph, arguments = _build(random.Random(f"{seed}/{attempt}"), size, makers, dtypes)
        try:
            expanded = run_passes(graph, ["autodiff"])
        except UnsupportedError:  # The gradient of a loop was differentiated again.
            continue
        names = {node.op.name for node in (*graph.walk(), *expanded.walk())}
        if names.isdisjoint(exclude) and is_tame(expanded, arguments):
            return graph, arguments


def _build(rng, size, makers, dtypes):
    graph = Graph()
    scope = Scope(rng, makers, dtypes, graph)
    with Builder(graph):
        scope.grow(size)
        for param in graph.state_params:
            if rng.random() < 0.7:
                graph.updates[param] = scope.successor(param)
    graph.results = scope.loose_ends()
    return graph, [scope.arguments[param] for param in graph.params]


def is_tame(graph, arguments):
    """Whether its results hold still when its roundings are disturbed."""
    calm = _Disturbed(None)
    expected = calm.run(graph, arguments)
    if calm.wild:
        return False
    for seed in range(3):
        found = _Disturbed(np.random.default_rng(seed)).run(graph, arguments)
        if any(difference(*pair, strictness=2) for pair in zip(found, expected, strict=True)):
            return False
    return True


class _Disturbed(Interpreter):
    """Adds a few units in the last place to every result that a device may round otherwise."""

    def __init__(self, rng):
        super().__init__()
        self._rng = rng
        self.wild = False

    def run_node(self, node, inputs):
        results = super().run_node(node, inputs)
        floats = [array for array in results if kind_of(array) == "f"]
        self.wild |= not all((np.abs(array) < _LARGEST).all() for array in floats)
        if self._rng is None or _is_exact(node):
            return results
        # Terms that cancel leave an error of their own size.
        sums = not isinstance(node.op, ops.Elementwise) or isinstance(node.op, ops.Add | ops.Sub)
        terms = [np.abs(x).max(initial=0) for x in inputs if sums and kind_of(x) == "f"]
        if isinstance(node.op, ops.ReduceSum) and terms:  # So do the partial sums of many.
            squares = np.square(inputs[0], dtype=float).sum(node.op.axes)
            terms.append(np.sqrt(squares.max(initial=0)))
        return [self._disturb(array, float(max(terms, default=0))) for array in results]

    def _disturb(self, array, floor):
        if kind_of(array) != "f":
            return array
        unit = {"float16": 1e-3, "bfloat16": 8e-3}.get(array.dtype.name, 5e-7)
        noise = self._rng.uniform(-unit, unit, array.shape) * (np.abs(array) + floor)
        return np.asarray(array + noise, array.dtype)


def _is_exact(node):
    if isinstance(node.op, ops.Cast):
        source = node.inputs[0].dtype
        return not source.is_float or source.itemsize < node.op.to.itemsize
    return isinstance(node.op, _EXACT)
