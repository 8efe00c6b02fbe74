"""Text files whose lines name other files."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from gradloom.compiler.errors import DataError
from gradloom.runtime.data.readers.text import line_fault, original_bytes, read_text

_MOST_BYTES = 2 << 30
_OWN_FOLDER = "..."


class Listing:
    """Paths start from the working folder, or after `...` from the listing's.

    In a file that is not Unicode, a path names the file with those very bytes, or else the one
    that it spells in Windows-1252.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._folder, self._working_folder = str(path.absolute().parent), os.getcwd()
        self._is_unicode = self._has_last_newline = True

    def fault(self, line: int, problem: str) -> DataError:
        return line_fault(self.path, line, problem)

    def _read_lines(self) -> Iterator[tuple[int, str]]:
        text, self._is_unicode = read_text(self.path, _MOST_BYTES)
        self._has_last_newline = not text.rpartition("\n")[2].strip()
        return ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())

    def _missing(self, line: int, path: str) -> DataError:
        if not (self._is_unicode or path.isascii()):
            missing = f"there is no file {original_bytes(path)!r}"
            return self.fault(line, f"this list is not UTF-8, and {missing}; save it as UTF-8")
        return self.fault(
            line,
            f"there is no file {path!r}; a path starts from the working folder, "
            f"or after '{_OWN_FOLDER}' from this file's",
        )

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
