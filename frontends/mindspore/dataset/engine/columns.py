"""From the names of columns to their positions in a row, and from a user's values to columns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.frontends.common.script.location import bad_usage
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.frontends.mindspore.dataset.arguments import Names
from gradloom.runtime.data.readers.image_folder import FileBytes

HIDDEN = "_meta-"
"""Iterators leave out a column whose name begins so."""


def positions(columns: Sequence[str], wanted: Sequence[str]) -> list[int]:
    for name in wanted:
        if name not in columns:
            raise bad_usage(f"the dataset has no column '{name}'; its columns are {list(columns)}")
    return [columns.index(name) for name in wanted]


def to_column(value: Any) -> Any:
    """Always a copy, because a user's code may fill the same buffer for its next row.

    A dict stays one, and may hold anything.
    """
    if isinstance(value, dict):
        return within(value, _copied)
    if hasattr(value, "asnumpy"):
        value = value.asnumpy()
    column = np.array(value, order="C")
    if column.dtype.kind == "O":
        if not all(isinstance(item, str) for item in column.flat):
            raise DataError(f"a column must hold numbers or strings, not {value!r:.80}")
        return column.astype(str)
    if isinstance(value, FileBytes):
        column = column.view(FileBytes)
        vars(column).update(vars(value))
    return column


def within(value: Any, change: Callable[[Any], Any]) -> Any:
    """`value` with each leaf of its dicts, lists and tuples changed."""
    if isinstance(value, dict):
        return {key: within(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(within(item, change) for item in value)
    return change(value)


def _copied(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


class Exchange:
    """A step's columns: those it takes out of a row, and where its results go."""

    def __init__(
        self, columns: Sequence[str], inputs: Names, outputs: Names | None, order: Names | None
    ) -> None:
        self.inputs = arguments.names("input_columns", inputs)
        self.outputs = arguments.names("output_columns", outputs or self.inputs)
        self.taken = positions(columns, self.inputs)
        # Sources index the row followed by the results.
        results = range(len(columns), len(columns) + len(self.outputs))
        if len(self.inputs) == len(self.outputs):
            replaced = dict(zip(self.taken, results, strict=True))
            self._sources = [replaced.get(at, at) for at in range(len(columns))]
        else:
            self._sources = [*results, *(at for at in range(len(columns)) if at not in self.taken)]
        known = [*columns, *self.outputs]
        self.columns = arguments.names("the step's result", [known[at] for at in self._sources])
        if order:
            wanted = arguments.names("column_order", order)
            self._sources = [self._sources[at] for at in positions(self.columns, wanted)]
            self.columns = wanted

    def merge(self, row: Sequence[Any], results: Sequence[Any]) -> tuple[Any, ...]:
        if len(results) != len(self.outputs):
            raise DataError(f"got {len(results)} values for the columns {list(self.outputs)}")
        both = (*row, *results)
        return tuple([both[at] for at in self._sources])
