"""Reads a symbolic extent as `dims.text` writes it."""

import ast
import operator
from collections.abc import Callable
from functools import lru_cache

from gradloom.compiler.ir.dims import Dim, maximum, symbol

_OPERATORS: dict[type, Callable[[Dim, Dim], Dim]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
}


@lru_cache(1 << 12)
def parse_dim(text: str) -> Dim:
    """Raises ValueError for anything else. Python's parser is used, and nothing is evaluated."""
    try:
        return _read(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, ZeroDivisionError):
        raise ValueError(f"'{text}' is not an extent") from None


def _read(node: ast.expr) -> Dim:
    match node:
        case ast.Constant(int(number)) if not isinstance(number, bool):
            return number
        case ast.Name(name):
            return symbol(name)
        case ast.UnaryOp(ast.USub(), operand):
            return -_read(operand)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_read(left), _read(right))
        case ast.Call(ast.Name("max"), [first, second], []):
            return maximum(_read(first), _read(second))
    raise SyntaxError
