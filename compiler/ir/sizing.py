"""A symbolic graph and its sizes: finding them from inputs, and putting them in."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import dims
from gradloom.compiler.ir.assumptions import Assumptions, SizeGuard
from gradloom.compiler.ir.dims import Dim, Sizes
from gradloom.compiler.ir.graph import Graph, Node
from gradloom.compiler.ir.op import Op
from gradloom.compiler.ir.types import Shape, TensorType


class ShapePattern:
    """Shapes in which each symbol stands alone on some axis, as `t` or as `4*t-1`."""

    def __init__(self, shapes: Iterable[Shape]) -> None:
        self.shapes = list(shapes)
        self._sources: dict[str, tuple[int, int, int, int]] = {}
        for number, shape in enumerate(self.shapes):
            for axis, extent in enumerate(shape):
                if line := _linear(extent):
                    self._sources.setdefault(line[0], (number, axis, *line[1:]))
        if unbound := dims.symbols_in(*(n for x in self.shapes for n in x)) - set(self._sources):
            raise OpError(f"no input's axis gives the symbol '{min(unbound)}'")

    @property
    def symbols(self) -> list[str]:
        return list(self._sources)

    @property
    def sources(self) -> Mapping[str, tuple[int, int, int, int]]:
        """For each symbol: the number of a shape, its axis, and there its scale and its offset."""
        return self._sources

    def match(self, shapes: Sequence[Shape]) -> dict[str, int] | None:
        """The sizes at which they are these."""
        if list(map(len, shapes)) != list(map(len, self.shapes)):
            return None
        sizes = {
            name: (shapes[number][axis] - offset) // scale
            for name, (number, axis, scale, offset) in self._sources.items()
        }
        fits = min(sizes.values(), default=1) > 0
        return sizes if fits and list(shapes) == substituted(self.shapes, sizes) else None


def standing_alone(shapes: Iterable[Shape]) -> set[str]:
    """The symbols whose values can be told from such shapes."""
    return {line[0] for shape in shapes for extent in shape if (line := _linear(extent))}


def given_types(graph: Graph) -> list[TensorType]:
    """Those that give its symbols their values: of its inputs, and of the batch that it reads."""
    readers: Iterator[Any] = (node.op for node in graph.walk() if node.op.name == "dequeue")
    return [*(value.type for value in graph.inputs), *next((op.types for op in readers), ())]


def _linear(extent: Dim) -> tuple[str, int, int] | None:
    """(symbol, scale, offset)."""
    terms = dict(dims.terms_of(extent))
    offset = terms.pop((), 0)
    if len(terms) != 1:
        return None
    ((monomial, scale),) = terms.items()
    return None if len(monomial) > 1 or monomial[0].function else (monomial[0].text, scale, offset)


def substituted(item: Any, sizes: Mapping[str, Dim], known: dict[str, Dim] | None = None) -> Any:
    """An extent, a shape, a type or an op, or a list of them, with other values for symbols."""
    known = {} if known is None else known
    if dims.is_symbolic(item):
        return dims.substitute(item, sizes, known)
    if type(item) in (tuple, list):
        return type(item)([substituted(part, sizes, known) for part in item])
    if isinstance(item, TensorType):
        return TensorType(item.dtype, substituted(item.shape, sizes, known))
    if not isinstance(item, Op):
        return item
    fields = {x.name: getattr(item, x.name) for x in dataclasses.fields(item)}
    new = {name: substituted(x, sizes, known) for name, x in fields.items() if has_symbols(x)}
    return dataclasses.replace(item, **new) if new else item


def has_symbols(item: Any) -> bool:
    """Of an extent, a shape or a type, or a tuple of them."""
    if isinstance(item, TensorType):
        item = item.shape
    return any(map(has_symbols, item)) if type(item) is tuple else dims.is_symbolic(item)


def depends_on_sizes(node: Node) -> bool:
    values = (value.type for value in (*node.inputs, *node.outputs))
    attributes = (getattr(node.op, field.name) for field in dataclasses.fields(node.op))
    inner = (x for region in node.regions for x in region.nodes)
    return has_symbols((*values, *attributes)) or any(map(depends_on_sizes, inner))


def specialized(graph: Graph, sizes: Mapping[str, Dim]) -> Graph:
    """A copy with numbers, or other extents, for some symbols. Guards that they settle go."""
    copy, known = graph.clone(), dict[str, Dim]()
    for region in (copy, *(region for node in copy.walk() for region in node.regions)):
        for value in (*region.params, *(x for node in region.nodes for x in node.outputs)):
            value.type = substituted(value.type, sizes, known)
        for node in region.nodes:
            node.op = substituted(node.op, sizes, known)
    guards = (SizeGuard(dims.substitute(x, sizes, known), sign) for x, sign in graph.guards)
    copy.guards = tuple(dict.fromkeys(x for x in guards if dims.is_symbolic(x.extent)))
    copy.sizes = {name: size for name, size in graph.sizes.items() if name not in sizes}
    return copy


def specialized_node(node: Node, sizes: Sizes) -> Node:
    """A copy with operands of its own."""
    operands = {value: value.clone() for value in node.inputs}
    return specialized(Graph("", list(operands.values()), [node.clone(operands)]), sizes).nodes[0]


@contextmanager
def assuming(graph: Graph) -> Iterator[None]:
    """For code that changes or compiles a graph. What it takes for granted joins the guards."""
    with Assumptions(graph.sizes) as assumptions:
        yield
    graph.guards = tuple(dict.fromkeys([*graph.guards, *assumptions.guards]))


class Solution(NamedTuple):
    replacements: dict[str, Dim]
    """What some symbols become, in terms of the new ones."""
    sizes: dict[str, int]
    """Of the new symbols."""


def solve(guards: Iterable[SizeGuard], sizes: Sizes) -> Solution:
    """Other symbols, in which every equality among the guards is true at all sizes.

    `s == t + 1` replaces s. `h == 2*(h/2)` makes h into `2*h`. What has no such answer is pinned.
    """
    replacements: dict[str, Dim] = {name: dims.symbol(name) for name in sizes}
    sizes, equations = dict(sizes), [x.extent for x in guards if x.relation == "=="]
    with Assumptions({}):
        while equations := [_reduced(x, sizes) for x in equations if dims.is_symbolic(x)]:
            step = _eliminate(equations, sizes) or _split_by_residue(equations, sizes)
            if not step:
                name = min(dims.symbols_in(equations[0]))
                step = {name: sizes.pop(name)}
            equations = substituted(equations, step)
            replacements = {name: dims.substitute(x, step) for name, x in replacements.items()}
        changed = {name: x for name, x in replacements.items() if dims.text(x) != name}
    return Solution(changed, sizes)


def _reduced(equation: Dim, sizes: Sizes) -> Dim:
    """Without the factors that all its terms have, and that are not zero now."""
    equation //= dims.content(equation)
    for unknown in next(iter(dims.terms_of(equation))):
        factor = dims.from_terms({(unknown,): 1})
        quotient = dims.exact_quotient(equation, factor)
        if quotient is not None and dims.substitute(factor, sizes):
            equation = quotient
    return equation


def symbols_under_quotients(*extents: Dim) -> set[str]:
    """And those under other functions."""
    unknowns = (x for extent in extents for monomial in dims.terms_of(extent) for x in monomial)
    return dims.symbols_in(*(operand for x in unknowns for operand in x.operands))


def _eliminate(equations: Sequence[Dim], sizes: dict[str, int]) -> dict[str, Dim] | None:
    """The latest symbol that stands alone in an equation."""
    for equation in equations:
        for name in reversed(list(sizes)):
            for sign in (1, -1):
                rest = dims.symbol(name) - sign * equation
                if name not in dims.symbols_in(rest):
                    del sizes[name]
                    return {name: rest}
    return None


def _split_by_residue(equations: Sequence[Dim], sizes: dict[str, int]) -> dict[str, Dim] | None:
    """Keeping to the present remainder turns quotients into polynomials."""
    equation = equations[0]
    divisors = dims.divisors_in(equation)
    if not divisors or any(map(dims.is_symbolic, divisors)):
        return None
    modulus, step = math.lcm(*divisors), {}
    for name in sorted(symbols_under_quotients(equation)):
        multiple = -(-sizes[name] // modulus)
        step[name] = modulus * dims.symbol(name) + sizes[name] - modulus * multiple
        sizes[name] = multiple
    return step


def settled(graph: Graph, assumptions: Assumptions) -> tuple[Graph, Solution]:
    """A traced graph, with its sizes and guards, whose types agree without any guard's help."""
    solution = solve(assumptions.guards, assumptions.sizes)
    with Assumptions({}):
        traced = dataclasses.replace(graph, guards=tuple(assumptions.guards))
        result = specialized(traced, solution.replacements)
    result.sizes = solution.sizes
    return result, solution
