"""Some fields of MindRecord files, as the columns of a table."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.runtime.data.mindrecord.record_fields import RecordField
from gradloom.runtime.data.mindrecord.shard_reading import DAMAGE, RecordFiles
from gradloom.runtime.data.readers.image_folder import FileBytes
from gradloom.runtime.data.row_steps import stack
from gradloom.runtime.data.tables import Row, StackedTable


class RecordTable(StackedTable):
    """The records, and then `padding` copies of `filler`. A bytes field is a column of uint8."""

    def __init__(
        self,
        files: RecordFiles,
        fields: Sequence[RecordField],
        filler: Sequence[Array] = (),
        padding: int = 0,
    ) -> None:
        self.name = files.name
        self._files, self._fields, self._filler = files, fields, filler
        self._count, self._padding = len(files), padding

    def __len__(self) -> int:
        return self._count + self._padding

    def row(self, index: int) -> Row:
        if index >= self._count:
            return tuple([column.copy() for column in self._filler])
        stored = zip(self._fields, self._files.stored(index, self._fields), strict=True)
        try:
            return tuple([self._column(index, field, value) for field, value in stored])
        except DAMAGE as error:
            raise self._files.damaged(index, error) from None

    def _column(self, index: int, field: RecordField, value: Any) -> Array:
        if not field.in_blob:
            return np.array(value, field.dtype)
        if field.shape is not None:
            return field.array(value)
        content = field.array(value).view(FileBytes)
        content.path = self._files.describe(index)
        return content

    def take(self, indices: Array) -> Row:
        numbers = indices.tolist()
        if max(numbers) < self._count:
            stored = zip(*[self._files.stored(at, self._fields) for at in numbers], strict=True)
            with suppress(*DAMAGE):
                return tuple(map(RecordField.stacked, self._fields, stored))
        # Row by row, for the padding, or to say which record is damaged or of another shape.
        names = [field.name for field in self._fields]
        return tuple(map(stack, names, zip(*map(self.row, numbers), strict=True)))

    def scalars(self, name: str) -> Array:
        """A field of every record, whether or not it is a column."""
        fields = self._files.fields([name])
        if fields[0].in_blob:
            raise DataError(f"'{name}' in {self.name} is not a number or a string")
        return np.array([self._files.stored(at, fields)[0] for at in range(self._count)])
