"""The extent that -1 stands for in a new shape."""

import math

from gradloom.compiler.ir import dims
from gradloom.compiler.ir.dims import Dim
from gradloom.compiler.ir.sizing import symbols_under_quotients


def missing_extent(size: Dim, others: Dim) -> Dim | None:
    """What `others`, which is positive, must be multiplied by to give `size`. None if nothing."""
    if (exact := dims.exact_quotient(size, others)) is not None:
        return exact
    if dims.hint(size) % dims.hint(others):
        return None
    if not dims.is_symbolic(others):
        return size // others
    # A quotient by a symbolic extent would pin it. These leave guards that can be solved.
    guess = _if_divisible(size, _renamed(others, size))
    return size // others if guess is None else guess


def _value_of(name: str) -> int:
    return dims.hint(dims.symbol(name))


def _renamed(others: Dim, size: Dim) -> Dim:
    """With the size's own symbols in place of those that equal them now."""
    own = {_value_of(name): dims.symbol(name) for name in sorted(dims.symbols_in(size))}
    foreign = dims.symbols_in(others) - dims.symbols_in(size)
    return dims.substitute(others, {x: own[_value_of(x)] for x in foreign if _value_of(x) in own})


def _if_divisible(size: Dim, others: Dim) -> Dim | None:
    """The quotient, if symbols keep their remainders, as `h` does in `(h // 7, 7, -1)`."""
    divisors = dims.divisors_in(size) + dims.divisors_in(others)
    if any(map(dims.is_symbolic, divisors)):
        return None
    modulus = math.lcm(*divisors)
    names = {name: dims.symbol(name) for name in symbols_under_quotients(size, others)}
    split = {name: modulus * x + _value_of(name) % modulus for name, x in names.items()}
    found = dims.exact_quotient(*(dims.substitute(x, split) for x in (size, others)))
    if found is None:
        return None
    return dims.substitute(found, {name: x // modulus for name, x in names.items()})
