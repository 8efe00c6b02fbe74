"""Files whose lines are `[id TAB] label TAB image`, with the image's bytes in Base64."""

import binascii
import codecs
from pathlib import Path

from gradloom.compiler.errors import DataError
from gradloom.runtime.data.images.decode import decode_bytes
from gradloom.runtime.data.readers.map_file import MapEntry, checked_label
from gradloom.runtime.data.readers.text import line_fault

_MOST_LINE = 256 << 20
_BYTE_ORDER_MARK = codecs.BOM_UTF8.decode("latin-1")


class Base64File:
    """Opening notes where each image lies. Labels are checked if `classes` is given."""

    def __init__(self, path: Path, classes: int | None) -> None:
        self.path, self._absolute, self._classes = path, path.absolute(), classes
        self.entries: list[MapEntry] = []
        self._spans: dict[int, tuple[int, int]] = {}
        try:
            is_ended = self._index()
        except OSError as error:
            raise DataError(f"cannot read {path}: {error.strerror}") from None
        if not self.entries:
            raise DataError(f"{path} is empty: expected lines of a label, a tab and an image")
        if not is_ended:
            self._require_whole(self.entries[-1])

    def content(self, entry: MapEntry) -> bytes:
        offset, size = self._spans[entry.line]
        try:
            with self._absolute.open("rb") as file:
                file.seek(offset)
                text = file.read(size)
            return binascii.a2b_base64(text, strict_mode=True)
        except OSError as error:
            raise DataError(f"cannot read {self.path}: {error.strerror}") from None
        except binascii.Error as error:
            raise self.fault(entry.line, f"the image is cut short or not Base64: {error}") from None

    def is_turned_upright(self, entry: MapEntry) -> bool:
        """CNTK heeds the orientation only in a file of its own."""
        return False

    def fault(self, line: int, problem: str) -> DataError:
        return line_fault(self.path, line, problem)

    def _index(self) -> bool:
        """Returns whether a newline follows the last image."""
        offset, is_ended = 0, True
        # With a character for each byte and the newlines kept, lengths add up to offsets.
        with self.path.open(encoding="latin-1", newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(_MOST_LINE), ""), 1):
                if len(line) == _MOST_LINE:
                    raise self.fault(number, f"expected a line of under {_MOST_LINE >> 20} MiB")
                if "\0" in line:
                    raise DataError(f"{self.path} is in UTF-16 or is not text: expected UTF-8")
                if line.removeprefix(_BYTE_ORDER_MARK).strip():
                    self._add(number, line, offset)
                    is_ended = line.endswith(("\n", "\r"))
                offset += len(line)
        return is_ended

    def _add(self, number: int, line: str, offset: int) -> None:
        head, _, image = line.rstrip().replace("\t", " ").rpartition(" ")
        start, image = offset + len(head) + 1 + image.startswith('"'), image.strip('"')
        columns = line[: len(head)].removeprefix(_BYTE_ORDER_MARK).strip().rsplit(None, 1)
        # With an empty cell, the id would pass for the label.
        lacks_label = len(columns) == 1 and line[: len(head) + 1].endswith("\t\t")
        if not columns or lacks_label or image.isdecimal():
            raise self.fault(number, f"expected a label, a tab and an image, not {line[:40]!r}")
        name = None
        if len(columns) == 2:
            name = columns[0].encode("latin-1").decode(errors="surrogateescape").strip('"')
        label = checked_label(self.path, number, columns[-1], self._classes)
        self.entries.append(MapEntry(number, name, "", label))
        self._spans[number] = start, len(image)

    def _require_whole(self, entry: MapEntry) -> None:
        content = self.content(entry)
        try:
            is_cut = decode_bytes(content).is_cut
        except DataError as error:
            raise self.fault(entry.line, f"the file seems cut short: {error}") from None
        if is_cut:
            raise self.fault(entry.line, "the file is cut short in this image")
