"""Parsing whole lines of the CNTK text format: `[id] |name values |name index:value |# remark`.

No Python loop runs over lines or values: each step is an array operation on a piece of the file.
"""

import codecs
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gradloom.compiler.errors import DataError, notice
from gradloom.compiler.ir import Array
from gradloom.runtime.data.readers.numerals import first_within, read_counts, read_numbers
from gradloom.runtime.data.sequences import Sequences, ranges

_BAR, _SPACE = ord("|"), ord(" ")


@dataclass(frozen=True)
class Field:
    name: str
    width: int
    is_sparse: bool = False


class Piece:
    """Whole lines of a file. A row is a line that holds a field other than a remark.

    `has_ids` says whether ids group rows into sequences. None leaves that to the first row.
    """

    def __init__(self, path: Path, data: bytes, first_line: int, has_ids: bool | None) -> None:
        if b"\r" in data:
            data = data.replace(b"\r\n", b" \n").replace(b"\r", b"\n")
        if not data.isascii():
            # Files that were joined end to end keep the byte order mark of each.
            data = data.replace(codecs.BOM_UTF8, b"   ")
        self._path, self._first_line = path, first_line
        self._is_ended = data.endswith(b"\n")
        self._data = data if self._is_ended else data + b"\n"
        self._text = text = np.frombuffer(self._data, np.uint8)
        self._line_ends = np.flatnonzero(text == ord("\n"))
        self.line_starts = np.append(0, self._line_ends + 1)
        bars = np.flatnonzero(text == _BAR)
        lines = np.searchsorted(self._line_ends, bars)
        field_ends = np.minimum(np.append(bars[1:], len(text)), self._line_ends[lines])
        wanted = text[bars + 1] != ord("#")
        self._bars, self._field_ends, self._lines = bars[wanted], field_ends[wanted], lines[wanted]

        rows = self._lines[np.diff(self._lines, prepend=-1) > 0]
        ids = self._read_ids(bars, rows)
        self.has_ids = bool(ids[0] >= 0) if has_ids is None and len(rows) else has_ids
        if self.has_ids:
            named = np.flatnonzero(ids >= 0)
            firsts = named[np.diff(ids[named], prepend=-1) != 0]
        else:
            firsts = np.arange(len(rows))
        self.first_lines, self.ids = rows[firsts], ids[firsts]
        self.is_flat = len(firsts) == len(rows)

    def sequences(self, field: Field) -> Sequences:
        chosen = self._fields_named(field.name)
        bars, lines = self._bars[chosen], self._lines[chosen]
        self._refuse(
            np.diff(lines, prepend=-1) == 0, bars, lambda _: f"expected |{field.name} only once"
        )
        owners = np.searchsorted(self.first_lines, lines, "right") - 1
        lengths = np.bincount(owners, minlength=len(self.first_lines))
        self._refuse(
            lengths == 0,
            self.line_starts[self.first_lines],
            lambda _: f"expected a field |{field.name} in this sequence, and found none",
        )
        word_starts, word_ends = self._words
        firsts = np.searchsorted(word_starts, bars) + 1
        counts = np.searchsorted(word_starts, self._field_ends[chosen]) - firsts
        words = ranges(firsts, counts)
        starts, ends = word_starts.take(words), word_ends.take(words)
        if field.is_sparse:
            pairs = self._pairs(field, starts, ends)
            return Sequences(field.width, lengths, counts.astype(np.int32), *pairs)
        values = self._values(field, starts, ends)
        self._refuse(
            counts > field.width,
            bars,
            lambda i: f"expected at most {field.width} values in |{field.name}, not {counts[i]}",
        )
        self._mention_cut(field, lines, counts)
        return Sequences(field.width, lengths, counts, values)

    def _mention_cut(self, field: Field, lines: Array, counts: Array) -> None:
        """Short rows are allowed, but one that ends the file without a newline is suspect."""
        last = len(self._line_ends) - 1
        if not self._is_ended and lines[-1] == last and counts[-1] < field.width:
            notice(
                f"{self._path}, line {self._first_line + last}: the file seems cut short, since "
                f"|{field.name} has {counts[-1]} of {field.width} values; the rest are read as 0"
            )

    @cached_property
    def _words(self) -> tuple[Array, Array]:
        gaps = np.ones(len(self._text) + 1, bool)
        np.logical_or(self._text <= _SPACE, self._text == _BAR, out=gaps[1:])
        edges = np.flatnonzero(gaps[1:] != gaps[:-1])
        return edges[::2].copy(), edges[1::2].copy()

    def _read_ids(self, bars: Array, rows: Array) -> Array:
        """Each row's id, or -1. Only an id and blanks may come before a line's first bar."""
        starts = self.line_starts[:-1]
        widths = first_within(bars, starts, self._line_ends) - starts
        places = ranges(starts, widths)
        places = places[self._text[places] > _SPACE]
        word_starts = places[np.diff(places, prepend=-2) > 1]
        word_ends = places[np.diff(places, append=len(self._text) + 1) > 1] + 1
        lines = np.searchsorted(self._line_ends, word_starts)
        numbers, digit_ends = read_counts(self._text, word_starts)
        has_bar = starts[lines] + widths[lines] < self._line_ends[lines]
        self._refuse(
            (digit_ends != word_ends) | ~has_bar | (np.diff(lines, prepend=-1) == 0),
            word_starts,
            lambda i: (
                "expected '|name values', after a sequence's number if any, "
                f"not {self._quoted(starts[lines[i]], self._line_ends[lines[i]])}"
            ),
        )
        ids = np.full(len(starts), -1)
        ids[lines] = numbers
        return ids.take(rows)

    def _fields_named(self, name: str) -> Array:
        spelling = name.encode()
        chosen = np.arange(len(self._bars))
        for offset, byte in enumerate(spelling, 1):
            chosen = chosen[self._text.take(self._bars[chosen] + offset, mode="clip") == byte]
        after = self._text.take(self._bars[chosen] + len(spelling) + 1, mode="clip")
        return chosen.compress((after <= _SPACE) | (after == _BAR))

    def _values(self, field: Field, starts: Array, ends: Array) -> Array:
        with np.errstate(over="ignore"):
            values = read_numbers(self._text, starts, ends).astype(np.float32)

        def problem(i: int) -> str:
            word = self._quoted(starts[i], ends[i])
            hint = "; is the stream sparse?" if ":" in word and not field.is_sparse else ""
            return f"expected a finite number in |{field.name}, not {word}{hint}"

        self._refuse(~np.isfinite(values), starts, problem)
        return values

    def _pairs(self, field: Field, starts: Array, ends: Array) -> tuple[Array, Array]:
        indices, colons = read_counts(self._text, starts)
        self._refuse(
            (self._text.take(colons) != ord(":")) | (indices < 0) | (indices >= field.width),
            starts,
            lambda i: (
                f"expected index:value in |{field.name}, with an index from 0 to "
                f"{field.width - 1}, not {self._quoted(starts[i], ends[i])}"
            ),
        )
        narrow = indices.astype(np.min_scalar_type(field.width))
        return self._values(field, colons + 1, ends), narrow

    def _refuse(self, faulty: Array, places: Array, problem: Callable[[int], str]) -> None:
        if faulty.any():
            first = int(faulty.argmax())
            line = self._first_line + np.searchsorted(self._line_ends, places[first])
            raise DataError(f"{self._path}, line {line}: {problem(first)}")

    def _quoted(self, start: int, end: int) -> str:
        return repr(self._data[start : min(end, start + 40)].decode(errors="replace").strip())
