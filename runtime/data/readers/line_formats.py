"""Text files with a row on each line: plain text, CSV and JSON objects."""

import csv
import math
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.errors import DataError, notice
from gradloom.compiler.ir import Array
from gradloom.runtime.data.file_rows import RowFormat
from gradloom.runtime.data.readers.json_values import member, number_list, parse_json
from gradloom.runtime.data.readers.text import line_fault, read_lines
from gradloom.runtime.data.stream import Reading
from gradloom.runtime.data.tables import Row

_LONGEST_FIELD = 64 << 20
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


class PlainLines(RowFormat):
    """Empty lines are passed over."""

    def records(self, path: Path) -> Reading[tuple[int, str]]:
        with closing(read_lines(path)) as lines:
            for number, line in lines:
                if text := line.removesuffix("\n"):
                    yield number, text

    def row(self, record: str) -> Row:
        return (np.array(record),)


class JsonLines(RowFormat):
    """A column is named by its keys, as in "target/span1_text". Blank lines are passed over."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = [column.split("/") for column in columns]

    def records(self, path: Path) -> Reading[tuple[int, str]]:
        with closing(read_lines(path)) as lines:
            yield from ((number, line.rstrip()) for number, line in lines if line.strip())

    def row(self, record: str) -> Row:
        top = parse_json(record)
        return tuple([_json_column(top, keys) for keys in self._columns])


def _json_column(value: Any, keys: Sequence[str]) -> Array:
    for key in keys:
        value = member(value, key)
    if isinstance(value, int | float) and not isinstance(value, bool):
        whole = np.int32 if value < 0 else np.uint32
        return number_list(key, [value], whole if isinstance(value, int) else np.float32)[0, ...]
    if all(isinstance(item, str) for item in (value if isinstance(value, list) else [value])):
        return np.array(value, str)
    raise ValueError(f"'{key}' must be text, a list of texts or a number, not {value!r:.60}")


class CsvLines(RowFormat):
    """Without `names`, each file begins with the same header.

    `kinds` has int, float or str for the first columns, and any others are text.
    """

    def __init__(
        self, paths: Sequence[Path], delimiter: str, kinds: Sequence[type], names: Sequence[str]
    ) -> None:
        # The limit is the process's, so a higher one of the script's own is left as it is.
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_FIELD))
        self._delimiter, self._has_header = delimiter, not names
        self._has_numbers = any(kind is not str for kind in kinds)
        self.names = list(names) or self._header(paths[0])
        self._kinds = [*kinds, *[str] * (len(self.names) - len(kinds))]
        if len(kinds) > len(self.names):
            raise DataError(
                f"{paths[0]}: column_defaults has {len(kinds)} values, but the columns are "
                f"{self.names!r:.200}{self._hint(self.names)}"
            )
        for path in paths[1:] if self._has_header else ():
            if (header := self._header(path)) != self.names:
                raise DataError(f"{path} has the columns {header!r:.200}, unlike {paths[0]}")

    def records(self, path: Path) -> Reading[tuple[int, list[str]]]:
        with closing(self._fields(path)) as records:
            if self._has_header:
                next(records, None)
            yield from records

    def row(self, record: list[str]) -> Row:
        if len(record) != len(self.names):
            raise ValueError(
                f"expected {len(self.names)} fields, for {self.names!r:.200}, "
                f"not {len(record)}{self._hint(record)}"
            )
        return tuple(map(_csv_column, self.names, self._kinds, record))

    def _header(self, path: Path) -> list[str]:
        with closing(self._fields(path)) as records:
            number, names = next(records, (1, []))
        if not names:
            raise DataError(f"found no rows in {path}")
        if len(set(names)) < len(names):
            raise line_fault(path, number, f"the header names a column twice: {names}")
        if len(names) == 1 and (hint := self._hint(names)):
            notice(f"{path} is read as the one column {names[0]!r:.80}{hint}")
        return names

    def _fields(self, path: Path) -> Reading[tuple[int, list[str]]]:
        with closing(read_lines(path)) as lines:
            reader = csv.reader((line for _, line in lines), delimiter=self._delimiter, strict=True)
            number = 1
            try:
                for fields in reader:
                    if not self._is_blank(fields):
                        yield number, fields
                    number = reader.line_num + 1
            except csv.Error as error:
                raise line_fault(
                    path, number, f"a quoted field is not well formed ({error})"
                ) from None

    def _is_blank(self, fields: Sequence[str]) -> bool:
        """A spreadsheet saves an empty row as delimiters alone, which only text columns can be."""
        if len(fields) == 1:
            return fields[0].isspace()
        return not (any(fields) if self._has_numbers else fields)

    def _hint(self, fields: Sequence[str]) -> str:
        others = [mark for mark in ",;\t|" if mark != self._delimiter and mark in fields[0]]
        return f"; should field_delim be {others[0]!r}?" if others else ""


def _csv_column(name: str, kind: type, field: str) -> Array:
    if kind is str:
        return np.array(field)
    try:
        value = float(field)
    except ValueError:
        raise ValueError(f"expected a number for {name!r:.60}, not {field!r:.60}") from None
    if not (
        -(2**31) <= value < 2**31 if kind is int else not _LARGEST_FLOAT < abs(value) < math.inf
    ):
        raise ValueError(f"{field:.60} does not fit {name!r:.60}, which is of {kind.__name__}32")
    if kind is int and not value.is_integer():
        notice(f"the CSV column {name!r:.60} loses its fractions, as its default is an int")
    return np.array(value).astype(np.int32 if kind is int else np.float32)
