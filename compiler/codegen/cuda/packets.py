"""Proves that a vector lies on a boundary of its own size, where one instruction can move it."""

import math

from gradloom.compiler.codegen.loops.instructions import Expr


class Alignment:
    """Every buffer and shared array starts on such a boundary."""

    def __init__(self) -> None:
        self._divisors: dict[Expr, int] = {}

    def moves_a_packet(self, access: Expr) -> bool:
        """Whether a load or a store takes all of an aligned vector's lanes, or none."""
        address, masks = access.args[0], access.args[1 if access.op == "load" else 2 :]
        if access.lanes == 1 or address.lanes > 1 or any(x.op != "splat" for x in masks):
            return False
        return self._divisor(address) % access.lanes == 0

    def _divisor(self, expr: Expr) -> int:
        """A number that divides an integer, or the offset of an address, whatever its value."""
        if expr not in self._divisors:
            self._divisors[expr] = self._from_operands(expr)
        return self._divisors[expr]

    def _from_operands(self, expr: Expr) -> int:
        match expr.op:
            case "pointer" | "shared":
                return 0
            case "constant":
                return int(expr.detail)
            case "address" | "add" | "sub":
                return math.gcd(*map(self._divisor, expr.args))
            case "mul":
                return math.prod(map(self._divisor, expr.args))
        return 1
