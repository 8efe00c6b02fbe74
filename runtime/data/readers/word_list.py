"""A vocabulary file: one word a line, whose position is its id."""

from pathlib import Path

from gradloom.compiler.errors import DataError, notice
from gradloom.runtime.data.readers.text import line_fault, read_text

_MOST_BYTES = 256 << 20


def read_words(path: Path, delimiter: str = "", most: int | None = None) -> list[str]:
    """Of each line, what comes before `delimiter`. An empty line is a word too, and has an id."""
    text, is_unicode = read_text(path, _MOST_BYTES)
    if not is_unicode:
        raise DataError(f"{path} is neither UTF-8 nor UTF-16, or is cut within a character")
    filled = text.rstrip("\n")
    if not filled:
        raise DataError(f"{path} has no words")
    lines = filled.split("\n")
    if len(text) > len(filled) + 1 and "" not in lines:
        lines.append("")
    first_lines: dict[str, int] = {}
    for number, entry in enumerate(lines[:most], 1):
        word = entry.partition(delimiter)[0] if delimiter else entry
        if first_lines.setdefault(word, number) != number:
            raise line_fault(path, number, f"line {first_lines[word]} already has {word!r}")
    if all(word[-1].isspace() for word in first_lines if word):
        notice(f"every word in {path} ends in a space, which counts as part of it")
    return list(first_lines)
