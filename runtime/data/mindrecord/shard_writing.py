"""Writing one file and its index. Neither changes for a reader until `commit`."""

import os
import shutil
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gradloom.compiler.errors import DataError
from gradloom.runtime.data.mindrecord.shard_header import BLOB_PAGE, RAW_PAGE, FileHeader
from gradloom.runtime.data.mindrecord.shard_index import add_entries, create_index, index_of
from gradloom.runtime.system.files import temporary_beside

_BUFFER = 1 << 19


def shard_paths(path: Path, count: int) -> list[Path]:
    digits = len(str(count - 1))
    numbered = [path.with_name(f"{path.name}{at:0{digits}}") for at in range(count)]
    return numbered if count > 1 else [path]


def new_drafts(
    paths: Sequence[Path], like: FileHeader, *, overwrite: bool = False, apart: bool = False
) -> list["ShardDraft"]:
    """Files that are written `apart` do not name each other."""
    for path in paths:
        if not path.parent.is_dir():
            raise DataError(f"cannot write {path}: its folder does not exist")
        if path.is_dir():
            raise DataError(f"cannot write {path}: it is a folder")
        if not overwrite and (path.exists() or index_of(path).exists()):
            raise DataError(f"cannot write {path}: it or its .db file exists; remove them first")
    names = [path.name for path in paths]
    places = [([name], 0) if apart else (names, at) for at, name in enumerate(names)]
    return [
        ShardDraft(path, replace(like, shards=shards, number=number, pages=[]))
        for path, (shards, number) in zip(paths, places, strict=True)
    ]


class ShardDraft:
    """Records come in groups. A group has a blob page to itself, and lies within one raw page.

    An append writes past the records that the file's header tells of, and changes that last.
    """

    def __init__(self, path: Path, header: FileHeader, *, append: bool = False) -> None:
        self.path, self.header, self.count = path, header, header.count
        self._index = temporary_beside(path)
        self._data = path if append else temporary_beside(path)
        drafts = [self._index] if append else [self._index, self._data]
        self._discard = weakref.finalize(self, _remove, drafts, os.getpid())
        if append:
            shutil.copy(index_of(path), self._index)
        else:
            self._data.touch()
            create_index(self._index, header)
        self._last = {page["page_type"]: page for page in header.pages}
        self._runs: dict[int, tuple[int, bytearray]] = {}
        """For each page, where its unwritten bytes go, and those bytes."""
        self._entries: list[list[Any]] = []
        self._buffered = 0

    def add(self, raw: bytes, blob: bytes, scalars: Mapping[str, Any]) -> None:
        if (size := 8 + max(len(raw), len(blob))) > self.header.page_size:
            raise DataError(
                f"a record of {size} bytes does not fit in a page of {self.path}, which has "
                f"{self.header.page_size}; set_page_size allows up to 256 MiB"
            )
        raw_fits = self._fits(RAW_PAGE, raw)
        if not raw_fits or not self._fits(BLOB_PAGE, blob):
            group = self._new_page(BLOB_PAGE)
            group.update(start_row_id=self.count, row_group_ids=[{"id": 0, "offset": 0}])
            page = self._last[RAW_PAGE] if raw_fits else self._new_page(RAW_PAGE)
            page["row_group_ids"].append({"id": group["page_type_id"], "offset": page["page_size"]})
        group = self._last[BLOB_PAGE]
        entry = [self.count, *self._put(RAW_PAGE, raw), group["page_type_id"]]
        entry += self._put(BLOB_PAGE, blob)
        for name in self.header.indexed:
            entry += 0, scalars[name]
        self._entries.append(entry)
        self.count = group["end_row_id"] = self.count + 1
        if self._buffered > _BUFFER:
            self._flush()

    def commit(self) -> None:
        header = self.header.encode()
        if len(header) > self.header.header_size:
            raise DataError(
                f"the header of {self.path} needs {len(header)} bytes but has "
                f"{self.header.header_size}; set_header_size allows up to 128 MiB"
            )
        self._flush()
        with self._index.open("rb") as index, self._data.open("r+b") as file:
            file.truncate(max(file.seek(0, os.SEEK_END), self.header.header_size))
            os.fsync(index.fileno())
            if self._data == self.path:
                os.fsync(file.fileno())
            else:
                # An old file must never be read through the new index.
                self.path.unlink(missing_ok=True)
            self._index.replace(index_of(self.path))
            os.pwrite(file.fileno(), header, 0)
            os.fsync(file.fileno())
        self._data.replace(self.path)
        self._discard()

    def _fits(self, kind: str, part: bytes) -> bool:
        page = self._last.get(kind)
        return page is not None and page["page_size"] + 8 + len(part) <= self.header.page_size

    def _new_page(self, kind: str) -> dict[str, Any]:
        page: dict[str, Any] = {
            "end_row_id": 0,
            "page_id": len(self.header.pages),
            "page_size": 0,
            "page_type": kind,
            "page_type_id": self._last[kind]["page_type_id"] + 1 if kind in self._last else 0,
            "row_group_ids": [],
            "shard_id": self.header.number,
            "start_row_id": 0,
        }
        self.header.pages.append(page)
        self._last[kind] = page
        return page

    def _put(self, kind: str, part: bytes) -> tuple[int, int, int]:
        """Its page, and its start and end there."""
        page = self._last[kind]
        start = page["page_size"]
        _, run = self._runs.setdefault(page["page_id"], (start, bytearray()))
        run += len(part).to_bytes(8, "little")
        run += part
        page["page_size"] += 8 + len(part)
        self._buffered += 8 + len(part)
        return page["page_id"], start, page["page_size"]

    def _flush(self) -> None:
        if not self._entries:
            return
        with self._data.open("r+b") as file:
            for page, (start, run) in self._runs.items():
                file.seek(self.header.header_size + page * self.header.page_size + start)
                file.write(run)
        add_entries(self._index, self._entries)
        self._runs, self._entries, self._buffered = {}, [], 0


def _remove(drafts: Sequence[Path], owner: int) -> None:
    if os.getpid() == owner:
        for draft in drafts:
            draft.unlink(missing_ok=True)
