"""Small text files, in whichever encoding an editor saved them."""

import codecs
from pathlib import Path

from gradloom.compiler.errors import DataError, shortened

_BYTEWISE = "cp1252", "surrogateescape"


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
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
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
