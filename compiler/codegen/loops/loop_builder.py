"""Builds loop IR. A Python `for` over one of its ranges emits a loop, and runs once to fill it.

Every pure instruction is numbered by value and placed in the outermost loop that has its operands,
so generators can ask for anything anywhere and still get tight inner loops.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import count
from typing import Any

import numpy as np

from gradloom.compiler.codegen.loops.index import (
    Atom,
    Bounds,
    Guards,
    Index,
    Lane,
    PerLane,
    Quotient,
    Scaled,
    never,
    round_up,
    undecided,
)
from gradloom.compiler.codegen.loops.instructions import (
    Argument,
    Expr,
    For,
    Launch,
    Place,
    Statement,
    When,
)
from gradloom.compiler.ir import DType
from gradloom.compiler.ir.dims import Dim, is_symbolic

Integer = Index | int
_COMPARISONS = ("lt", "le", "eq", "ne")
_FAR = {DType.I32: 1 << 30, DType.I64: 1 << 48}
"""Beyond any index. Adding a multiple of it makes a division unsigned."""
_LARGEST_FIXED_POINT_DIVISOR = 1 << 22
"""The quotient is exact while the dividend times the divisor is below 2**63, so up to 2**41."""
_UNSIGNED = {DType.I32: DType.U32, DType.I64: DType.U64}


@dataclass
class _Scope:
    is_branch: bool = False
    body: list[Statement] = field(default_factory=list)
    known: dict[Hashable, Expr] = field(default_factory=dict)


@dataclass(frozen=True)
class Register:
    """A mutable register."""

    cell: Expr

    def get(self) -> Expr:
        cell = self.cell
        return cell.builder.emit("get", cell.dtype, cell.lanes, cell)

    def set(self, value: Expr) -> None:
        cell = self.cell
        cell.builder.emit(
            "set", cell.dtype, cell.lanes, cell, cell.builder.splat(value, cell.lanes)
        )


class LoopBuilder:
    has_wide_multiply = False
    """Whether the target has `mulhi`."""
    has_fast_library = False
    """Whether `library` is as fast for a vector as a polynomial is."""

    def __init__(self, launch: Launch, width: int, index_type: DType = DType.I64) -> None:
        self.launch = launch
        self.index_type = index_type
        self.width = width
        """Lanes in a vector."""
        self.numbers = count()
        self.has_scattered_lanes = False
        """Whether any vector so far is read or written other than in one piece."""
        self.has_divided = False
        """Whether any index so far has been divided by a symbolic extent."""
        self._scopes = [_Scope(body=launch.body)]
        self._places: dict[tuple[Place, DType], Expr] = {}
        self._extents: dict[Dim, Expr] = {}
        self.task = self.index(self.pure("task", index_type, 1), (0, math.inf))

    # Instructions

    def pure(
        self, op: str, dtype: DType, lanes: int, *args: Expr, detail: Any = None, floor: int = 0
    ) -> Expr:
        """An instruction that depends on nothing but its operands."""
        depth = floor
        for arg in args:
            if arg.depth > depth:
                depth = arg.depth
        # As text, so that 0.0 and -0.0 differ, and a NaN equals itself.
        key = op, dtype, lanes, args, None if detail is None else repr(detail)
        scope = self._scopes[depth]
        expr = scope.known.get(key)
        if expr is None:
            expr = scope.known[key] = Expr(self, op, dtype, lanes, args, detail, depth)
            if op != "constant":
                scope.body.append(expr)
        return expr

    def emit(self, op: str, dtype: DType, lanes: int, *args: Expr, detail: Any = None) -> Expr:
        """An instruction that stays where it is."""
        expr = Expr(self, op, dtype, lanes, args, detail, len(self._scopes) - 1)
        self._scopes[-1].body.append(expr)
        return expr

    def speculative(self, op: str, dtype: DType, lanes: int, *args: Expr) -> Expr:
        """A pure instruction that may leave loops, but not the branch that makes it safe."""
        floor = max((n for n, scope in enumerate(self._scopes) if scope.is_branch), default=0)
        return self.pure(op, dtype, lanes, *args, floor=floor)

    def constant(self, value: float, dtype: DType, lanes: int = 1) -> Expr:
        if is_symbolic(value):
            return self.splat(self.convert(self._extent(value), dtype), lanes)
        if not dtype.is_float:
            return self.pure("constant", dtype, lanes, detail=int(value))
        with np.errstate(over="ignore"):
            exact = dtype.numpy.type(value).item()
        return self.pure("constant", dtype, lanes, detail=exact)

    def splat(self, value: Expr, lanes: int) -> Expr:
        if value.lanes == lanes:
            return value
        if value.op == "constant":
            return self.constant(value.detail, value.dtype, lanes)
        return self.pure("splat", value.dtype, lanes, value)

    def apply(self, op: str, *operands: Expr | float, detail: Any = None) -> Expr:
        """An elementwise instruction. Scalars spread, and numbers take the last operand's type."""
        lanes = 1
        for x in operands:
            if isinstance(x, Expr):
                dtype, lanes = x.dtype, x.lanes if x.lanes > lanes else lanes
        args = [
            self.splat(x, lanes) if isinstance(x, Expr) else self.constant(x, dtype, lanes)
            for x in operands
        ]
        dtype = DType.BOOL if op in _COMPARISONS else dtype
        return self.pure(op, dtype, lanes, *args, detail=detail)

    def select(self, condition: Expr | None, then: Expr | float, otherwise: Expr | float) -> Expr:
        """No condition counts as true."""
        if condition is None and isinstance(then, Expr):
            return then
        assert condition is not None
        return self.apply("select", condition, then, otherwise)

    def convert(self, value: Expr, dtype: DType, op: str = "convert") -> Expr:
        return value if value.dtype is dtype else self.pure(op, dtype, value.lanes, value)

    def shuffle(self, first: Expr, second: Expr, order: Sequence[int]) -> Expr:
        return self.pure("shuffle", first.dtype, len(order), first, second, detail=tuple(order))

    def first_lane(self, value: Expr) -> Expr:
        return value if value.lanes == 1 else self.pure("extract", value.dtype, 1, value)

    def variable(self, initial: Expr, lanes: int | None = None) -> Register:
        lanes = lanes or initial.lanes
        cell = Expr(self, "variable", initial.dtype, lanes, (), None, 0)
        self._scopes[0].body.append(cell)
        variable = Register(cell)
        variable.set(initial)
        return variable

    # Arguments

    def _argument(self, value: Argument, op: str, dtype: DType) -> Expr:
        self.launch.arguments.append(value)
        return self.pure(op, dtype, 1, detail=len(self.launch.arguments) - 1)

    def argument(self, value: int) -> Index:
        """A count that the code reads when it runs, so that other counts can share the code."""
        return self.index(self._argument(value, "argument", self.index_type), (0, math.inf))

    def _extent(self, extent: Dim) -> Expr:
        if extent not in self._extents:
            self._extents[extent] = self._argument(extent, "argument", self.index_type)
        return self._extents[extent]

    def float_argument(self, value: float, dtype: DType = DType.F64) -> Expr:
        """A float that holds a value of the given type exactly."""
        bits = int(np.array(value, np.float64).view(np.int64))
        return self._argument(bits, "argument", DType.F64)

    def pointer(self, place: Place, dtype: DType) -> Expr:
        if (place, dtype) not in self._places:
            self._places[place, dtype] = self._argument(place, "pointer", dtype)
        return self._places[place, dtype]

    def scratch(self, dtype: DType, elements: int) -> Expr:
        offset = self.value(self.argument(self.launch.scratch_bytes))
        self.launch.scratch_bytes += round_up(elements * dtype.itemsize, 64)
        return self.pure("scratch", dtype, 1, offset)

    # Indices

    def index(self, value: Expr, bounds: Bounds | None = None) -> Index:
        if value.op == "constant":
            return Index.of(value.detail)
        value = self.convert(value, self.index_type)
        value.range = bounds or value.range
        return Index.of(value)

    def lane(self, active: Integer | None = None) -> Index:
        return Index.of(Lane(self.width, Index.of(self.width if active is None else active)))

    def value(self, index: Integer) -> Expr:
        index = Index.of(index)
        for scope in reversed(self._scopes):
            if found := scope.known.get(index):
                return found
        found = self._sum(index)
        self._scopes[found.depth].known[index] = found
        return found

    def _sum(self, index: Index) -> Expr:
        """Sums the terms outermost first, so that each partial sum leaves the loops that it can."""
        if any(type(atom) is Scaled for atom in index.terms):
            pairs = (index - index.constant).coefficients().items()
            terms = [(self._atom(a), n) if a else (self._extent(n), 1) for a, n in pairs if n != 0]
        else:
            terms = [(self._atom(atom), factor) for atom, factor in index.terms.items()]
        terms.sort(key=lambda term: (term[0].lanes, term[0].depth, term[0].number))
        parts = [x if factor == 1 else x * factor for x, factor in terms]
        if index.constant or not parts:
            parts.append(self.constant(index.constant, self.index_type))
        return reduce(Expr.__add__, parts)

    def _atom(self, atom: Atom) -> Expr:
        if isinstance(atom, Lane):
            return self.pure("ramp", self.index_type, atom.width)
        if isinstance(atom, Quotient):
            return self._divide(atom.dividend, atom.divisor)
        if isinstance(atom, PerLane):
            atom = atom.vector
        assert isinstance(atom, Expr)
        return self.convert(atom, self.index_type)

    def _divide(self, dividend: Index, divisor: Dim) -> Expr:
        if is_symbolic(divisor):
            return self._divide_by_extent(dividend, divisor)
        if divisor.bit_count() == 1:
            return self.value(dividend) >> divisor.bit_length() - 1
        bias = 0 if dividend.bounds[0] >= 0 else _FAR[self.index_type] // divisor
        unsigned = self.convert(self.value(dividend + bias * divisor), _UNSIGNED[self.index_type])
        quotient = self.convert(unsigned / divisor, self.index_type)
        return quotient - bias if bias else quotient

    def _divide_by_extent(self, dividend: Index, divisor: Dim) -> Expr:
        """By a reciprocal, which leaves every loop. A divide instruction is far slower."""
        self.has_divided = True
        x, may_be_negative = self.value(dividend), dividend.bounds[0] < 0
        if self.has_wide_multiply and x.lanes == 1 and divisor < _LARGEST_FIXED_POINT_DIVISOR:
            # Flipping a negative number's bits, and then the quotient's, rounds down.
            sign = x >> 63 if may_be_negative else None
            doubled = self.convert((x ^ sign if sign else x) << 1, DType.U64)
            reciprocal = (1 << 63) / self.constant(divisor, DType.U64) + 1
            quotient = self.convert(self.apply("mulhi", doubled, reciprocal), DType.I64)
            return quotient ^ sign if sign else quotient
        # The half keeps the product further from every integer than rounding moves it, below 2**50.
        ratio = (self.convert(x, DType.F64) + 0.5) * (1 / self.constant(divisor, DType.F64))
        return self.convert(
            self.apply("floor", ratio) if may_be_negative else ratio, self.index_type
        )

    def min(self, first: Integer, second: Integer) -> Index:
        a, b = Index.of(first), Index.of(second)
        low, high = (a - b).bounds
        if high <= 0 or low >= 0:
            return a if high <= 0 else b
        x, y = self.value(a), self.value(b)
        bounds = min(a.bounds[0], b.bounds[0]), min(a.bounds[1], b.bounds[1])
        return self.index(self.select(x < y, x, y), bounds)

    def max(self, first: Integer, second: Integer) -> Index:
        return -self.min(-first, -second)

    def choose(self, guards: Guards, then: Index, otherwise: Index) -> Index:
        holds = self.holds(guards)
        if holds is None:
            return then
        bounds = min(then.bounds[0], otherwise.bounds[0]), max(then.bounds[1], otherwise.bounds[1])
        return self.index(self.select(holds, self.value(then), self.value(otherwise)), bounds)

    def product(self, a: Index, b: Index) -> Index:
        """Of two counts."""
        if not a.terms or not b.terms:
            return a * b.constant if a.terms else b * a.constant
        return self.index(self.value(a) * self.value(b), (0, math.inf))

    def divmod(self, a: Index, b: Index) -> tuple[Index, Index]:
        """Of two counts."""
        if not b.terms:
            return a // b.constant, a % b.constant
        x, y = self.value(a), self.value(b)
        return self.index(x / y, (0, math.inf)), self.index(self.apply("rem", x, y), (0, math.inf))

    def share(self, total: Index, part: Index, parts: Index) -> tuple[Index, Index]:
        """Where one of nearly equal parts starts and stops."""
        start, stop = (self.divmod(self.product(n, total), parts)[0] for n in (part, part + 1))
        return start, stop

    def holds(self, guards: Guards) -> Expr | None:
        """None if they always do."""
        tests = [self.value(guard) >= 0 for guard in undecided(guards)]
        tests.sort(key=lambda test: (test.lanes, test.depth))
        return reduce(Expr.__and__, tests) if tests else None

    def mask(self, lane: Lane) -> Expr | None:
        """Which lanes are active. None if all are."""
        if lane.active.bounds[0] >= lane.width:
            return None
        active = self.value(self.min(lane.active, lane.width))
        return self.pure("ramp", DType.I32, lane.width) < self.convert(active, DType.I32)

    # Control

    def range(self, start: Integer, stop: Integer, step: int = 1) -> Iterator[Index]:
        start, stop = Index.of(start), Index.of(stop)
        low, high = (stop - start).bounds
        if high <= 0:
            return
        if low > 0 and high <= step:
            yield start
            return
        first, last = (start, stop) if step == 1 else (0, (stop - start + step - 1) // step)
        limits = self.value(first), self.value(last)
        counter = Expr(self, "counter", self.index_type, 1, (), None, len(self._scopes))
        index = self.index(counter, (Index.of(first).bounds[0], last.bounds[1] - 1))
        self._scopes.append(_Scope())
        yield index if step == 1 else start + index * step
        body = self._scopes.pop().body
        self._scopes[-1].body.append(For(counter, *limits, body))

    def when(self, guards: Guards) -> Iterator[None]:
        """Emits a branch. Unlike a `with`, it can skip a body that would never run."""
        if never(guards):
            return
        condition = self.holds(guards)
        if condition is None:
            yield None
            return
        self._scopes.append(_Scope(is_branch=True))
        yield None
        body = self._scopes.pop().body
        self._scopes[-1].body.append(When(condition, body))

    def vectors(
        self, length: Integer, start: Integer = 0, stop: Integer | None = None
    ) -> Iterator[Index]:
        """The elements below `length`, in vectors numbered from `start` to `stop`.

        Yields twice at most: in a loop over whole vectors, and for the masked remainder.
        """
        length = Index.of(length)
        whole, rest = length // self.width, length % self.width
        end = whole if stop is None else self.min(stop, whole)
        for number in self.range(start, end):
            yield number * self.width + self.lane()
        ours = () if stop is None else (stop - whole - 1, whole - start)
        for _ in self.when((rest - 1, *ours)):
            yield whole * self.width + self.lane(rest)
