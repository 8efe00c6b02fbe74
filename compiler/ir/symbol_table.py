"""The symbols of a graph that is being read from text, with their example sizes and guards."""

import keyword
from collections.abc import Callable, Iterable

from gradloom.compiler.ir import dims
from gradloom.compiler.ir.assumptions import SizeGuard
from gradloom.compiler.ir.dim_text import parse_dim
from gradloom.compiler.ir.dims import Dim, Sizes
from gradloom.compiler.ir.types import DType

_RESERVED = {"true", "false", "inf", "nan", *dims.CALLS, *keyword.kwlist, *map(str, DType)}
_MOST_SYMBOLS = 64
_LIKELY_SIZES = (16, 32, 64, 8, 4, 3, 2, 1, 128, 256, 1024, 4096)
"""For a symbol whose size the text leaves out, best first."""
_GUARDS: dict[str, Callable[[Dim], SizeGuard]] = {
    ">=": lambda difference: SizeGuard(difference, ">="),
    ">": lambda difference: SizeGuard(difference - 1, ">="),
    "<=": lambda difference: SizeGuard(-difference, ">="),
    "<": lambda difference: SizeGuard(-difference - 1, ">="),
    "==": lambda difference: SizeGuard(difference, "=="),
    "!=": lambda difference: SizeGuard(difference, "!="),
}


def is_symbol_name(name: str) -> bool:
    return name.isascii() and name.isidentifier() and name not in _RESERVED


class SymbolTable:
    """Its methods raise ValueError, to which the parser adds the place."""

    def __init__(self) -> None:
        self.sizes: dict[str, int] = {}
        self.guards: dict[SizeGuard, None] = {}
        self._left_out: list[str] = []

    def declare(self, name: str, size: int | None = None) -> None:
        if not is_symbol_name(name):
            raise ValueError(f"'{name}' is a reserved word, and cannot be a symbol")
        if name in self.sizes:
            raise ValueError(f"the size of '{name}' is given twice")
        if len(self.sizes) == _MOST_SYMBOLS:
            raise ValueError(f"a graph has at most {_MOST_SYMBOLS} symbols")
        if size == 0:
            raise ValueError(f"the size of '{name}' must be positive")
        self.sizes[name] = size or _LIKELY_SIZES[0]
        if size is None:
            self._left_out.append(name)

    def extent(self, text: str) -> Dim:
        """That its divisors are positive joins the guards."""
        extent = parse_dim(text)
        if unknown := dims.symbols_in(extent) - self.sizes.keys():
            raise ValueError(f"no input's axis gives the symbol '{min(unknown)}'")
        for divisor in dims.divisors_in(extent):
            if dims.bounds(divisor)[0] < 1:
                self.guards.setdefault(SizeGuard(divisor - 1, ">="))
        return extent

    def add_guard(self, left: str, relation: str, right: str) -> SizeGuard:
        guard = _GUARDS[relation](self.extent(left) - self.extent(right))
        if not dims.is_symbolic(guard.extent):
            raise ValueError("this guard depends on no symbol")
        self.guards.setdefault(guard)
        return guard

    def choose_sizes(self) -> None:
        """For those left out, so that the guards hold if a short search can see to it."""
        for name in self._left_out:
            own = [x for x in self.guards if name in dims.symbols_in(x.extent)]
            limits = [abs(dims.terms_of(x.extent).get((), 0)) or 1 for x in own[:16]]
            self.sizes[name] = min(
                (*_LIKELY_SIZES, *limits), key=lambda n: _failures(own, self.sizes | {name: n})
            )

    def require(self, guard: SizeGuard) -> None:
        if _failures([guard], self.sizes):
            raise ValueError(f"{guard} does not hold{self.describe(guard.extent)}")

    def example(self, extent: Dim) -> int:
        for divisor in dims.divisors_in(extent):
            if dims.substitute(divisor, self.sizes) < 1:
                raise ValueError(f"the divisor {divisor} is not positive{self.describe(divisor)}")
        value = dims.substitute(extent, self.sizes)
        if abs(value) >= 2**63:
            raise ValueError(f"{extent} does not fit in 64 bits{self.describe(extent)}")
        return value

    def describe(self, *extents: Dim) -> str:
        """The end of a message about these."""
        names = sorted(dims.symbols_in(*extents))
        advice = "; sizes(...) can give others" * any(name in self._left_out for name in names)
        shown = ", ".join(f"{name} = {self.sizes[name]}" for name in names)
        return f" at the example sizes {shown}{advice}" if names else ""


def _failures(guards: Iterable[SizeGuard], sizes: Sizes) -> int:
    def fails(guard: SizeGuard) -> bool:
        try:
            return not guard.holds(sizes)
        except ZeroDivisionError:
            return True

    return sum(map(fails, guards))
