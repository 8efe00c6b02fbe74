"""Python numbers that change from call to call, such as a step number or an annealed factor.

A stand-in records the arithmetic that is done on such a number, and a later call repeats that in
Python. Where the number meets a tensor it is an input of the graph. A comparison becomes a guard.
Anything else needs the number itself, and *pins* it: the function is then traced for each value.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler.ir import Array, DType, Value
from gradloom.compiler.ir.dims import Sizes
from gradloom.frontends.common.tracing.extents import is_stand_in, number_at, pinned
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.trace import Restart, Trace, current_frame
from gradloom.frontends.common.watching.snapshots import same_value

_NUMBERS = frozenset({int, float, np.float16, np.float32, np.float64, np.int32, np.int64})
_BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
_OTHERS = "neg pos abs invert lt le eq ne gt ge"


def is_number(item: Any) -> bool:
    return type(item) in _NUMBERS


class Pinned(Restart):
    def __init__(self, trace: Trace, sources: frozenset[Any]) -> None:
        super().__init__(trace.strategy, "Python needs the value of a number that varies")
        self.sources = sources


class _Operation(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[int, ...]
    """Places in the list of results. Without any, it takes the call's numbers and sizes."""
    kind: type
    outcome: bool | None
    """What a comparison must give."""


class Formulas:
    """What one trace has computed from a call's numbers."""

    def __init__(self) -> None:
        self._operations: list[_Operation] = []
        self._kinds: list[type] = []
        self._fixed: dict[int, Any] = {}

    def take(self, number: Any, source: Any, trace: Trace | None) -> Any:
        """Add one of the call's numbers. With a trace, give a stand-in, and else depend on it."""
        place = len(self._kinds)
        self._kinds.append(type(number))
        if trace is None:
            self._fixed[place] = number
            return number
        given = _Operation(lambda numbers, sizes: numbers[place], (), type(number), None)
        return self._record(given, number, frozenset({source}), trace)

    def take_extent(self, stand_in: Any, trace: Trace) -> Any:
        """For an extent, or a float made of extents, that meets a number that varies."""
        meaning, now = stand_in.meaning, stand_in.now
        step = _Operation(lambda numbers, sizes: number_at(meaning, sizes), (), type(now), None)
        return self._record(step, now, frozenset(), trace)

    def differing(self, numbers: list[Any]) -> list[int]:
        """The places of the numbers that were not taken to vary, and have."""
        return [place for place, x in self._fixed.items() if not same_value(numbers[place], x)]

    def evaluate(self, numbers: list[Any], sizes: Sizes) -> list[Any] | None:
        """The value of each stand-in, or None if these numbers take the code another way."""
        if list(map(type, numbers)) != self._kinds or self.differing(numbers):
            return None
        values: list[Any] = []
        for function, operands, kind, outcome in self._operations:
            try:
                value = function(*([values[n] for n in operands] or (numbers, sizes)))
            except (ArithmeticError, ValueError):
                return None
            if type(value) is not kind or (outcome is not None and value != outcome):
                return None
            values.append(value)
        return values

    def _record(self, step: _Operation, value: Any, sources: frozenset[Any], trace: Trace) -> Any:
        self._operations.append(step)
        return VaryingNumber(self, len(self._operations) - 1, value, sources, trace)


class VaryingNumber:
    """No subclass of int or float, since C code would then read its value unseen."""

    __slots__ = ("_formulas", "_sources", "_trace", "now", "place")

    def __init__(
        self, formulas: Formulas, place: int, now: Any, sources: frozenset[Any], trace: Trace
    ) -> None:
        self._formulas, self._sources, self._trace = formulas, sources, trace
        self.place, self.now = place, now

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` answers as it would for the number."""
        return type(self.now)

    def _is_live(self) -> bool:
        """Another thread may meet it in a variable. There it is just the number."""
        frame = current_frame()
        return frame is not None and frame.trace is self._trace

    def _pin(self) -> Any:
        if self._is_live():
            raise Pinned(self._trace, self._sources)
        return self.now

    def _apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        operands = tuple([self._from_extent(x) if is_stand_in(x) else x for x in operands])
        if not all(type(x) is VaryingNumber or type(x) is bool or is_number(x) for x in operands):
            return NotImplemented
        value = function(*map(plain, operands))
        if not self._is_live():
            return value
        live = [x for x in operands if type(x) is VaryingNumber and x._is_live()]
        places = tuple(x.place for x in live)
        fixed = [None if any(x is y for y in live) else plain(x) for x in operands]
        outcome = bool(value) if isinstance(value, bool | np.bool_) else None
        if outcome is None and not is_number(value) and type(value) is not np.ndarray:
            self._pin()
        step = _Operation(_with_fixed(function, fixed), places, type(value), outcome)
        sources = frozenset[Any]().union(*(x._sources for x in live))
        result = self._formulas._record(step, value, sources, self._trace)
        return result if outcome is None else value

    def _from_extent(self, stand_in: Any) -> Any:
        is_live = self._is_live() and stand_in.is_live
        return self._formulas.take_extent(stand_in, self._trace) if is_live else pinned(stand_in)

    def as_input(self, dtype: DType) -> Value:
        def convert(number: Any) -> Array:
            with np.errstate(over="ignore"):
                return np.array(number).astype(dtype.numpy)

        if not self._is_live():
            return Known(convert(self.now))
        array = self._apply(convert, self)
        place = array.place
        return self._trace.add_input(Known(array.now), "number", lambda call: call.numbers[place])

    def __getattr__(self, name: str) -> Any:
        getattr(self.now, name)
        return getattr(self._pin(), name)

    def __bool__(self) -> bool:
        return bool(self._apply(bool, self))

    def __divmod__(self, other: Any) -> Any:
        return self._apply(operator.floordiv, self, other), self._apply(operator.mod, self, other)

    def __round__(self, *digits: Any) -> Any:
        return self._apply(round, self, *digits)


def plain(item: Any) -> Any:
    """A stand-in's value at present, for code that only asks what type it is."""
    return item.now if type(item) is VaryingNumber else item


def _with_fixed(function: Callable[..., Any], fixed: list[Any]) -> Callable[..., Any]:
    def apply(*given: Any) -> Any:
        rest = iter(given)
        return function(*[next(rest) if x is None else x for x in fixed])

    return apply


def _add_methods() -> None:
    def recorded(function: Callable[..., Any], *, swap: bool = False) -> Callable[..., Any]:
        return lambda *operands: operands[0]._apply(function, *operands[:: -1 if swap else 1])

    def pinning(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, *args, **kwargs: function(self._pin(), *args, **kwargs)

    methods: dict[str, Callable[..., Any]] = {}
    for name in _BINARY.split():
        function = getattr(operator, f"__{name}__")
        methods |= {name: recorded(function), f"r{name}": recorded(function, swap=True)}
    for name in _OTHERS.split():
        methods[name] = recorded(getattr(operator, name))
    methods |= {name: recorded(getattr(math, name)) for name in ("floor", "ceil", "trunc")}
    methods |= {x.__name__: pinning(x) for x in (int, float, complex, hash, repr, str, format)}
    methods |= {"index": pinning(operator.index), "array": pinning(np.array)}
    methods["rdivmod"] = pinning(lambda number, other: divmod(other, number))
    methods["reduce_ex"] = pinning(lambda number, protocol: (type(number), (number,)))
    for name, method in methods.items():
        setattr(VaryingNumber, f"__{name}__", method)


_add_methods()
