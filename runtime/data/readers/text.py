"""Small text files, in whichever encoding an editor saved them."""

import codecs
from pathlib import Path

from gradloom.compiler.errors import DataError


def read_text(path: Path, most_bytes: int) -> str:
    """With plain newlines. What is neither Unicode nor ASCII is taken for Windows' Western page."""
    try:
        if path.stat().st_size > most_bytes:
            raise DataError(f"{path} is too large: expected at most {most_bytes >> 20} MiB")
        data = path.read_bytes()
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    if "\0" in text:
        raise DataError(f"{path} is not text: expected UTF-8, or UTF-16 with a byte order mark")
    # Files that were joined end to end keep the byte order mark of each.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")
