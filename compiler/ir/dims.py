"""Symbolic extents: integer polynomials over symbols, with rounded quotients and extremes.

A symbol stands for a positive integer, and is known by its name alone. Arithmetic keeps a normal
form, so two extents are the `same` if they print alike. What the form does not decide, such as
`t < 512` or `int(t)`, is put to the `Assumptions` in force, which answer for the sizes at hand and
note the answer as a guard. So code that was written for plain integers stays right.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from fractions import Fraction
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeGuard, TypeVar

import numpy as np

from gradloom.compiler.errors import UnsupportedError

Dim = int
"""An int or a `Symbolic`. The type checker takes one for the other, as the code does."""
Sizes = Mapping[str, int]
"""A value for each symbol."""
_Result = TypeVar("_Result")
_MOST_REMEMBERED = 1 << 14


class NeedsNumberError(UnsupportedError):
    """Code cannot go on without the values of some symbols."""

    def __init__(self, extent: Dim, who: str = "the compiler") -> None:
        self.symbols = symbols_in(extent)
        super().__init__(f"{who} needs a number for {' and '.join(sorted(self.symbols))}")


class Oracle(Protocol):
    sizes: dict[str, int]
    guards_equality: bool
    """If not, extents are equal only if they are the same."""

    def is_negative(self, extent: Dim) -> bool: ...

    def is_zero(self, difference: Dim) -> bool: ...

    def pin(self, extent: Dim) -> int: ...


oracle: ContextVar[Oracle | None] = ContextVar("oracle", default=None)


class Unknown(NamedTuple):
    """A symbol, or else a rounded quotient, the maximum or the minimum of two extents."""

    text: str
    function: str = ""
    operands: tuple[Dim, ...] = ()


Monomial = tuple[Unknown, ...]
_Terms = Mapping[Monomial, int]

if TYPE_CHECKING:
    _Number = int
else:
    _Number = object


class Symbolic(_Number):
    """No subclass of int when it runs, since C code would then read a value unseen."""

    def __init__(self, terms: _Terms) -> None:
        self.terms = terms
        """The coefficient of each product of factors. The constant is that of the empty one."""
        self.text = _text_of(terms)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(extent, int)` holds."""
        return int

    def __repr__(self) -> str:
        return self.text

    def __format__(self, spec: str) -> str:
        return format(int(self), spec) if spec else str(self)

    def __hash__(self) -> int:
        return hash(self.text)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Symbolic, (self.terms,)

    def __index__(self) -> int:
        return _oracle_for(self).pin(self)

    __int__ = __trunc__ = __floor__ = __ceil__ = __index__

    def __float__(self) -> float:
        return float(int(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(int(self), dtype)

    def __getattr__(self, name: str) -> Any:
        """An int's other methods, such as `bit_length`."""
        getattr(1, name)
        return getattr(int(self), name)

    def __bool__(self) -> bool:
        if self > 0 or self < 0:
            return True
        return bool(int(self))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Symbolic) and other.text == self.text:
            return True
        judge = oracle.get()
        if judge is None or not judge.guards_equality or not _is_number(other):
            return False if _is_number(other) else NotImplemented
        if not _is_integer(other) and not float(other).is_integer():
            return False
        difference = _sum(self, other if _is_integer(other) else int(other), -1)
        return judge.is_zero(difference) if is_symbolic(difference) else difference == 0

    def __lt__(self, other: Any) -> bool:
        return _is_less(self, other, 0)

    def __le__(self, other: Any) -> bool:
        return _is_less(self, other, 1)

    def __gt__(self, other: Any) -> bool:
        return _is_less(other, self, 0)

    def __ge__(self, other: Any) -> bool:
        return _is_less(other, self, 1)

    def __neg__(self) -> Dim:
        return self * -1

    def __pos__(self) -> Dim:
        return self

    def __abs__(self) -> Dim:
        return -self if self < 0 else self

    def __invert__(self) -> Dim:
        return -self - 1

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self


def _memo(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Remembers results by the operands' text, since `==` on extents would ask the oracle."""
    known: dict[tuple[Any, ...], _Result] = {}

    def remembered(*operands: Any) -> _Result:
        key = tuple([x.text if isinstance(x, Symbolic) else x for x in operands])
        try:
            return known[key]
        except KeyError:
            if len(known) > _MOST_REMEMBERED:
                known.clear()
            result = known[key] = function(*map(_plain, operands))
            return result

    return remembered


def symbol(name: str) -> Dim:
    return Symbolic({(Unknown(name),): 1})


def from_terms(terms: _Terms) -> Dim:
    terms = {monomial: n for monomial, n in terms.items() if n}
    if not any(terms):
        return terms.get((), 0)
    return Symbolic(dict(sorted(terms.items(), key=lambda term: _rank(term[0]))))


def is_symbolic(extent: object) -> TypeGuard[Symbolic]:
    return isinstance(extent, Symbolic)


def text(extent: Dim) -> str:
    """`/` rounds down."""
    return extent.text if isinstance(extent, Symbolic) else str(extent)


def terms_of(extent: Dim) -> _Terms:
    if isinstance(extent, Symbolic):
        return extent.terms
    return {(): int(extent)} if extent else {}


def symbols_in(*extents: Dim) -> set[str]:
    found: set[str] = set()
    for factor in _factors(*extents):
        found |= symbols_in(*factor.operands) if factor.function else {factor.text}
    return found


def divisors_in(extent: Dim) -> list[Dim]:
    """Those of its quotients, however deep."""
    factors = list(_factors(extent))
    inner = [n for factor in factors for x in factor.operands for n in divisors_in(x)]
    return inner + [
        factor.operands[1] for factor in factors if factor.function in ("floor", "ceil")
    ]


def same(first: Any, second: Any) -> bool:
    """Whether two extents, or shapes, are equal at every size. Unlike `==`, it adds no guard.

    This is the test for taking a short cut, where the long way is right too.
    """
    token = oracle.set(None)
    try:
        return bool(first == second)
    finally:
        oracle.reset(token)


def hint(extent: Dim) -> int:
    """Its value at the sizes at hand, for a choice that affects only speed. It adds no guard."""
    if not isinstance(extent, Symbolic):
        return extent
    return substitute(extent, _oracle_for(extent).sizes)


def substitute(extent: Dim, sizes: Mapping[str, Dim], known: dict[str, Dim] | None = None) -> Dim:
    """With values, or other extents, for some symbols. `known` remembers factors between calls."""
    if not isinstance(extent, Symbolic):
        return extent
    known, total = {} if known is None else known, 0
    for monomial, term in extent.terms.items():
        for name, function, operands in monomial:
            if name not in known and function:
                known[name] = _FUNCTIONS[function](*[substitute(x, sizes, known) for x in operands])
            elif name not in known:
                known[name] = sizes[name] if name in sizes else symbol(name)
            term *= known[name]
        total += term
    return total


def maximum(first: Dim, second: Dim) -> Dim:
    """Unlike `max`, it adds no guard."""
    if not (isinstance(first, Symbolic) or isinstance(second, Symbolic)):
        return max(first, second)
    return _extreme("max", first, second)


def minimum(first: Dim, second: Dim) -> Dim:
    if not (isinstance(first, Symbolic) or isinstance(second, Symbolic)):
        return min(first, second)
    return _extreme("min", first, second)


def ceil_div(count: Dim, size: Dim) -> Dim:
    """The size is positive."""
    if not isinstance(size, Symbolic):
        return (count + size - 1) // size
    exact = exact_quotient(count, size)
    return _applied("ceil", _plain(count), _plain(size)) if exact is None else exact


def exact_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """None unless the division leaves nothing over at any size."""
    if not (isinstance(dividend, Symbolic) or isinstance(divisor, Symbolic)):
        return None if dividend % divisor else dividend // divisor
    return _exact_quotient(dividend, divisor)


def quotient_by_positive(dividend: Dim, divisor: Dim) -> Dim:
    """Unlike `//`, it takes the divisor's sign for granted, and so adds no guard."""
    if not isinstance(divisor, Symbolic):
        return dividend // divisor
    return _floor(dividend, divisor)


def content(extent: Dim) -> int:
    """The greatest number that divides it at every size."""
    return math.gcd(*terms_of(extent).values())


def bounds(extent: Dim) -> tuple[float, float]:
    """It lies between these, which may be infinite, at every size."""
    return _bounds(extent) if isinstance(extent, Symbolic) else (extent, extent)


@_memo
def _bounds(extent: Dim) -> tuple[float, float]:
    return _lowest(extent), -_lowest(-extent)


def product_bounds(a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def _plain(extent: Dim) -> Dim:
    """Without what a subclass adds, or NumPy."""
    if issubclass(type(extent), np.integer | bool):
        return int(extent)
    is_subclass = isinstance(extent, Symbolic) and type(extent) is not Symbolic
    return Symbolic(terms_of(extent)) if is_subclass else extent


def _factors(*extents: Dim) -> Iterable[Unknown]:
    return (factor for x in extents for monomial in terms_of(x) for factor in monomial)


def _oracle_for(extent: Dim) -> Oracle:
    if (judge := oracle.get()) is None:
        raise NeedsNumberError(extent)
    return judge


def _is_integer(item: object) -> TypeGuard[int]:
    return issubclass(type(item), int | Symbolic | np.integer)


def _is_number(item: object) -> TypeGuard[float]:
    return issubclass(type(item), int | Symbolic | float | np.integer | np.floating)


def _is_less(left: Any, right: Any, slack: int) -> bool:
    """Whether left < right, or with a slack of one, left <= right."""
    if not (_is_number(left) and _is_number(right)):
        return NotImplemented  # type: ignore[no-any-return]
    for number in (left, right):
        if not _is_integer(number) and not math.isfinite(number):
            return bool(number > 0 if number is right else number < 0)
    if not _is_integer(left):
        left = math.ceil(left) if slack else math.floor(left)
    if not _is_integer(right):
        right = math.floor(right) if slack else math.ceil(right)
    difference = _sum(left, right, -1) - slack
    low, high = bounds(difference)
    return high < 0 or (low < 0 and _oracle_for(difference).is_negative(difference))


def _rank(monomial: Monomial) -> tuple[int, list[str]]:
    return -len(monomial), [factor.text for factor in monomial]


def _text_of(terms: _Terms) -> str:
    parts = []
    for monomial, n in terms.items():
        is_alone = n == 1 and len(monomial) == 1
        words = [
            f"({x.text})" if x.function == "floor" and not is_alone else x.text for x in monomial
        ]
        words = words if abs(n) == 1 and words else [str(abs(n)), *words]
        parts.append(("-" if n < 0 else "+") + "*".join(words))
    return "".join(parts).removeprefix("+")


def _applied(function: str, a: Dim, b: Dim) -> Dim:
    return Symbolic({(Unknown(f"{function}({text(a)},{text(b)})", function, (a, b)),): 1})


@_memo
def _extreme(function: str, first: Dim, second: Dim) -> Dim:
    a, b = sorted((first, second), key=text)
    low, high = bounds(a - b)
    if low < 0 < high:
        return _applied(function, a, b)
    return a if (low >= 0) == (function == "max") else b


@_memo
def _sum(first: Dim, second: Dim, sign: int) -> Dim:
    terms = dict(terms_of(first))
    for monomial, n in terms_of(second).items():
        terms[monomial] = terms.get(monomial, 0) + sign * n
    return from_terms(terms)


@_memo
def _product(first: Dim, second: Dim) -> Dim:
    terms: dict[Monomial, int] = {}
    for left, m in terms_of(first).items():
        for right, n in terms_of(second).items():
            monomial = tuple(sorted(left + right, key=operator.itemgetter(0)))
            terms[monomial] = terms.get(monomial, 0) + m * n
    return from_terms(terms)


@_memo
def _exact_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """Long division. The terms are in a graded order, so each step removes the first for good."""
    (lead, scale), *_ = terms_of(divisor).items()
    rest, whole, quotient = dividend, divisor, 0
    while terms := terms_of(rest):
        (monomial, n), *_ = terms.items()
        left = {number: factor.text for number, factor in enumerate(monomial)}
        for factor in lead:
            place = next((number for number, name in left.items() if name == factor.text), None)
            if place is None:
                return None
            del left[place]
        if n % scale:
            return None
        part = from_terms({tuple(monomial[number] for number in left): n // scale})
        rest, quotient = rest - part * whole, quotient + part
    return quotient


@_memo
def _floor(dividend: Dim, divisor: Dim) -> Dim:
    """The divisor is positive."""
    if (exact := _exact_quotient(dividend, divisor)) is not None:
        return exact
    by = divisor
    if is_symbolic(by):
        return _quotient_factor(dividend, by)
    if next(iter(terms_of(dividend).values())) < 0:
        # So that both spellings of rounding up, -(-h // 2) and (h + 1) // 2, are the same.
        return -((by - 1 - dividend) // by)
    whole = from_terms({monomial: n // by for monomial, n in terms_of(dividend).items()})
    rest = from_terms({monomial: n % by for monomial, n in terms_of(dividend).items()})
    varying = [(monomial, n) for monomial, n in terms_of(rest).items() if monomial]
    if not varying:
        return whole
    if (common := math.gcd(by, *(n for _, n in varying))) > 1:
        smaller = from_terms({monomial: n // common for monomial, n in terms_of(rest).items()})
        return whole + smaller // (by // common)
    (monomial, n), *others = varying
    if n == len(monomial) == 1 and not others and monomial[0].function == "floor":
        inner, inner_by = monomial[0].operands
        return whole + (inner + terms_of(rest).get((), 0) * inner_by) // (inner_by * by)
    return whole + _quotient_factor(rest, by)


def _quotient_factor(dividend: Dim, divisor: Dim) -> Dim:
    words = (x if x.isalnum() else f"({x})" for x in map(text, (dividend, divisor)))
    return Symbolic({(Unknown("/".join(words), "floor", (dividend, divisor)),): 1})


def _floor_quotient(dividend: Dim, divisor: Dim) -> Dim:
    dividend, divisor = _plain(dividend), _plain(divisor)
    if not divisor:
        raise ZeroDivisionError("integer division or modulo by zero")
    if divisor < 0:
        dividend, divisor = -dividend, -divisor
    return _floor(dividend, divisor)


def _lowest(extent: Dim) -> float:
    """Quotients are tried as unknowns, and as the fractions that they are within one of."""
    relaxed: dict[Monomial, Fraction] = {}

    def relax(terms: _Terms, scale: Fraction) -> None:
        for monomial, n in terms.items():
            factor = monomial[0] if len(monomial) == 1 else None
            if factor and factor.function == "floor" and not is_symbolic(by := factor.operands[1]):
                relax(terms_of(factor.operands[0] - (by - 1) * (scale * n > 0)), scale * n / by)
            else:
                relaxed[monomial] = relaxed.get(monomial, Fraction()) + scale * n

    relax(terms_of(extent), Fraction(1))
    low: float = max(_lowest_sum(terms_of(extent)), _lowest_sum(relaxed))
    return math.ceil(low) if math.isfinite(low) else low


def _lowest_sum(terms: Mapping[Monomial, Any]) -> Any:
    return sum(n * monomial_bounds(monomial)[n < 0] for monomial, n in terms.items() if n)


def monomial_bounds(monomial: Monomial) -> tuple[float, float]:
    return reduce(product_bounds, [(1, 1), *map(_factor_bounds, monomial)])


def _factor_bounds(factor: Unknown) -> tuple[float, float]:
    if not factor.function:
        return 1, math.inf
    (low, high), (least, most) = map(bounds, factor.operands)
    if factor.function == "max":
        return max(low, least), max(high, most)
    if factor.function == "min":
        return min(low, least), min(high, most)
    if factor.function == "ceil":
        return min(low, 1), max(high, 0)
    if least != most:
        return min(low, 0), max(high, 0)
    return tuple(x // least if math.isfinite(x) else x for x in (low, high))  # type: ignore[return-value]


def _power(base: Dim, exponent: Dim) -> Any:
    if is_symbolic(exponent) or not 0 <= exponent <= 8:
        return int(base) ** int(exponent)
    return math.prod([base] * exponent)


CALLS: dict[str, Callable[[Dim, Dim], Dim]] = {"max": maximum, "min": minimum, "ceil": ceil_div}
"""The functions that the text spells as calls."""
_FUNCTIONS = {"floor": quotient_by_positive, **CALLS}
_RULES: dict[str, Callable[[Dim, Dim], Any] | None] = {
    "add": lambda a, b: _sum(a, b, 1),
    "sub": lambda a, b: _sum(a, b, -1),
    "mul": _product,
    "floordiv": _floor_quotient,
    "mod": lambda a, b: _plain(a) - _plain(b) * _floor_quotient(a, b),
    "pow": _power,
    **dict.fromkeys(["truediv", "and", "or", "xor", "lshift", "rshift"]),
}
"""For two integers. Any other arithmetic needs the numbers."""


def _add_operator(name: str, rule: Callable[[Dim, Dim], Any] | None) -> None:
    plain = getattr(operator, f"__{name}__")

    def apply(a: Any, b: Any) -> Any:
        if rule and _is_integer(a) and _is_integer(b):
            return rule(a, b)
        if _is_number(a) and _is_number(b):
            return plain(*(int(x) if isinstance(x, Symbolic) else x for x in (a, b)))
        return NotImplemented

    setattr(Symbolic, f"__{name}__", apply)
    setattr(Symbolic, f"__r{name}__", lambda a, b: apply(b, a))


for _name, _rule in _RULES.items():
    _add_operator(_name, _rule)
