"""Integer index algebra.

An index is a sum of atoms with constant coefficients. There is no remainder atom: `x % n` is
`x - n * (x // n)`, so splitting a flat index into coordinates and flattening them again cancels
by itself. What is left tells a load whether its lanes are adjacent, equal, strided or scattered.

A symbolic extent enters as atoms too, so an index without terms is known at compile time.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from gradloom.compiler.ir import dims
from gradloom.compiler.ir.dims import Dim, Monomial, is_symbolic

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-math.inf, math.inf)


class Atom:
    """An integer that the algebra cannot see into."""

    __slots__ = ()

    @property
    def bounds(self) -> Bounds:
        return UNBOUNDED

    def leaves(self) -> set[Atom]:
        return {self}


@dataclass(frozen=True, slots=True)
class Lane(Atom):
    """A vector's lane number. Lanes from `active` on touch no memory."""

    width: int
    active: Index

    @property
    def bounds(self) -> Bounds:
        return 0, min(self.active.bounds[1], self.width) - 1


@dataclass(frozen=True, slots=True)
class Quotient(Atom):
    """Division by a positive extent, rounding down."""

    dividend: Index
    divisor: Dim

    @property
    def bounds(self) -> Bounds:
        if is_symbolic(self.divisor):
            low, high = self.dividend.bounds
            return min(low, 0), max(high, 0)
        low, high = (x // self.divisor if math.isfinite(x) else x for x in self.dividend.bounds)
        return low, high

    def leaves(self) -> set[Atom]:
        if is_symbolic(self.divisor):
            return self.dividend.leaves() | Index.of(self.divisor).leaves()
        return self.dividend.leaves()


@dataclass(frozen=True, slots=True)
class Scaled(Atom):
    """A product of symbolic factors, alone or times another kind of atom."""

    factors: Monomial
    atom: Atom | None = None

    def __hash__(self) -> int:
        return hash((self.atom, *[factor.text for factor in self.factors]))

    @property
    def bounds(self) -> Bounds:
        scale = dims.monomial_bounds(self.factors)
        return dims.product_bounds(scale, self.atom.bounds) if self.atom else scale

    def leaves(self) -> set[Atom]:
        return {Scaled(self.factors), *self.atom.leaves()} if self.atom else {self}


@dataclass(frozen=True, slots=True)
class PerLane(Atom):
    """A computed vector of integers."""

    vector: Atom
    lane: Lane

    def leaves(self) -> set[Atom]:
        return {self.vector, self.lane}


class Index:
    __slots__ = ("_hash", "constant", "terms")

    def __init__(self, terms: Mapping[Atom, int], constant: int = 0) -> None:
        self.terms = terms
        self.constant = constant
        self._hash = 0

    @staticmethod
    def of(value: Index | Atom | int) -> Index:
        if isinstance(value, Index):
            return value
        if isinstance(value, Atom):
            return Index({value: 1})
        return Index._from_coefficients({None: value}) if is_symbolic(value) else Index({}, value)

    @staticmethod
    def _from_coefficients(coefficients: Mapping[Atom | None, Dim]) -> Index:
        terms: dict[Atom | None, int] = {
            Scaled(factors, atom) if factors else atom: n
            for atom, coefficient in coefficients.items()
            for factors, n in dims.terms_of(coefficient).items()
        }
        return Index({atom: n for atom, n in terms.items() if atom}, terms.get(None, 0))

    def coefficients(self) -> dict[Atom | None, Dim]:
        """With the symbolic factors taken out of the atoms. The constant stands under None."""
        found: dict[Atom | None, dict[Monomial, int]] = {None: {(): self.constant}}
        for atom, n in self.terms.items():
            inner, factors = (atom.atom, atom.factors) if type(atom) is Scaled else (atom, ())
            found.setdefault(inner, {})[factors] = n
        return {atom: dims.from_terms(terms) for atom, terms in found.items()}

    @property
    def bounds(self) -> Bounds:
        low: float = self.constant
        high: float = self.constant
        for atom, factor in self.terms.items():
            least, most = atom.bounds
            low += factor * (least if factor > 0 else most)
            high += factor * (most if factor > 0 else least)
        return low, high

    def leaves(self) -> set[Atom]:
        """The variables and lanes that the index depends on."""
        return {leaf for atom in self.terms for leaf in atom.leaves()}

    @property
    def lane(self) -> Lane | None:
        return next((leaf for leaf in self.leaves() if isinstance(leaf, Lane)), None)

    def lane_step(self, lane: Lane) -> int | None:
        """How far apart neighbouring lanes are, or None if that varies."""
        if any(atom != lane and lane in atom.leaves() for atom in self.terms):
            return None
        return self.terms.get(lane, 0)

    def by_lane(self, lane: Lane) -> tuple[Index, list[int]] | None:
        """What all lanes share, and what each adds, if that is known at compile time."""
        own = Index({a: n for a, n in self.terms.items() if lane in a.leaves()})
        if own.leaves() - {lane} or lane.active.terms:
            return None
        return self - own, [own._at(n) for n in range(min(lane.active.constant, lane.width))]

    def _at(self, lane: int) -> int:
        return self.constant + sum(
            n * (atom.dividend._at(lane) // atom.divisor if isinstance(atom, Quotient) else lane)
            for atom, n in self.terms.items()
        )

    def without(self, atom: Atom) -> Index:
        return Index({a: factor for a, factor in self.terms.items() if a != atom}, self.constant)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Index)
            and self.constant == other.constant
            and self.terms == other.terms
        )

    def __hash__(self) -> int:
        self._hash = self._hash or hash((frozenset(self.terms.items()), self.constant))
        return self._hash

    def __repr__(self) -> str:
        return " + ".join([*(f"{n}*{atom}" for atom, n in self.terms.items()), str(self.constant)])

    def __add__(self, other: Index | int) -> Index:
        if not isinstance(other, Index):
            if not is_symbolic(other):
                return Index(self.terms, self.constant + other)
            other = Index.of(other)
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            if total := terms.get(atom, 0) + factor:
                terms[atom] = total
            else:
                del terms[atom]
        return Index(terms, self.constant + other.constant)

    __radd__ = __add__

    def __mul__(self, factor: Dim) -> Index:
        if is_symbolic(factor):
            if not self.terms:
                return Index.of(self.constant * factor)
            return Index._from_coefficients({a: n * factor for a, n in self.coefficients().items()})
        if factor in (0, 1):
            return self if factor else ZERO
        return Index({a: n * factor for a, n in self.terms.items()}, self.constant * factor)

    __rmul__ = __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index | int) -> Index:
        return self + -other

    def __rsub__(self, other: int) -> Index:
        return -self + other

    def __floordiv__(self, divisor: int) -> Index:
        if divisor < 0:
            return -self // -divisor
        if is_symbolic(divisor):
            return self._over_extent(divisor)
        whole, rest = self._split(divisor)
        return whole + rest._quotient(divisor)

    def __mod__(self, divisor: int) -> Index:
        return self - self // divisor * divisor

    def _over_extent(self, divisor: Dim) -> Index:
        parts = {a: dims.exact_quotient(n, divisor) for a, n in self.coefficients().items()}
        whole = Index._from_coefficients({a: n for a, n in parts.items() if n is not None})
        rest = self - whole * divisor
        low, high = rest.bounds
        if low >= 0 and high < dims.bounds(divisor)[0]:
            return whole
        # Dividing by the constant factor first lets the lanes drop out, as they would with numbers.
        common = dims.content(divisor)
        rest, divisor = rest // common, divisor // common
        if inner := rest._as_quotient():
            rest, divisor = inner.dividend, inner.divisor * divisor
        return whole + Index.of(Quotient(rest, divisor))

    def _as_quotient(self) -> Quotient | None:
        """If it is one, but for a constant."""
        (atom, factor), *others = self.terms.items() or [(Atom(), 0)]
        if isinstance(atom, Quotient) and factor == 1 and not others:
            return Quotient(atom.dividend + self.constant * atom.divisor, atom.divisor)
        return None

    def _split(self, divisor: int) -> tuple[Index, Index]:
        """(whole, rest) such that self is whole * divisor + rest."""
        whole = {a: n // divisor for a, n in self.terms.items() if n % divisor == 0}
        rest = {a: n for a, n in self.terms.items() if n % divisor}
        return Index(whole, self.constant // divisor), Index(rest, self.constant % divisor)

    def _quotient(self, divisor: int) -> Index:
        low, high = self.bounds
        if high - low < divisor and low // divisor == high // divisor:
            return Index.of(int(low // divisor))
        # A small part that cannot carry drops out: (16v + lane) // 32 is v // 2.
        for common in sorted({math.gcd(n, divisor) for n in self.terms.values()} - {1})[::-1]:
            whole, rest = self._split(common)
            if rest.bounds[0] >= 0 and rest.bounds[1] < common:
                return whole // (divisor // common)
        if inner := self._as_quotient():
            if is_symbolic(inner.divisor):
                return Index.of(Quotient(inner.dividend, inner.divisor * divisor))
            return inner.dividend // (inner.divisor * divisor)
        return Index.of(Quotient(self, divisor))


ZERO = Index({})
Position = tuple[Index, ...]
Guards = tuple[Index, ...]
"""Conditions, each meaning that its index is not negative."""


def inside(index: Index, extent: Index | int) -> Guards:
    return undecided([index, extent - index - 1])


def divisible(index: Index, divisor: int) -> Guards:
    return undecided([-(index % divisor)])


def undecided(guards: Iterable[Index]) -> Guards:
    return tuple(guard for guard in guards if guard.bounds[0] < 0)


def never(guards: Guards) -> bool:
    return any(guard.bounds[1] < 0 for guard in guards)


def dot(position: Sequence[Index], strides: Sequence[int]) -> Index:
    return sum((index * stride for index, stride in zip(position, strides, strict=True)), ZERO)


def flatten(position: Sequence[Index], shape: Sequence[int]) -> Index:
    flat = ZERO
    for index, extent in zip(position, shape, strict=True):
        flat = flat * extent + index
    return flat


def unflatten(flat: Index, shape: Sequence[int]) -> Position:
    """Row-major coordinates. The first extent is not used, so code does not depend on it."""
    position = []
    for extent in shape[:0:-1]:
        above = flat // extent
        position.append(flat - above * extent)
        flat = above
    return (flat, *position[::-1]) if shape else ()


ceil_div = dims.ceil_div


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size
