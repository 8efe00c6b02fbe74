"""Map files, whose lines are `[id TAB] path TAB label`, and the files that they point to."""

import os
import threading
import unicodedata
import zipfile
from pathlib import Path
from typing import NamedTuple

from gradloom.compiler.errors import DataError, shortened
from gradloom.runtime.data.readers.packed import read_member
from gradloom.runtime.data.readers.text import original_bytes, read_text

_MOST_BYTES = 2 << 30
_MOST_IMAGE_BYTES = 1 << 30
_OWN_FOLDER = "..."


class MapEntry(NamedTuple):
    line: int
    id: str | None
    path: str
    label: int


class MapFile:
    """Paths start from the working folder, or after `...` from the map file's.

    `archive.zip@/name` is a member of an archive. Labels are checked if `classes` is given.
    In a file that is not Unicode, a path names the file with those very bytes, or else the one
    that it spells in Windows-1252.
    """

    def __init__(self, path: Path, classes: int | None) -> None:
        self.path, self._classes = path, classes
        self._folder, self._working_folder = str(path.absolute().parent), os.getcwd()
        self._archives: dict[str, zipfile.ZipFile] = {}
        self._lock = threading.Lock()
        text, self._is_unicode = read_text(path, _MOST_BYTES)
        lines = enumerate(text.split("\n"), 1)
        self.entries = [self._entry(number, line) for number, line in lines if line.strip()]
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
        if not (self._is_unicode or entry.path.isascii()):
            missing = f"there is no file {original_bytes(entry.path)!r}"
            raise self.fault(entry.line, f"this map is not UTF-8, and {missing}; save it as UTF-8")
        raise self.fault(
            entry.line,
            f"there is no file {entry.path!r}; a path starts from the working folder, "
            f"or after '{_OWN_FOLDER}' from the map file's",
        )

    def fault(self, line: int, problem: str) -> DataError:
        return DataError(f"{self.path}, line {line}: {shortened(problem)}")

    def _entry(self, number: int, line: str) -> MapEntry:
        columns = [column for column in map(str.strip, line.split("\t")) if column]
        *start, last = columns[-1].rsplit(None, 1)
        if start and _label(last) >= 0:
            columns[-1:] = *start, last
        columns = [column.strip('"') for column in columns]
        if len(columns) not in (2, 3):
            raise self.fault(number, f"expected a path, a tab and a label, not {line[:80]!r}")
        label = _label(columns[-1])
        if self._classes is not None and not 0 <= label < self._classes:
            expected = f"a label from 0 to {self._classes - 1}"
            raise self.fault(number, f"expected {expected}, not {columns[-1][:40]!r}")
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

    def _spellings(self, path: str) -> list[str]:
        """As written, then as another system would have meant its slashes and accents."""
        own_folder = self._folder if path.startswith(_OWN_FOLDER) else ""
        path = path.removeprefix(_OWN_FOLDER)
        slashed = path.replace("\\", "/")
        forms = [path, slashed, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))]
        # Names on disk are in UTF-8 even where the locale says ASCII.
        names = [form.encode(errors="surrogateescape") for form in forms]
        if not self._is_unicode:
            names = [original_bytes(path), original_bytes(slashed), *names]
        unique = map(os.fsdecode, dict.fromkeys(names))
        return [os.path.join(self._working_folder, own_folder + name) for name in unique]

    def _read(self, path: str) -> bytes:
        mark = path.lower().find(".zip@")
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
