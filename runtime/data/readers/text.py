"""Text files, in whichever encoding an editor saved them."""

import codecs
import io
import re
from collections.abc import Generator
from pathlib import Path
from xml.etree import ElementTree

from gradloom.compiler.errors import DataError, shortened

_BYTEWISE = "cp1252", "surrogateescape"
_WIDE_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_LONGEST_LINE = 64 << 20
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def read_bytes(path: Path, most_bytes: int) -> bytes:
    try:
        if path.stat().st_size > most_bytes:
            raise DataError(f"{path} is too large: expected at most {most_bytes >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path, most_bytes: int) -> tuple[str, bool]:
    """The text with plain newlines, and whether it is Unicode: UTF-8, or UTF-16 with its mark.

    Any other file is given a character for each byte, which `original_bytes` undoes without loss.
    """
    data = read_bytes(path, most_bytes)
    is_wide = data.startswith(_WIDE_MARKS)
    try:
        text, is_unicode = data.decode("utf-16" if is_wide else "utf-8-sig"), True
    except UnicodeDecodeError:
        text, is_unicode = data.removeprefix(codecs.BOM_UTF8).decode(*_BYTEWISE), False
    if "\0" in text:
        raise DataError(f"{path} is not text: expected UTF-8, or UTF-16 with a byte order mark")
    # Files that were joined end to end keep the byte order mark of each.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n"), is_unicode


def line_fault(path: Path, line: int, problem: str) -> DataError:
    return DataError(f"{path}, line {line}: {shortened(problem)}")


def original_bytes(text: str) -> bytes:
    return text.encode(*_BYTEWISE)


def read_lines(path: Path) -> Generator[tuple[int, str], None, None]:
    """A Unicode file of any size, a line at a time: its number, and the line with a plain end."""
    try:
        with path.open("rb") as file:
            is_wide = file.peek(2).startswith(_WIDE_MARKS)
            encoding, errors = ("utf-16", "strict") if is_wide else ("utf-8", "surrogateescape")
            with io.TextIOWrapper(file, encoding, errors) as text:
                for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1):
                    if len(line) == _LONGEST_LINE:
                        raise line_fault(path, number, "the line is longer than 64 Mi characters")
                    if _NOT_TEXT.search(line):
                        raise line_fault(path, number, "this is not UTF-8 text; save it as UTF-8")
                    yield number, line.removeprefix("\ufeff")
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise DataError(f"{path} begins as UTF-16 does, but is damaged or cut short") from None


def read_xml(path: Path, most_bytes: int, expected: str) -> ElementTree.Element:
    text = read_text(path, most_bytes)[0].encode(errors="replace").decode()
    if "<!ENTITY" in text:
        raise DataError(f"{path} declares XML entities, which such a file has no use for")
    # XML allows nothing before its declaration, but editors leave blank lines there.
    body = text.lstrip()
    try:
        return ElementTree.fromstring(body)
    except ElementTree.ParseError as error:
        line = error.position[0] + text.count("\n", 0, len(text) - len(body))
        cause = str(error).partition(":")[0]
        raise DataError(f"{path}, line {line}: expected {expected} ({cause})") from None
