"""Checks of operands that meanings of many kinds share."""

from collections.abc import Callable

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value, dims
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing.known import Known


def check_all(holds: Value, message: str) -> None:
    """Stops the run unless every element is true."""
    ops.Check(message).emit(ops.reduce_all(holds))


def require_all(
    holds: Value | bool, message: str, error: Callable[[str], Exception] = bad_value
) -> None:
    """That error now if the values are known, and otherwise a check when the graph runs."""
    holds = ops.reduce_all(holds) if isinstance(holds, Value) else Known(np.array(bool(holds)))
    if not isinstance(holds, Known):
        ops.Check(message).emit(holds)
    elif not holds.array:
        raise error(message)


def require_rank(x: Value, least: int) -> None:
    if x.rank < least:
        raise bad_value(f"a tensor of rank {least} or more is needed, not {x.type}")


def existing_axis(x: Value, axis: int) -> int:
    """As `numeric.axis_of`, which lets a scalar have an axis 0."""
    if not x.rank:
        raise bad_value(f"{x.type} has no axis {axis}")
    return numeric.axis_of(axis, x.rank)


def require_lengths(*extents: int) -> None:
    if any(extent < 0 for extent in extents):
        raise bad_value(f"a length cannot be negative, as one of {list(extents)} is")


def whole(name: str, value: object, least: float = 1) -> int:
    """The argument of that name, as a Python integer or a symbol."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise bad_type(f"'{name}' must be an integer, not {value!r}")
    if value < least:
        raise bad_value(f"'{name}' must be at least {least}, not {value}")
    return value if dims.is_symbolic(value) else int(value)


def checked_integer(name: str, number: object) -> int:
    if not (isinstance(number, int) or dims.is_symbolic(number)):
        raise bad_type(f"the {name} must be an integer, not {number!r}")
    return number


def require_count(name: str, count: int) -> None:
    if checked_integer(name, count) < 1:
        raise bad_value(f"the {name} must be at least 1, not {count}")


def checked_lengths(name: str, lengths: object, batch: int, most: int | None = None) -> Value:
    """One for each sequence, as int32. A length outside 0 to `most` stops the run."""
    if not isinstance(lengths, Value) or not lengths.dtype.is_integer:
        given = lengths.type if isinstance(lengths, Value) else type(lengths).__name__
        raise bad_type(f"'{name}' must be a tensor of integers, not {given}")
    if lengths.shape != (batch,):
        raise bad_value(f"'{name}' is {lengths.type}, but the batch has {batch} sequences")
    if most is not None:
        wide = ops.cast(lengths, DType.I64)
        message = f"a length in '{name}' is negative, or longer than the axis that it counts along"
        check_all((wide >= 0) & (wide <= most), message)
    return ops.cast(lengths, DType.I32)
