"""Which shapes a trace with symbols serves."""

from collections.abc import Mapping, Sequence
from typing import Any

from cachetools import LRUCache

from gradloom.compiler.ir import Graph, Shape, TensorType, dims, located
from gradloom.compiler.ir.assumptions import SizeGuard, broken
from gradloom.compiler.ir.dims import Dim, Sizes
from gradloom.compiler.ir.sizing import ShapePattern, substituted
from gradloom.frontends.common.tracing.symbols import TraceSymbols
from gradloom.runtime.system import forks

_REMEMBERED_SHAPES = 1024
Mask = tuple[tuple[bool, ...], ...]
"""For each axis of some tensors, whether it is symbolic."""


def mask_of(shapes: Sequence[Shape]) -> Mask:
    return tuple(tuple(n is None or dims.is_symbolic(n) for n in shape) for shape in shapes)


def with_mask(types: Sequence[TensorType], mask: Mask) -> list[TensorType]:
    """With None for the symbolic axes. The ranks must agree."""

    def hidden(shape: Shape, axes: tuple[bool, ...]) -> Any:
        return tuple([None if hides else n for n, hides in zip(shape, axes, strict=True)])

    return [x.with_shape(hidden(x.shape, axes)) for x, axes in zip(types, mask, strict=True)]


class SizeConditions:
    """The shapes are those of the arguments, and then of the other tensors that a call brings."""

    def __init__(
        self,
        shapes: Sequence[Shape],
        symbols: TraceSymbols,
        graph: Graph,
        replacements: Mapping[str, Dim],
    ) -> None:
        self._traced, self._guards = ShapePattern(shapes), dict(symbols.guards)
        self._example = dict(symbols.sizes)
        self._fixed = substituted(symbols.worked_out, symbols.sizes)
        self._settled = ShapePattern(substituted([*shapes, *symbols.worked_out], replacements))
        self._graph_guards = graph.guards
        self._known = LRUCache[tuple[Shape, ...], Sizes | None](_REMEMBERED_SHAPES)

    def sizes(self, shapes: tuple[Shape, ...]) -> Sizes | None:
        """Those of the trace's own symbols. None if it does not serve these shapes."""
        with forks.BOOKKEEPING:
            if shapes not in self._known:
                self._known[shapes] = None if self.objection(shapes) else self._sizes(shapes)
            return self._known[shapes]

    def _sizes(self, shapes: Sequence[Shape]) -> Sizes | None:
        found = self._traced.match(shapes)
        return None if found is None else self._example | found

    def objection(self, shapes: Sequence[Shape]) -> str | None:
        sizes = self._sizes(shapes)
        if sizes is None:
            return f"it was traced for the shapes {_shown(self._traced.shapes)}"
        guard = broken(self._guards, sizes)
        if guard is None:
            settled = self._settled.match([*shapes, *self._fixed])
            if settled is not None and not broken(self._graph_guards, settled):
                return None
            guard = next((x for x in self._guards if x.relation == "=="), None)
        if guard is None:
            return f"its graph is for the shapes {_shown(self._settled.shapes)}"
        return self._describe(guard, sizes)

    def _describe(self, guard: SizeGuard, sizes: Sizes) -> str:
        names = sorted(dims.symbols_in(guard.extent))
        given = ", ".join(f"{name} = {sizes[name]}" for name in names)
        is_pin = guard.relation == "==" and len(names) == 1
        what = f"needs the number in {guard}" if is_pin else f"relies on {guard}"
        where = f"where the shapes are {_shown(self._traced.shapes)} and now {given}"
        return located(self._guards[guard], f"this line {what}, {where}")


def _shown(shapes: Sequence[Shape]) -> str:
    return ", ".join(f"[{','.join(map(dims.text, shape))}]" for shape in shapes)
