"""The private argument checks that scripts' own layers and optimizers import."""

import functools
import inspect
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


def check_value_type(arg_name: str, arg_value: Any, valid_types: Any, prim_name: Any = None) -> Any:
    kinds = tuple(valid_types) if isinstance(valid_types, tuple | list) else (valid_types,)
    if not isinstance(arg_value, kinds) or (isinstance(arg_value, bool) and bool not in kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise bad_type(f"'{arg_name}' must be {wanted}, not {arg_value!r}")
    return arg_value


def check_float_range(
    arg_value: Any,
    lower_limit: float,
    upper_limit: float,
    rel: Any,
    arg_name: str = "value",
    prim_name: Any = None,
) -> Any:
    if not (rel[0](lower_limit, arg_value) and rel[1](arg_value, upper_limit)):
        limits = f"{'(['[rel[0] is LE]}{lower_limit}, {upper_limit}{')]'[rel[1] is LE]}"
        raise bad_value(f"'{arg_name}' must be in {limits}, not {arg_value}")
    return arg_value


check_int_range = check_float_range


def check_number_range(*args: Any, value_type: Any = None, **kwargs: Any) -> Any:
    """1.0 takes the name first. Later releases take it last, after a type."""
    if args and isinstance(args[0], str):
        name, value, low, high, rel = args[:5]
        return check_float_range(value, low, high, rel, name)
    return check_float_range(*args[:4], *args[5:], **kwargs)


def check_number(
    arg_name: str, arg_value: Any, value: float, rel: Any, prim_name: Any = None
) -> Any:
    if not rel(arg_value, value):
        raise bad_value(f"'{arg_name}' must be {rel.__name__} {value}, not {arg_value}")
    return arg_value


check_integer = check_number


def _by_value_first(check: Callable[[str, Any], Any]) -> Callable[..., Any]:
    return lambda arg_value, arg_name="value", prim_name=None: check(arg_name, arg_value)


check_bool = _by_value_first(checks.flag)
check_positive_int = check_int_positive = _by_value_first(checks.whole)
check_non_negative_int = _by_value_first(lambda name, value: checks.whole(name, value, 0))
check_is_int = _by_value_first(lambda name, value: checks.whole(name, value, -math.inf))
check_is_float = _by_value_first(lambda name, value: check_value_type(name, value, float))
check_positive_float = _by_value_first(checks.positive)
check_non_negative_float = _by_value_first(checks.number)


def check_string(
    arg_value: str, valid_values: Any, arg_name: str = "value", prim_name: Any = None
) -> str:
    return checks.choice(arg_name, arg_value, valid_values)


def _with_limit(check_type: Callable[[Any, str], Any]) -> Callable[..., Any]:
    return lambda arg_value, value, rel, arg_name="value", prim_name=None: check_number(
        arg_name, check_type(arg_value, arg_name), value, rel
    )


check_int, check_float = _with_limit(check_is_int), _with_limit(check_is_float)


def check_equal_int(
    arg_value: Any, value: int, arg_name: str = "value", prim_name: Any = None
) -> Any:
    return check_int(arg_value, value, EQ, arg_name)


def check(
    arg_name: str,
    arg_value: Any,
    value_name: str,
    value: Any,
    rel: Any = EQ,
    prim_name: Any = None,
    excp_cls: Any = None,
) -> Any:
    return check_number(arg_name, arg_value, value, rel)


def check_is_number(
    arg_value: Any, arg_type: type, arg_name: str = "value", prim_name: Any = None
) -> Any:
    return check_value_type(arg_name, arg_value, arg_type)


def check_subclass(
    name: str, dtype: Any, valid_types: Any, prim_name: Any = None, addition_error_info: Any = None
) -> None:
    kinds = valid_types if isinstance(valid_types, tuple | list) else (valid_types,)
    if not any(dtype is kind or kind is mstype.tensor_type for kind in kinds):
        raise bad_type(f"'{name}' must be of type {' or '.join(map(str, kinds))}, not {dtype}")


check_type_name = check_tensor_dtype_valid = check_subclass


def _valid_type_checks(types: Any, class_name: str = "") -> Callable[..., Any]:
    return lambda value, name: check_value_type(name, value, types)


def _valid_value_checks(values: Any, class_name: str = "") -> Callable[..., Any]:
    return lambda value, name: check_type_name(name, value, values)


def args_type_check(*types: Any, **types_by_name: Any) -> Callable[..., Any]:
    def check_for(kinds: Any) -> Callable[[Any, str], Any]:
        return lambda value, name: isinstance(value, kinds) or check_value_type(name, value, kinds)

    by_name = {name: check_for(kinds) for name, kinds in types_by_name.items()}
    return _args_type_validator_check(*map(check_for, types), **by_name)


def _args_type_validator_check(*in_order: Any, **by_name: Any) -> Callable[..., Any]:
    """A decorator, given checks that take a value and its name. None passes them all."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(function)
        wanted = dict(zip(signature.parameters, in_order, strict=False)) | by_name

        @functools.wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            for name, value in (signature.bind(*args, **kwargs).arguments | kwargs).items():
                if value is not None and name in wanted:
                    wanted[name](value, name)
            return function(*args, **kwargs)

        return checked

    return decorate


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
