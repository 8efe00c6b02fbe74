"""Choosing between operands, element by element."""

from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.script.location import bad_value


def where(condition: Operand, x: Operand, y: Operand) -> Value:
    return ops.select(numeric.truth(condition), *numeric.promote(x, y))


def first_that_holds(
    conditions: Sequence[Operand], options: Sequence[Operand], default: Operand
) -> Value:
    """In the type of the options."""
    if not options or len(conditions) != len(options):
        counts = f"{len(conditions)} conditions and {len(options)} choices"
        raise bad_value(f"expected a choice for each of one or more conditions, not {counts}")
    result = numeric.as_value(default, numeric.promoted_type(*options))
    for condition, option in reversed(list(zip(conditions, options, strict=True))):
        result = where(condition, option, result)
    return result


def clamp(
    x: Value, low: Operand | None = None, high: Operand | None = None, share_ties: bool = False
) -> Value:
    """With `share_ties`, an element that is at a limit gets half of its gradient."""
    if low is None and high is None:
        raise bad_value("at least one limit is needed")
    x = x if low is None else numeric.maximum(x, low, share_ties)
    return x if high is None else numeric.minimum(x, high, share_ties)
