"""Checks of a script's arguments, raising the kinds of error that MindSpore does."""

import numbers
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from gradloom.frontends.common.script.location import bad_type, bad_value, unsupported
from gradloom.frontends.mindspore._core.checks import choice as choice
from gradloom.frontends.mindspore._core.checks import flag as flag

Names = str | Sequence[str]


def integer(name: str, value: Any, low: int = 1, high: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise bad_type(f"{name} must be an int, not {value!r}")
    return int(number(name, value, low, high))


def number(name: str, value: Any, low: float | None = None, high: float | None = None) -> Any:
    if not isinstance(value, numbers.Real):
        raise bad_type(f"{name} must be a number, not {value!r}")
    given: Any = value
    if low is not None and not given >= low:
        raise bad_value(f"{name} must be at least {low}, not {value}")
    if high is not None and not given <= high:
        raise bad_value(f"{name} must be at most {high}, not {value}")
    return given


def probability(value: Any) -> float:
    return float(number("prob", value, 0, 1))


def span(
    name: str, value: Any, low: float | None = None, high: float | None = None
) -> tuple[Any, Any]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise bad_type(f"{name} must be a (least, most) pair, not {value!r}")
    least = number(name, value[0], low, high)
    return least, number(f"the end of {name}", value[1], least, high)


def names(argument: str, value: Any, *, distinct: bool = True) -> tuple[str, ...]:
    listed = [value] if isinstance(value, str) else value
    if not isinstance(listed, list | tuple) or not all(isinstance(name, str) for name in listed):
        raise bad_type(f"{argument} must be a column's name or a list of them, not {value!r}")
    if not listed or not all(listed):
        raise bad_value(f"{argument} must not be empty")
    if distinct and len(set(listed)) < len(listed):
        raise bad_value(f"{argument} names a column twice: {list(listed)}")
    return tuple(listed)


def callables(name: str, value: Any) -> list[Any]:
    listed = list(value) if isinstance(value, list | tuple) else [value]
    for item in listed:
        if not callable(item):
            raise bad_type(f"{name} must be callable, but {item!r} is not")
    return listed


def runs_once(source: Any) -> TypeGuard[Iterator[Any]]:
    """A generator, `zip` or the like. A user's own iterator may start over in its `__iter__`."""
    return isinstance(source, Iterator) and type(source).__module__ in ("builtins", "itertools")


def folder(value: str | os.PathLike[str]) -> Path:
    # Absolute, because scripts change directory between building a dataset and reading it.
    path = Path(value).absolute()
    if not path.is_dir():
        raise bad_value(f"the folder {path} does not exist or is not a directory")
    return path


def file(value: str | os.PathLike[str]) -> Path:
    path = Path(value).absolute()
    if not path.is_file():
        raise bad_value(f"the file {path} does not exist")
    return path


def refuse(owner: str, **arguments: Any) -> None:
    """Raise for the first of these arguments that the script has set."""
    for name, value in arguments.items():
        if value is not None:
            raise unsupported(f"the argument '{name}' of {owner}")
