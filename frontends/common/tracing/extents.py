"""What a script gets for a symbolic extent, and for the floats that it computes from those.

In their trace they act as the numbers do. Whatever needs the number itself *pins* it, which adds a
guard. Anywhere else they are just the number.
"""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Callable
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value, dims
from gradloom.compiler.ir.dims import Dim, Sizes, Symbolic
from gradloom.frontends.common.script.location import script_frame
from gradloom.frontends.common.tracing.symbols import TraceSymbols
from gradloom.frontends.common.tracing.trace import building, current_frame
from gradloom.frontends.common.watching.line_names import lines_of

_Function = Callable[..., Any]
_OPS: dict[_Function, type[ops.Elementwise]] = {
    operator.add: ops.Add,
    operator.sub: ops.Sub,
    operator.mul: ops.Mul,
    operator.truediv: ops.Div,
    operator.pow: ops.Pow,
    operator.neg: ops.Neg,
    operator.abs: ops.Abs,
}
_BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
_COMPARISONS = [getattr(operator, name) for name in ("lt", "le", "eq", "ne", "gt", "ge")]
_FINEST_FRACTION = 1 << 10


class _Fraction(NamedTuple):
    numerator: Dim
    denominator: Dim

    @property
    def is_exact(self) -> bool:
        """Whether a float holds it without rounding."""
        return not dims.is_symbolic(self.denominator) and _FINEST_FRACTION % self.denominator == 0


class _Formula(NamedTuple):
    function: _Function
    operands: tuple[Any, ...]
    """Numbers, extents and formulas."""
    ratio: _Fraction | None
    """A fraction that rounds to the same integers, if one is known."""


class SizeStandIn:
    """Its operators are added below."""

    meaning: Any
    """An extent or a formula, which belongs to no trace."""
    _symbols: TraceSymbols

    @property
    def is_live(self) -> bool:
        frame = current_frame()
        return frame is not None and frame.trace.symbols is self._symbols

    @property
    def now(self) -> Any:
        """Its number, for code that does not depend on which that is."""
        return number_at(self.meaning, self._symbols.sizes)

    def pinned(self) -> Any:
        is_tracing = self.is_live or dims.oracle.get() is self._symbols
        return _evaluated(self.meaning, self._symbols.pin) if is_tracing else self.now

    def as_value(self, dtype: DType) -> Value:
        with building():
            if not self.is_live:
                return ops.cast(ops.constant(self.pinned()), dtype)
            if dims.is_symbolic(self.meaning):
                return ops.constant(self.meaning, dtype)
            return ops.cast(_emitted(self.meaning), dtype)

    def __getattr__(self, name: str) -> Any:
        getattr(self.__class__(), name)
        return getattr(self.pinned(), name)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy promotes a Python number differently from the array that holds it."""
        return getattr(ufunc, method)(*map(pinned, inputs), **options)

    def __copy__(self) -> Any:
        return self if self.is_live else self.pinned()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()


class ScriptExtent(SizeStandIn, Symbolic):
    def __init__(self, extent: Symbolic, symbols: TraceSymbols) -> None:
        self.terms, self.text = extent.terms, extent.text
        self.meaning, self._symbols = extent, symbols


class ScriptFloat(SizeStandIn):
    """Such as `1 / t`. Where it meets a tensor, the graph computes it."""

    def __init__(self, formula: _Formula, symbols: TraceSymbols) -> None:
        self.meaning, self._symbols = formula, symbols

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float


def for_script(item: Any, kind: type[ScriptExtent] = ScriptExtent) -> Any:
    """A stand-in for an extent or a formula. An extent's is the same object each time."""
    if type(item) not in (Symbolic, _Formula):
        return item
    frame = current_frame()
    if frame is None or ((caller := script_frame()) and _wants_plain_numbers(caller.f_code)):
        return _evaluated(item, int)
    symbols = frame.trace.symbols
    is_extent = dims.is_symbolic(item)
    key: Any = (kind, dims.text(item)) if is_extent else id(item)
    make: Any = kind if is_extent else ScriptFloat
    reference = symbols.handed_out.get(key)
    if (stand_in := reference and reference()) is None:
        stand_in = make(item, symbols)
        symbols.handed_out[key] = weakref.ref(stand_in)
    return stand_in


@lru_cache(1024)
def _wants_plain_numbers(code: CodeType) -> bool:
    """`type` and the serializers see through a stand-in, perhaps too late to trace again."""
    names = (line.globals.loaded for line in lines_of(code).values())
    return not all(map({"type", "json", "yaml"}.isdisjoint, names))


def is_stand_in(item: Any) -> bool:
    return issubclass(type(item), SizeStandIn)


def pinned(item: Any) -> Any:
    return item.pinned() if is_stand_in(item) else item


def for_compiler(item: Any) -> Any:
    """With plain extents, in slices, tuples and lists too. A live float stays as it is."""
    kind = type(item)
    if kind is slice:
        return slice(*map(for_compiler, (item.start, item.stop, item.step)))
    if kind is tuple or kind is list:
        return kind(map(for_compiler, item))
    return item if kind is ScriptFloat and item.is_live else _meaning(item)


def number_at(meaning: Any, sizes: Sizes) -> Any:
    return _evaluated(meaning, lambda extent: dims.substitute(extent, sizes))


def _meaning(item: Any) -> Any:
    if not is_stand_in(item):
        return item
    return item.meaning if item.is_live else item.pinned()


def _evaluated(meaning: Any, number_of: Callable[[Dim], int]) -> Any:
    if type(meaning) is _Formula:
        return meaning.function(*[_evaluated(x, number_of) for x in meaning.operands])
    return number_of(meaning) if type(meaning) is Symbolic else meaning


def _emitted(meaning: Any) -> Value:
    """In float64, as Python computes."""
    if type(meaning) is _Formula:
        return _OPS[meaning.function]()(*map(_emitted, meaning.operands))
    return ops.constant(meaning, DType.F64)


def _is_whole(meaning: Any) -> bool:
    return issubclass(type(meaning), int | Symbolic | np.integer)


def _applied(function: _Function, *given: Any) -> Any:
    if not all(
        issubclass(type(x), int | float | np.number | Symbolic | ScriptFloat) for x in given
    ):
        if any(type(x) is complex or type(x).__module__ in ("fractions", "decimal") for x in given):
            return function(*map(pinned, given))
        return NotImplemented
    operands = tuple(map(_meaning, given))
    kinds = set(map(type, operands))
    if kinds.isdisjoint((Symbolic, _Formula)):
        return function(*operands)
    if _Formula not in kinds and function in _COMPARISONS:
        return function(*operands)
    if function in _COMPARISONS and (gap := _ratio_after(operator.sub, *operands)):
        return function(gap.numerator if gap.denominator > 0 else -gap.numerator, 0)
    if all(map(_is_whole, operands)) and not _gives_float(function, *operands):
        return for_script(_on_integers(function, *operands))
    if function in _OPS and _is_always_a_float(function, *operands):
        return for_script(_Formula(function, operands, _ratio_after(function, *operands)))
    return function(*(_evaluated(x, int) for x in operands))


def _gives_float(function: _Function, *operands: Dim) -> bool:
    return function is operator.truediv or (function is operator.pow and operands[1] < 0)


def _on_integers(function: _Function, *operands: Dim) -> Any:
    if function in (operator.lshift, operator.rshift) and not dims.is_symbolic(operands[1]):
        scale = operator.mul if function is operator.lshift else operator.floordiv
        return scale(operands[0], 1 << operands[1])
    return function(*operands)


def _is_always_a_float(function: _Function, *operands: Any) -> bool:
    """Python raises, or gives a complex number, where the graph would give inf or NaN."""
    if any(issubclass(type(x), np.floating) and type(x) is not np.float64 for x in operands):
        return False
    if function is operator.truediv:
        return _is_positive(operands[1]) or (type(operands[1]) is not _Formula and operands[1] != 0)
    return function is not operator.pow or _is_positive(operands[0])


def _is_positive(meaning: Any) -> bool:
    """False if that is not sure."""
    if type(meaning) is not _Formula:
        return bool(meaning > 0)
    if meaning.function is operator.pow:
        return True
    can_turn = meaning.function in (operator.sub, operator.neg)
    return not can_turn and all(map(_is_positive, meaning.operands))


def _ratio_of(meaning: Any) -> _Fraction | None:
    if type(meaning) is _Formula:
        return meaning.ratio
    if _is_whole(meaning):
        return _Fraction(meaning, 1)
    ratio = _Fraction(*meaning.as_integer_ratio()) if math.isfinite(meaning) else None
    return ratio if ratio and ratio.is_exact else None


def _ratio_after(function: _Function, *operands: Any) -> _Fraction | None:
    """So that `math.ceil(h / 2)` and `math.floor((h - 3) / 2 + 1)` are extents again."""
    ratios = list(filter(None, map(_ratio_of, operands)))
    if len(ratios) != 2:
        return None
    (a, b), (c, d) = ratios
    are_exact = all(x.is_exact for x in ratios)
    if function in (operator.add, operator.sub) and (are_exact or any(map(_is_whole, operands))):
        return _Fraction(function(a * d, c * b), b * d)
    if are_exact and function in (operator.mul, operator.truediv):
        return _Fraction(a * c, b * d) if function is operator.mul else _Fraction(a * d, b * c)
    return None


def _rounded(function: _Function, number: SizeStandIn, *digits: Any) -> Any:
    meaning = _meaning(number)
    if type(meaning) is Symbolic and not digits:
        return number
    if type(meaning) is not _Formula or not meaning.ratio or function is round:
        return function(number.pinned(), *digits)
    top, bottom = meaning.ratio
    is_down = function is math.floor or (function is math.trunc and top * bottom >= 0)
    return for_script(top // bottom if is_down else -(-top // bottom))


def _add_methods() -> None:
    def applying(function: _Function, step: int = 1) -> _Function:
        return lambda *operands: _applied(function, *operands[::step])

    def pinning(function: _Function) -> _Function:
        return lambda self, *args, **kwargs: function(self.pinned(), *args, **kwargs)

    def rounding(function: _Function) -> _Function:
        return lambda *operands: _rounded(function, *operands)

    methods: dict[str, _Function] = {}
    for name in _BINARY.split():
        function = getattr(operator, f"__{name}__")
        methods |= {name: applying(function), f"r{name}": applying(function, -1)}
    unary: tuple[_Function, ...] = operator.neg, operator.abs, operator.invert
    methods |= {x.__name__: applying(x) for x in (*unary, *_COMPARISONS)}
    methods |= {x.__name__: rounding(x) for x in (math.floor, math.ceil, math.trunc, round)}
    methods |= {x.__name__: pinning(x) for x in (int, float, complex, hash, repr, str, format)}
    methods |= {"index": pinning(operator.index), "array": pinning(np.array)}
    methods |= {"pos": lambda self: self, "bool": lambda self: self != 0}
    methods["divmod"] = lambda self, other: (self // other, self % other)
    methods["rdivmod"] = lambda self, other: (other // self, other % self)
    methods["reduce_ex"] = pinning(lambda number, protocol: (type(number), (number,)))
    for name, method in methods.items():
        setattr(SizeStandIn, f"__{name}__", method)


_add_methods()
