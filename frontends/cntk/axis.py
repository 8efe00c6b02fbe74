"""Static and dynamic axes."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

__all__ = ["Axis"]

_BATCH, _SEQUENCE = "defaultBatchAxis", "defaultDynamicAxis"
_GROUPS = ("AllStaticAxes", "AllAxes", "EndStaticAxis", "UnknownAxes")
_names_in_use = {_BATCH, _SEQUENCE}


@dataclass(frozen=True)
class Axis:
    """A position among a sample's axes, or the name of a dynamic axis."""

    key: int | str

    def __post_init__(self) -> None:
        if isinstance(self.key, str):
            _names_in_use.add(self.key)

    def __repr__(self) -> str:
        return f"Axis('{self.name}')"

    as_string = __repr__

    @property
    def is_static_axis(self) -> bool:
        return isinstance(self.key, int)

    @property
    def is_dynamic_axis(self) -> bool:
        return isinstance(self.key, str) and self.key not in _GROUPS

    @property
    def is_batch_axis(self) -> bool:
        return self.key == _BATCH

    @property
    def is_sequence_axis(self) -> bool:
        return self.is_dynamic_axis and not self.is_batch_axis

    @property
    def is_ordered(self) -> bool:
        return not self.is_batch_axis

    @property
    def name(self) -> str:
        return self.key if isinstance(self.key, str) else f"staticAxisIdx={self.key}"

    def static_axis_index(self, checked: bool = True) -> int | str:
        return self.key

    @staticmethod
    def default_batch_axis() -> Axis:
        return Axis(_BATCH)

    @staticmethod
    def default_dynamic_axis() -> Axis:
        return Axis(_SEQUENCE)

    @staticmethod
    def default_input_variable_dynamic_axes() -> tuple[Axis, ...]:
        return Axis(_BATCH), Axis(_SEQUENCE)

    @staticmethod
    def new_unique_dynamic_axis(name: str) -> Axis:
        """A name that some axis already has gets a number."""
        names = (f"{name}{number or ''}" for number in itertools.count())
        return Axis(next(x for x in names if x not in _names_in_use))

    @staticmethod
    def all_static_axes() -> Axis:
        return Axis("AllStaticAxes")

    @staticmethod
    def all_axes() -> Axis:
        return Axis("AllAxes")

    @staticmethod
    def new_leading_axis() -> Axis:
        return Axis("EndStaticAxis")

    end_static_axis = new_leading_axis

    @staticmethod
    def unknown_dynamic_axes() -> tuple[Axis, ...]:
        return (Axis("UnknownAxes"),)
