"""Seeded random graphs with symbolic extents, and sizes and arguments to run them with.

    case = symbolic_case(seed)
    for sizes in case.trial_sizes(5):
        arguments = case.arguments(sizes)

Unlike those of `random_case`, the arguments may not be tame. Ask `is_tame` when results differ.
"""

import itertools
import random

from gradloom.compiler import ops
from gradloom.compiler.errors import OpError, UnsupportedError
from gradloom.compiler.ir import Builder, DType, Graph, TensorType, dims, verify
from gradloom.compiler.ir.assumptions import Assumptions, broken
from gradloom.compiler.ir.sizing import has_symbols, specialized, standing_alone, substituted
from gradloom.compiler.pipeline import run_passes
from support.random_graphs import REAL_TYPES
from support.random_layers import random_convolution, random_matmul
from support.random_ops import MAKERS, Scope

_SMALL = (1, 1, 2, 3)
_NEAR_VECTORS = (4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65)
_LARGE = (50, 97, 130, 256, 300, 700)
_MOST_ELEMENTS = 60_000
"""In one tensor, unless the example has more. It keeps the reference quick."""


class SymbolicCase:
    def __init__(self, graph, scope):
        self.graph, self._scope = graph, scope
        values = [*graph.params, *(x for node in graph.walk() for x in node.outputs)]
        self._counts = list({x.type.size for x in values})

    def trial_sizes(self, count):
        """Up to `count` that differ: the least, the example, then a mix with some far above."""
        rng, example = self._scope.rng, self.graph.sizes
        found = [self._moved(example, lambda _: range(1, 9)), dict(example)]
        for turn in range(count - 2):
            pools = [_LARGE, _NEAR_VECTORS] if turn == 1 else [_SMALL, *[_NEAR_VECTORS] * 2]
            start = found[0] if turn == 1 else example
            found.append(self._moved(start, lambda _, x=pools: rng.sample(rng.choice(x), 4)))
        rng.shuffle(found)
        return [sizes for n, sizes in enumerate(found) if sizes not in found[:n]]

    def _moved(self, sizes, candidates):
        """Each symbol in turn takes the first of its candidates that is allowed."""
        for name in self._scope.rng.sample(list(sizes), len(sizes)):
            trials = (sizes | {name: n} for n in candidates(name))
            sizes = next(filter(self._is_allowed, trials), sizes)
        return sizes

    def _is_allowed(self, sizes):
        most = max(_MOST_ELEMENTS, *substituted(self._counts, self.graph.sizes))
        fits = not broken(self.graph.guards, sizes)
        return fits and max(substituted(self._counts, sizes)) <= most

    def arguments(self, sizes):
        """An array for each parameter. Those for state are always the same."""
        scope = self._scope
        return [
            scope.arguments[x]
            if x in self.graph.state
            else scope.array(substituted(x.type, sizes), **scope.options.get(x, {}))
            for x in self.graph.params
        ]


class _SymbolicScope(Scope):
    def __init__(self, rng, makers, dtypes, graph, sizes):
        super().__init__(rng, makers, dtypes, graph)
        self.sizes, self.options = sizes, {}

    def varied(self, extent):
        if self.chance(0.45):
            return extent
        n = self._symbol(extent)
        if self.chance(0.75):
            return n
        other = self._symbol(2)
        return self.rng.choice([n + 1, 2 * n, (n + 1) // 2, n + other, n * other, 4 * n - 1])

    def margin(self, extent):
        return self._symbol(2) % 3 if self.chance(0.1) else extent

    def _symbol(self, example):
        if len(self.sizes) < 4 and self.chance(0.6 ** len(self.sizes)):
            self.sizes[name := "bthw"[len(self.sizes)]] = example
            return dims.symbol(name)
        return dims.symbol(self.rng.choice(list(self.sizes)))

    def fresh(self, type, **options):
        if not has_symbols(type):
            value = self.leaf(self.array(type, **options))
        elif self._outermost is None:
            value = self._repeated(self.array(type.with_shape((29,)), **options), type.shape)
        else:
            value = self._outermost.add_param(type)
        self.options[value] = options
        self.values.append(value)
        return value

    def _repeated(self, array, shape):
        """A region has no inputs of its own, and a constant has no symbols."""
        count = ops.Iota(TensorType(DType.I32, shape).size)()
        places = count - ops.FloorDiv()(count, len(array)) * len(array)
        return ops.reshape(ops.Gather()(ops.constant(array), places), shape)


def extent(s):
    """As the divisor of a mean has it."""
    x = s.pick("fi")
    count = ops.constant(s.varied(3), x.dtype)
    return x / count if x.dtype.is_float else x + count


def symbolic_case(seed, *, size=6, dtypes=REAL_TYPES, exclude=(), layer=None):
    """`layer` is "convolution" or "matmul" for one that is large enough to be blocked."""
    for attempt in itertools.count():
        rng, graph = random.Random(f"symbolic{seed}/{attempt}"), Graph()
        try:
            with Assumptions({}) as assumptions:
                scope = _SymbolicScope(rng, [*MAKERS, extent], dtypes, graph, assumptions.sizes)
                graph = _layer(scope, layer) if layer else _grown(scope, graph, size)
            _bind(graph, assumptions.sizes)
            verify(graph)
            expanded = run_passes(specialized(graph, graph.sizes), ["autodiff"])
        except (OpError, UnsupportedError):  # An empty slice was sliced, or the like.
            continue
        names = {node.op.name for node in (*graph.walk(), *expanded.walk())}
        if any(has_symbols(x.type) for x in graph.results) and names.isdisjoint(exclude):
            return SymbolicCase(graph, scope)


def _grown(scope, graph, size):
    with Builder(graph):
        scope.grow(size)
        for param in graph.state_params:
            if scope.chance(0.7):
                graph.updates[param] = scope.successor(param)
    graph.results = scope.loose_ends()
    return graph


def _layer(scope, kind):
    def varied(extent):
        if scope.chance(0.3) or len(scope.sizes) == 4:
            return extent
        scope.sizes[name := "bthw"[len(scope.sizes)]] = min(extent, 130)
        return dims.symbol(name)

    make = random_convolution if kind == "convolution" else random_matmul
    graph = make(scope.rng.getrandbits(32), varied)
    for param in graph.params[:-1]:
        if not has_symbols(param.type) and scope.chance(0.5):
            graph.state.add(param)
            scope.arguments[param] = scope.array(param.type)
    return graph


def _bind(graph, sizes):
    """Adds an input for each symbol that no other gives."""
    bound = standing_alone(x.shape for x in graph.inputs)
    for name in sorted(sizes.keys() - bound):
        graph.add_param(TensorType(DType.U8, (dims.symbol(name),)))
    graph.sizes = dict(sizes)
