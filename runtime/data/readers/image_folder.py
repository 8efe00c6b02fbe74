"""A folder with a subfolder of image files for each class."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.runtime.data.images.decode import is_image
from gradloom.runtime.data.tables import Row, Table


class FileBytes(np.ndarray):
    """A file's content that knows its origin, so that a later step's failure can name the file."""

    path = ""

    @classmethod
    def read(cls, path: str) -> "FileBytes":
        content = np.fromfile(path, np.uint8).view(cls)
        content.path = path
        return content


class ImageFolder(Table):
    """Rows of undecoded bytes and an int32 label. Classes and files are sorted as text.

    `classes` maps the subfolders to keep to their labels. Without `extensions`, every image
    is taken and other files are passed over.
    """

    def __init__(
        self,
        folder: Path,
        classes: Mapping[str, int] | None = None,
        extensions: Collection[str] | None = None,
    ) -> None:
        self.name = str(folder)
        present = [entry.name for entry in _visible(folder) if entry.is_dir()]
        if classes:
            self.classes = {name: classes[name] for name in present if name in classes}
        else:
            self.classes = {name: label for label, name in enumerate(present)}
        endings = tuple(ending.lower() for ending in extensions or ())
        wanted = (lambda path: path.lower().endswith(endings)) if endings else is_image
        self._paths: list[str] = []
        labels: list[int] = []
        for name, label in self.classes.items():
            files = (entry.path for entry in _visible(folder / name) if entry.is_file())
            paths = list(filter(wanted, files))
            self._paths += paths
            labels += [label] * len(paths)
        if not labels:
            raise DataError(f"found no images in {folder}, which needs a subfolder for each class")
        self.labels = np.array(labels, np.int32)

    def __len__(self) -> int:
        return len(self._paths)

    def row(self, index: int) -> Row:
        return FileBytes.read(self._paths[index]), self.labels[index, ...].copy()


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            kept = [e for e in entries if not e.name.startswith(".") and e.name != "__MACOSX"]
    except OSError as error:
        raise DataError(f"cannot list {folder}: {error.strerror}") from None
    return sorted(kept, key=lambda entry: entry.name)
