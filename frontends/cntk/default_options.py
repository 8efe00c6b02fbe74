"""Defaults for the layers that are made inside a `with` block."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

__all__ = [
    "default_options",
    "default_options_for",
    "default_override_or",
    "get_default_override",
    "get_global_option",
    "is_default_override",
    "set_global_option",
]

_scopes: list[tuple[Any, dict[str, Any]]] = []
_global_options: dict[str, Any] = {}


@dataclass(frozen=True)
class default_override_or:
    value: Any


@contextmanager
def default_options_for(functions: Any, **options: Any) -> Iterator[None]:
    several = functions is None or isinstance(functions, list | tuple)
    _scopes.append((functions if several else [functions], options))
    try:
        yield
    finally:
        _scopes.pop()


def default_options(**options: Any) -> Any:
    return default_options_for(None, **options)


def is_default_override(value: Any) -> bool:
    return isinstance(value, default_override_or)


def get_default_override(function: Any, **argument: Any) -> Any:
    ((name, value),) = argument.items()
    if not isinstance(value, default_override_or):
        return value
    for functions, options in reversed(_scopes):
        if name in options and (functions is None or function in functions):
            return options[name]
    return value.value


def set_global_option(key: str, value: Any) -> None:
    _global_options[key] = value


def get_global_option(key: str, default_value: Any) -> Any:
    return _global_options.get(key, default_value)
