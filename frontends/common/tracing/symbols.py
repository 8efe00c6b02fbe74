"""The symbols of one trace: which extents get one, and the graph that they leave at the end."""

from __future__ import annotations

import dataclasses
import itertools
import weakref
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from gradloom.compiler.errors import GradloomError
from gradloom.compiler.ir import Graph, Location, Op, Shape, TensorType, Value, dims, verify
from gradloom.compiler.ir.assumptions import Assumptions, SizeGuard, TraceAssumptions
from gradloom.compiler.ir.dims import Dim, Sizes
from gradloom.compiler.ir.sizing import ShapePattern, settled, specialized
from gradloom.frontends.common.script.location import is_scripts, script_frame, script_location
from gradloom.frontends.common.tracing.axis_history import AxisChange, AxisHistory
from gradloom.frontends.common.watching.understood import Origin, origin_of

_MOST_SYMBOLS = 64
"""More come only from an unrolled loop, whose graphs differ anyway."""
FreeAxes = Mapping[tuple[int, int], str | None]
"""By a tensor argument's number and an axis: asks for a symbol, and perhaps gives its name."""


class TraceSymbols(TraceAssumptions):
    def __init__(self) -> None:
        super().__init__({}, _line_that_asks)
        self.history: AxisHistory | None = None
        self.generalizes = False
        """Whether an axis that has been seen to change gets a symbol."""
        self.derived: set[Value] = set()
        """The values that depend on nothing but extents and constants."""
        self.handed_out: dict[Hashable, weakref.ref[Any]] = {}
        """The stand-ins that the code has been given."""
        self.needs_numbers: str | None = None
        """Why the trace must be made again without symbols, if it must."""
        self.worked_out: list[Shape] = []
        """Of the arrays and lengths that Python has computed. No later call changes them."""
        self.has_pins = False
        """Whether Python has numbers that differ in other traces: extents, or others that vary."""
        self._pins: set[SizeGuard] = set()
        self._shared: dict[Hashable, Dim] = {}
        self._seen = Counter[Hashable]()

    def is_zero(self, difference: Dim) -> bool:
        self._pins.discard(SizeGuard(difference, "=="))
        self._pins.discard(SizeGuard(-difference, "=="))
        return super().is_zero(difference)

    def pin(self, extent: Dim) -> int:
        extent = dims.substitute(extent, {})
        if (guard := SizeGuard(extent - self.value(extent), "==")) not in self.guards:
            self._pins.add(guard)
        self.has_pins = True
        return super().pin(extent)

    def pin_all(self) -> dict[str, int]:
        return {name: self.pin(dims.symbol(name)) for name in self.sizes}

    def argument_shapes(self, shapes: Sequence[Shape], free: FreeAxes) -> list[Shape]:
        """Axes that have changed in the same way share a symbol."""
        assert self.history
        ranks = tuple(map(len, shapes))
        changes = [self.history.note((ranks, n), shape) for n, shape in enumerate(shapes)]
        only_batches = all(x.before is None for axes in changes for x in axes[1:])
        generalizes = self.generalizes and not (only_batches and self.history.is_steady(shapes))

        def extent(number: int, axis: int, change: AxisChange) -> Dim:
            name = _usual_name(axis, ranks[number])
            key: Hashable = None
            if (number, axis) in free and change.now > 0:
                key = free[number, axis] or (number, axis, "free")
                name = free[number, axis] or name
            elif generalizes and change.before is not None and change.now > 1:
                key = change
            if key is not None and key not in self._shared:
                self._shared[key] = self.new(name, change.now)
                self._shared.setdefault(change, self._shared[key])
            return change.now if key is None else self._shared[key]

        return [
            tuple(extent(number, axis, change) for axis, change in enumerate(axes))
            for number, axes in enumerate(changes)
        ]

    def type_here(self, type: TensorType) -> TensorType:
        """For a tensor that the code comes upon: with symbols where earlier traces found others."""
        if not (self.history and type.rank):
            return type
        changes = self._changes_here(type.dtype, type.shape)
        return type.with_shape(tuple(map(self._if_changed, changes))) if self.generalizes else type

    def count_here(self, count: int) -> Dim:
        """A symbol of its own, so that no graph depends on two counts happening to be equal."""
        (change,) = self._changes_here("count", (count,))
        if not (self.generalizes and count):
            return count
        self._shared[change] = self.new("n", count)
        return self._shared[change]

    def _changes_here(self, kind: Hashable, shape: Shape) -> list[AxisChange]:
        assert self.history
        place = script_location(), kind, len(shape)
        self._seen[place] += 1
        return self.history.note((place, self._seen[place]), shape)

    def _if_changed(self, change: AxisChange) -> Dim:
        if change.before is None or (change.now < 2 and change not in self._shared):
            return change.now
        if change not in self._shared and len(self.sizes) < _MOST_SYMBOLS:
            self._shared[change] = self.new("n", change.now)
        return self._shared.get(change, change.now)

    def new(self, name: str, size: int) -> Dim:
        names = itertools.chain([name], (f"{name}{n}" for n in itertools.count(2)))
        name = next(x for x in names if x not in self.sizes)
        self.sizes[name] = size
        return dims.symbol(name)

    def settle(self, graph: Graph, *, is_reused: bool) -> tuple[Graph, Mapping[str, Dim]]:
        """A graph that can be compiled, and what has become of the symbols that it lacks.

        Where Python runs again for other sizes, the graph needs no guard for Python's sake. It may
        then equal theirs, whatever Python has printed or compared.
        """
        if not self.sizes:
            return graph, {}
        needed = Assumptions(self.sizes)
        for guard in self.guards:
            if is_reused or (guard.relation == "==" and guard not in self._pins):
                needed.note(guard)
        for extent in itertools.chain(*self.worked_out) if is_reused else ():
            if dims.is_symbolic(extent):
                needed.note(SizeGuard(extent - self.value(extent), "=="))
        with Assumptions({}):
            try:
                result, solution = settled(graph, needed)
                ShapePattern(x.shape for x in result.inputs)
                verify(result)
            except GradloomError:
                return specialized(graph, self.sizes), dict(self.sizes)
        return result, solution.replacements


def symbols_of(item: Any) -> set[str]:
    """Those of an extent, a type or an op, or of a tuple, list or slice of them."""
    if type(item) in (tuple, list):
        return set().union(*map(symbols_of, item))
    if type(item) is slice:
        return symbols_of((item.start, item.stop, item.step))
    if isinstance(item, Op | TensorType):
        return symbols_of([getattr(item, x.name) for x in dataclasses.fields(item)])
    return dims.symbols_in(item) if dims.is_symbolic(item) else set()


def with_numbers(item: Any, sizes: Sizes) -> Any:
    """An extent, or a tuple, list or slice of them, at the given sizes."""
    if type(item) in (tuple, list):
        return type(item)(with_numbers(part, sizes) for part in item)
    if type(item) is slice:
        return slice(*with_numbers((item.start, item.stop, item.step), sizes))
    return dims.substitute(item, sizes)


def _line_that_asks() -> Location | None:
    """NumPy's own lines would say little."""
    frame = script_frame()
    while frame and not (
        is_scripts(frame) and origin_of(frame.f_globals.get("__name__")) is Origin.USER
    ):
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno) if frame else script_location()


def _usual_name(axis: int, rank: int) -> str:
    return "b" if axis == 0 else "hw"[axis - rank] if rank > 3 and axis >= rank - 2 else "t"
