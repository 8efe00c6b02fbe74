"""Writes the CNTK text format."""

import itertools
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from gradloom.frontends.common.script.location import bad_value


def sequence_to_cntk_text_format(seq_idx: int, alias_tensor_map: Mapping[str, Any]) -> str:
    """A line for each step. A sparse step is a dict from indices to values."""
    fields = [
        [f"|{name} {_step(name, step)}" for step in steps]
        for name, steps in sorted(alias_tensor_map.items())
    ]
    lines = (" ".join(filter(None, line)) for line in itertools.zip_longest(*fields))
    return "\n".join(f"{seq_idx}\t{line}" for line in lines)


def _step(name: str, step: Any) -> str:
    if isinstance(step, Mapping):
        return " ".join(f"{index}:{value!s}" for index, value in sorted(step.items()))
    values = np.ravel(step)
    if values.dtype.kind not in "iuf":
        raise bad_value(f"the steps of '{name}' must be arrays of numbers or dicts, not {step!r}")
    return " ".join(map(str, values))


def _is_tensor(data: Any) -> bool:
    """Whether it is an array, or lists within lists of plain numbers."""
    return isinstance(data, np.ndarray) or (isinstance(data, list) and _holds_numbers(data))


def _holds_numbers(items: list[Any]) -> bool:
    return all(
        _holds_numbers(x) if isinstance(x, list) else isinstance(x, numbers.Number) for x in items
    )
