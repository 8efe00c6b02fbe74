"""Checks of the arguments that scripts pass. Each returns the value in its normal form."""

import math
import operator
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from gradloom.compiler.ir import Value
from gradloom.compiler.ir.dims import is_symbolic
from gradloom.frontends.common.arrays.basics.requirements import whole as whole
from gradloom.frontends.common.script.location import bad_type, bad_value, unsupported
from gradloom.frontends.common.tracing.base_tensor import BaseTensor
from gradloom.frontends.common.tracing.counts import lengths
from gradloom.frontends.common.tracing.shape_tensors import listed


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise bad_type(f"'{name}' must be True or False, not {value!r}")
    return bool(value)


def number(name: str, value: Any, least: float = 0, most: float = math.inf) -> float:
    value = value.item() if getattr(value, "shape", None) == () else value
    if isinstance(value, bool) or not isinstance(value, int | float | np.number):
        raise bad_type(f"'{name}' must be a number, not {value!r}")
    if not least <= float(value) <= most:
        limits = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise bad_value(f"'{name}' must be {limits}, not {value}")
    return float(value)


def positive(name: str, value: Any, below: float = math.inf) -> float:
    if not 0 < number(name, value, -math.inf) < below:
        limit = f" and below {below}" * (below < math.inf)
        raise bad_value(f"'{name}' must be above 0{limit}, not {value}")
    return float(value)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    """One of the options, whatever its case."""
    if not isinstance(value, str):
        raise bad_type(f"'{name}' must be a string, not {value!r}")
    for option in options:
        if option.lower() == value.lower():
            return option
    raise bad_value(f"'{name}' must be one of {', '.join(map(repr, options))}, not {value!r}")


def integers(*items: Any) -> tuple[int, ...]:
    """A shape or a list of axes, given as one sequence, one tensor or several arguments."""
    found: list[int] = []
    for item in items:
        if type(item) is int or is_symbolic(item):
            found.append(item)
            continue
        item = item._read() if isinstance(item, BaseTensor) else item
        item = listed(item) if isinstance(item, Value) else item
        item = item.tolist() if hasattr(item, "tolist") else item
        try:
            several = isinstance(item, Iterable) and not isinstance(item, str)
            found += integers(*item) if several else [_index(item)]
        except TypeError:
            raise bad_type(f"expected integers, not {item!r}") from None
    return tuple(found)


def _index(item: Any) -> int:
    return item if is_symbolic(item) else operator.index(item)


def extents(*items: Any) -> tuple[int, ...]:
    """As `integers`, for those that may be counts which Python has worked out from data."""
    return lengths(*integers(*items))


def only_default(owner: str, **arguments: tuple[Any, Any]) -> None:
    """Refuse any (given, supported) pair that differs."""
    for name, (given, supported) in arguments.items():
        if given is not supported and (supported is None or given != supported):
            raise unsupported(f"{owner} with {name}={given!r}")
