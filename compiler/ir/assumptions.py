"""What code has taken for granted about symbolic extents, as guards."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from contextvars import Token
from typing import TYPE_CHECKING, NamedTuple, Self

from gradloom.compiler.ir import dims
from gradloom.compiler.ir.dims import Dim, NeedsNumberError, Sizes

if TYPE_CHECKING:
    from gradloom.compiler.ir.graph import Location

_RELATIONS = {">=": operator.ge, "==": operator.eq, "!=": operator.ne}


class SizeGuard(NamedTuple):
    """How an extent compares with zero."""

    extent: Dim
    relation: str

    def holds(self, sizes: Sizes, known: dict[str, Dim] | None = None) -> bool:
        return bool(_RELATIONS[self.relation](dims.substitute(self.extent, sizes, known), 0))

    def __str__(self) -> str:
        """With the symbols on the left, as in `t <= 512`."""
        constant = dims.terms_of(self.extent).get((), 0)
        varying = dims.substitute(self.extent, {}) - constant
        if not dims.text(varying).startswith("-"):
            return f"{dims.text(varying)} {self.relation} {-constant}"
        return f"{dims.text(-varying)} {self.relation.replace('>', '<')} {constant}"


def broken(guards: Iterable[SizeGuard], sizes: Sizes) -> SizeGuard | None:
    """The first that fails. Order matters: one may keep a later one's divisor from being 0."""
    known: dict[str, Dim] = {}
    return next((guard for guard in guards if not guard.holds(sizes, known)), None)


class Assumptions:
    """Within `with`, it answers questions about extents for the given sizes, and notes a guard.

    This is the compiler's kind. There, extents are equal only if they are the same at every size,
    which is what a graph's types promise. And nothing can be pinned, because the number would then
    meet its own symbol: whoever catches the error starts again with that symbol replaced.
    """

    guards_equality = False

    def __init__(self, sizes: Sizes) -> None:
        self.sizes = dict(sizes)
        self.guards: dict[SizeGuard, Location | None] = {}
        """With the script's line that asked, in the order in which they were found."""
        self._tokens: list[Token[dims.Oracle | None]] = []

    def __enter__(self) -> Self:
        self._tokens.append(dims.oracle.set(self))
        return self

    def __exit__(self, *exception: object) -> None:
        dims.oracle.reset(self._tokens.pop())

    def is_negative(self, extent: Dim) -> bool:
        answer = self.value(extent) < 0
        self.note(SizeGuard(-extent - 1 if answer else extent, ">="))
        return answer

    def is_zero(self, difference: Dim) -> bool:
        low, high = dims.bounds(difference)
        if low > 0 or high < 0:
            return False
        answer = self.value(difference) == 0
        self.note(SizeGuard(difference, "==" if answer else "!="))
        return answer

    def pin(self, extent: Dim) -> int:
        raise NeedsNumberError(extent)

    def value(self, extent: Dim) -> int:
        if dims.is_symbolic(value := dims.substitute(extent, self.sizes)):
            raise NeedsNumberError(value)
        return value

    def note(self, guard: SizeGuard) -> None:
        self.guards.setdefault(guard)


class TraceAssumptions(Assumptions):
    """The tracer's kind, under which an extent acts as its number would. See `sizing.settled`."""

    guards_equality = True

    def __init__(self, sizes: Sizes, locate: Callable[[], Location | None] = lambda: None) -> None:
        super().__init__(sizes)
        self.locate = locate

    def pin(self, extent: Dim) -> int:
        value = self.value(extent)
        self.note(SizeGuard(dims.substitute(extent, {}) - value, "=="))
        return value

    def note(self, guard: SizeGuard) -> None:
        if guard not in self.guards:
            self.guards[guard] = self.locate()
