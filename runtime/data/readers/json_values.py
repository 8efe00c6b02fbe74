"""JSON from data files. A value that is missing or of the wrong kind is a ValueError."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.errors import DataError, shortened
from gradloom.compiler.ir import Array
from gradloom.runtime.data.readers.text import read_text

_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "an object", int: "a whole number"}


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Makes a ValueError a `DataError` that says where."""
    try:
        yield
    except ValueError as error:
        raise DataError(f"{place}: {shortened(str(error))}") from None


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        raise ValueError(f"expected JSON ({error.msg}: {line}column {error.colno})") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def read_json(path: Path, most_bytes: int) -> Any:
    with blaming(path):
        return parse_json(read_text(path, most_bytes)[0])


def member(owner: Any, key: str, *kinds: type) -> Any:
    if not isinstance(owner, dict):
        raise ValueError(f"expected an object with '{key}', not {owner!r:.60}")
    if key not in owner:
        raise ValueError(f"'{key}' is missing")
    if kinds and not isinstance(owner[key], kinds):
        wanted = " or ".join(_KINDS[kind] for kind in kinds)
        raise ValueError(f"'{key}' must be {wanted}, not {owner[key]!r:.60}")
    return owner[key]


def number_list(what: str, values: Any, dtype: type[np.number[Any]]) -> Array:
    """Whole types drop a fraction."""
    limits = np.iinfo(dtype) if issubclass(dtype, np.integer) else np.finfo(np.float32)
    low, high = float(limits.min), float(limits.max)
    for value in values if isinstance(values, list) else [None]:
        if not (isinstance(value, int | float) and low <= value <= high):
            raise ValueError(f"'{what}' must hold numbers that fit {limits.dtype}: {values!r:.60}")
    return np.array(values, dtype)
