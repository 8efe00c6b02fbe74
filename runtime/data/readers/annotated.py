"""Image files, each with what a data set's annotations say of it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gradloom.compiler.errors import DataError, failure
from gradloom.compiler.ir import Array
from gradloom.runtime.data.images.decode import decode
from gradloom.runtime.data.readers.image_folder import FileBytes
from gradloom.runtime.data.tables import Row, Table


class Annotated(NamedTuple):
    """A row: the bytes or pixels of each image, then the other columns."""

    images: tuple[str, ...]
    columns: Row

    def with_name(self) -> "Annotated":
        """With a last column of the image's name, less its ending."""
        name = os.path.splitext(os.path.basename(self.images[0]))[0]
        return Annotated(self.images, (*self.columns, np.array(name)))


class AnnotatedImages(Table):
    def __init__(self, source: Path, rows: Sequence[Annotated], decoded: bool) -> None:
        if not rows:
            raise DataError(f"found no annotated images of the kind asked for in {source}")
        self.name, self._rows, self._decoded = str(source), rows, decoded

    def __len__(self) -> int:
        return len(self._rows)

    def row(self, index: int) -> Row:
        images, columns = self._rows[index]
        return *map(self._image, images), *(column.copy() for column in columns)

    def _image(self, path: str) -> Array:
        try:
            content = FileBytes.read(path)
            return np.array(decode(content)) if self._decoded else content
        except (OSError, ValueError, DataError) as error:
            cause = getattr(error, "strerror", None)
            raise failure(f"{path:.300}", DataError(cause) if cause else error) from None


def stacked_rows(rows: Sequence[Array]) -> Array:
    """Short ones are filled up with -1."""
    stack = np.full((len(rows), max(map(len, rows), default=0)), -1, np.float32)
    for target, row in zip(stack, rows, strict=True):
        target[: len(row)] = row
    return stack
