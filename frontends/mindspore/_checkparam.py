"""The private argument checks that scripts' own layers and optimizers import."""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

from gradloom.frontends.common.arrays.spatial import sliding
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import refuse_others

EQ, NE, LT, LE, GT, GE = (getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge"))
INC_NEITHER, INC_LEFT, INC_RIGHT, INC_BOTH = (LT, LT), (LE, LT), (LT, LE), (LE, LE)


class Rel:
    EQ, NE, LT, LE, GT, GE = EQ, NE, LT, LE, GT, GE
    INC_NEITHER, INC_LEFT, INC_RIGHT, INC_BOTH = INC_NEITHER, INC_LEFT, INC_RIGHT, INC_BOTH


def check_value_type(name: str, value: Any, valid_types: Any, prim_name: Any = None) -> Any:
    kinds = tuple(valid_types) if isinstance(valid_types, tuple | list) else (valid_types,)
    if not isinstance(value, kinds) or (isinstance(value, bool) and bool not in kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise bad_type(f"'{name}' must be {wanted}, not {value!r}")
    return value


def check_float_range(
    value: Any, low: float, high: float, rel: Any, name: str = "value", prim_name: Any = None
) -> Any:
    if not (rel[0](low, value) and rel[1](value, high)):
        opens, closes = "(["[rel[0] is LE], ")]"[rel[1] is LE]
        raise bad_value(f"'{name}' must be in {opens}{low}, {high}{closes}, not {value}")
    return value


check_int_range = check_float_range


def check_number_range(
    name: str, value: Any, low: float, high: float, rel: Any, prim_name: Any = None
) -> Any:
    return check_float_range(value, low, high, rel, name)


def check_number(name: str, value: Any, limit: float, rel: Any, prim_name: Any = None) -> Any:
    if not rel(value, limit):
        raise bad_value(f"'{name}' must be {rel.__name__} {limit}, not {value}")
    return value


check_integer = check_number


def _by_value_first(check: Callable[[str, Any], Any]) -> Callable[..., Any]:
    return lambda value, arg_name="value", prim_name=None: check(arg_name, value)


check_bool = _by_value_first(checks.flag)
check_positive_int = check_int_positive = _by_value_first(checks.whole)
check_non_negative_int = _by_value_first(lambda name, value: checks.whole(name, value, 0))
check_is_int = _by_value_first(lambda name, value: checks.whole(name, value, -math.inf))
check_positive_float = _by_value_first(checks.positive)
check_non_negative_float = _by_value_first(checks.number)


def check_string(
    value: str, valid_values: Any, arg_name: str = "value", prim_name: Any = None
) -> str:
    return checks.choice(arg_name, value, valid_values)


def check_int(value: Any, limit: int, rel: Any, name: str = "value", prim_name: Any = None) -> Any:
    return check_number(name, check_is_int(value, name), limit, rel)


def check_equal_int(value: Any, limit: int, name: str = "value", prim_name: Any = None) -> Any:
    return check_int(value, limit, EQ, name)


def check(
    name: str, value: Any, limit_name: str, limit: Any, rel: Any = EQ, *prim_name_and_error: Any
) -> Any:
    return check_number(name, value, limit, rel)


check_is_float = _by_value_first(lambda name, value: check_value_type(name, value, float))


def check_is_number(value: Any, kind: type, name: str = "value", prim_name: Any = None) -> Any:
    return check_value_type(name, value, kind)


def check_subclass(name: str, dtype: Any, valid_types: Any, *prim_name_and_note: Any) -> None:
    kinds = valid_types if isinstance(valid_types, tuple | list) else (valid_types,)
    if not any(dtype is kind or kind is mstype.tensor_type for kind in kinds):
        raise bad_type(f"'{name}' must be of type {' or '.join(map(str, kinds))}, not {dtype}")


check_type_name = check_tensor_dtype_valid = check_subclass


def triple(value: Any) -> tuple[int, ...]:
    items = tuple(value) if isinstance(value, tuple | list) else (value,) * 3
    if len(items) != 3:
        raise bad_value(f"expected one integer or three, not {value!r}")
    return tuple(checks.whole("value", item) for item in items)


def twice(value: Any) -> tuple[int, ...]:
    return sliding.per_axis("value", value, 2)


Validator = type(
    "Validator", (), {k: staticmethod(v) for k, v in globals().items() if re.match("check(_|$)", k)}
)

__getattr__ = refuse_others(__name__)
