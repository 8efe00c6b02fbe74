"""Reads a symbolic extent as `dims.text` writes it."""

import ast
import operator
from collections.abc import Callable
from functools import lru_cache

from gradloom.compiler.ir import dims
from gradloom.compiler.ir.dims import Dim

# Multiplying out can turn a short text into a vast one. No network's extents come near these.
_LONGEST_TEXT = 4000
_MOST_TERMS = 256
_MOST_FACTORS = 16
_DEEPEST_NESTING = 24


@lru_cache(1 << 12)
def parse_dim(text: str) -> Dim:
    """Raises ValueError for anything else. Python's parser is used, and nothing is evaluated."""
    _require_simple(len(text) <= _LONGEST_TEXT)
    try:
        return _read(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"'{text}' is not an extent") from None


def _read(node: ast.expr) -> Dim:
    match node:
        case ast.Constant(int(number)) if not isinstance(number, bool):
            return _checked(number)
        case ast.Name(name):
            return dims.symbol(name)
        case ast.UnaryOp(ast.USub(), operand):
            return -_read(operand)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _checked(_OPERATORS[type(sign)](_read(left), _read(right)))
        case ast.Call(ast.Name("ceil"), [first, second], []):
            return _checked(_quotient(_read(first), _read(second), dims.ceil_div))
        case ast.Call(ast.Name(name), [first, second], []) if name in dims.CALLS:
            return _checked(dims.CALLS[name](_read(first), _read(second)))
    raise SyntaxError


def _product(first: Dim, second: Dim) -> Dim:
    _require_simple(len(dims.terms_of(first)) * len(dims.terms_of(second)) <= _MOST_TERMS)
    return first * second


def _quotient(
    dividend: Dim, divisor: Dim, divide: Callable[[Dim, Dim], Dim] = dims.quotient_by_positive
) -> Dim:
    if dims.bounds(divisor)[1] <= 0:
        raise ValueError(f"the divisor {dims.text(divisor)} is not positive")
    # Long division by a sum may go through this many terms before it fails.
    _require_simple(len(dims.terms_of(divisor)) ** _degree(dividend) <= _MOST_TERMS)
    return divide(dividend, divisor)


_OPERATORS: dict[type, Callable[[Dim, Dim], Dim]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: _product,
    ast.Div: _quotient,
}


def _checked(extent: Dim) -> Dim:
    terms = dims.terms_of(extent)
    if any(abs(n) >= 2**63 for n in terms.values()):
        raise ValueError("a number in this extent does not fit in 64 bits")
    _require_simple(len(terms) <= _MOST_TERMS and len(dims.text(extent)) <= _LONGEST_TEXT)
    _require_simple(_degree(extent) <= _MOST_FACTORS and _depth(extent) <= _DEEPEST_NESTING)
    return extent


def _degree(extent: Dim) -> int:
    return max(map(len, dims.terms_of(extent)), default=0)


def _depth(extent: Dim) -> int:
    factors = (factor for monomial in dims.terms_of(extent) for factor in monomial)
    return max((1 + _depth(x) for factor in factors for x in factor.operands), default=0)


def _require_simple(condition: bool) -> None:
    if not condition:
        raise ValueError("this extent is too complex")
