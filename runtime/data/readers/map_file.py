"""Map files, whose lines are `[id TAB] path TAB label`, and the files that they point to."""

import os
import threading
import zipfile
from pathlib import Path
from typing import NamedTuple

from gradloom.compiler.errors import DataError
from gradloom.runtime.data.readers.listing import Listing
from gradloom.runtime.data.readers.packed import read_member
from gradloom.runtime.data.readers.text import line_fault

_MOST_IMAGE_BYTES = 1 << 30
_MEMBER_MARK = ".zip@"


class MapEntry(NamedTuple):
    line: int
    id: str | None
    path: str
    label: int


class MapFile(Listing):
    """`archive.zip@/name` is a member of an archive. Labels are checked if `classes` is given."""

    def __init__(self, path: Path, classes: int | None) -> None:
        super().__init__(path)
        self._classes = classes
        self._archives: dict[str, zipfile.ZipFile] = {}
        self._lock = threading.Lock()
        self.entries = [self._entry(number, line) for number, line in self._read_lines()]
        if not self.entries:
            raise DataError(f"{path} is empty: expected lines of a path, a tab and a label")

    def content(self, entry: MapEntry) -> bytes:
        for spelling in self._spellings(entry.path):
            try:
                return self._read(spelling)
            except (FileNotFoundError, KeyError):
                continue
            except Exception as error:  # Each of an archive's codecs has errors of its own.
                raise self.fault(entry.line, f"cannot read {entry.path}: {error}") from None
        raise self._missing(entry.line, entry.path)

    def is_turned_upright(self, entry: MapEntry) -> bool:
        """CNTK heeds the orientation in a file of its own, and not in an archive's member."""
        return _MEMBER_MARK not in entry.path.lower()

    def _entry(self, number: int, line: str) -> MapEntry:
        columns = [column for column in map(str.strip, line.split("\t")) if column]
        *start, last = columns[-1].rsplit(None, 1)
        if start and _label(last) >= 0:
            columns[-1:] = *start, last
        columns = [column.strip('"') for column in columns]
        if len(columns) not in (2, 3):
            raise self.fault(number, f"expected a path, a tab and a label, not {line[:80]!r}")
        label = checked_label(self.path, number, columns[-1], self._classes)
        name, path = columns[:2] if len(columns) == 3 else self._id_and_path(number, columns[0])
        return MapEntry(number, name, path.strip('"'), label)

    def _id_and_path(self, number: int, text: str) -> tuple[str | None, str]:
        """With spaces for tabs, only the disk can tell an id from the start of a file's name."""
        first, *rest = text.split(None, 1) or [""]
        if not (rest and first.isdecimal()):
            return None, text
        if not self._exists(text):
            return first, rest[0]
        if self._exists(rest[0]):
            both = f"both {text!r} and {rest[0]!r} exist"
            raise self.fault(number, f"{both}; put an id and a tab before the one that is meant")
        return None, text

    def _exists(self, path: str) -> bool:
        return any(map(os.path.isfile, self._spellings(path)))

    def _read(self, path: str) -> bytes:
        mark = path.lower().find(_MEMBER_MARK)
        if mark < 0:
            with open(path, "rb") as file:
                _check_size(os.fstat(file.fileno()).st_size)
                return file.read()
        archive, member = path[: mark + 4], path[mark + 5 :].lstrip("/")
        with self._lock:
            if archive not in self._archives:
                self._archives[archive] = zipfile.ZipFile(archive)
            _check_size(self._archives[archive].getinfo(member).file_size)
            return read_member(self._archives[archive], member)


def checked_label(path: Path, line: int, text: str, classes: int | None) -> int:
    label = _label(text)
    if classes is not None and not 0 <= label < classes:
        raise line_fault(path, line, f"expected a label from 0 to {classes - 1}, not {text[:40]!r}")
    return label


def _label(text: str) -> int:
    """Or -1. Spreadsheets quote whole numbers, and NumPy saves them with a point."""
    try:
        value = float(text.strip('"'))
    except ValueError:
        return -1
    return int(value) if value.is_integer() else -1


def _check_size(size: int) -> None:
    if size > _MOST_IMAGE_BYTES:
        raise DataError(f"it is larger than {_MOST_IMAGE_BYTES >> 30} GiB")
