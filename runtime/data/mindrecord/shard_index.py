"""The SQLite file that says where each record is, and has a copy of its indexed fields."""

import itertools
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.errors import DataError, shortened
from gradloom.compiler.ir import Array
from gradloom.runtime.data.mindrecord.shard_header import FileHeader

_RAW = ("PAGE_ID_RAW", "PAGE_OFFSET_RAW", "PAGE_OFFSET_RAW_END")
_BLOB = ("PAGE_ID_BLOB", "PAGE_OFFSET_BLOB", "PAGE_OFFSET_BLOB_END")
_SQL_TYPES = {"i": "INTEGER", "f": "REAL", "U": "TEXT"}


def index_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.db")


def create_index(path: Path, header: FileHeader) -> None:
    columns = [f"{name} INT NOT NULL" for name in ("ROW_ID", *_RAW, "ROW_GROUP_ID", *_BLOB)]
    for at, name in enumerate(header.indexed):
        kind = _SQL_TYPES[header.schema.fields[name].dtype.kind]
        columns += [f"INC_{at} INT", f'"{name}_0" {kind}']
    key = ",".join(["ROW_ID", *(f"INC_{at}" for at in range(len(header.indexed)))])
    with closing(_draft(path)) as index, index:
        index.execute(f"CREATE TABLE INDEXES({', '.join(columns)}, PRIMARY KEY({key}))")
        index.execute("CREATE TABLE SHARD_NAME(NAME TEXT NOT NULL)")
        index.execute("INSERT INTO SHARD_NAME VALUES(?)", [header.shards[header.number]])


def add_entries(path: Path, entries: Sequence[Sequence[Any]]) -> None:
    """Each is a row of `create_index`'s table. They replace what a cut append has left."""
    with closing(_draft(path)) as index, index:
        marks = ",".join("?" * len(entries[0]))
        index.executemany(f"INSERT OR REPLACE INTO INDEXES VALUES({marks})", entries)


def _draft(path: Path) -> sqlite3.Connection:
    """Nothing reads the file until it is whole, so it needs no journal."""
    index = sqlite3.connect(path)
    index.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
    return index


def read_places(path: Path, header: FileHeader) -> Array:
    """For each record: the start and length of its raw part, and then those of its blob."""
    name, count = index_of(path), header.count
    if not name.is_file():
        raise DataError(f"{path} cannot be read without its index, {name.name}, beside it")
    places = ", ".join(
        f"{header.header_size} + {page} * {header.page_size} + {start} + 8, {end} - {start} - 8"
        for page, start, end in (_RAW, _BLOB)
    )
    try:
        with closing(sqlite3.connect(f"{name.absolute().as_uri()}?immutable=1", uri=True)) as index:
            # A view could run for ever.
            kind = index.execute("SELECT type FROM sqlite_master WHERE name = 'INDEXES'").fetchone()
            if kind != ("table",):
                raise ValueError("it has no table of records")
            rows = index.execute(f"SELECT {places} FROM INDEXES ORDER BY ROW_ID LIMIT {count}")
            found = np.fromiter(itertools.chain.from_iterable(rows), np.int64).reshape(-1, 4)
    except (sqlite3.Error, ValueError, TypeError, OverflowError) as error:
        raise DataError(f"the index {name} is damaged: {shortened(str(error))}") from None
    if len(found) != count:
        raise DataError(f"the index {name} lists {len(found)} records, but its file has {count}")
    bad = ((found < 0) | (found > [2**60, header.page_size] * 2)).any(axis=1)
    if bad.any():
        raise DataError(f"the index {name} is damaged at record {bad.argmax()}")
    return found
