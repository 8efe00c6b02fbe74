"""The JSON at the start of a file."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gradloom.compiler.errors import DataError, shortened
from gradloom.runtime.data.mindrecord.record_fields import RecordSchema

HEADER_SIZES, PAGE_SIZES = range(1 << 14, (1 << 27) + 1), range(1 << 15, (1 << 28) + 1)
DEFAULT_HEADER_SIZE, DEFAULT_PAGE_SIZE = 1 << 24, 1 << 25
MOST_SHARDS = 1000
BLOB_PAGE, RAW_PAGE = "BLOB_DATA", "RAW_DATA"


@dataclass
class FileHeader:
    schema: RecordSchema
    indexed: list[str]
    shards: list[str] = field(default_factory=list)
    """The names of all the files that were written together."""
    number: int = 0
    header_size: int = DEFAULT_HEADER_SIZE
    page_size: int = DEFAULT_PAGE_SIZE
    pages: list[dict[str, Any]] = field(default_factory=list)
    bytes_saved: int = 0
    """By shortening integers."""
    version: str = "3.0"

    @property
    def count(self) -> int:
        blobs = (page for page in self.pages if page["page_type"] == BLOB_PAGE)
        return sum(page["end_row_id"] - page["start_row_id"] for page in blobs)

    def encode(self) -> bytes:
        schema = {
            "blob_fields": [blob.name for blob in self.schema.blobs],
            "desc": self.schema.description,
            "schema": self.schema.content,
        }
        tree = {
            "header_size": self.header_size,
            "index_fields": [{"index_field": n, "schema_id": 0} for n in self.indexed] or None,
            "page": self.pages or None,
            "page_size": self.page_size,
            "compression_size": self.bytes_saved,
            "schema": [schema],
            "shard_addresses": self.shards,
            "shard_id": self.number,
            "statistics": None,
            "version": self.version,
        }
        text = json.dumps(tree, separators=(",", ":")).encode()
        return len(text).to_bytes(8, "little") + text


def read_header(path: Path) -> FileHeader:
    try:
        with path.open("rb") as file:
            size, length = os.fstat(file.fileno()).st_size, int.from_bytes(file.read(8), "little")
            if length > HEADER_SIZES[-1] or file.peek(1)[:1] != b"{":
                hint = "; give the name without .db" if path.suffix == ".db" else ""
                raise DataError(f"{path} is not a MindRecord file, or is an encrypted one{hint}")
            if 8 + length > size:
                raise DataError(f"{path} is cut short inside its header")
            return _parsed(json.loads(file.read(length)))
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise DataError(f"the header of {path} is damaged: {shortened(repr(error))}") from None


def _parsed(tree: Any) -> FileHeader:
    if tree["version"] not in ("2.0", "3.0"):
        raise ValueError(f"its version is {tree['version']!r}, and only 2.0 and 3.0 are known")
    (entry,) = tree["schema"]
    schema = RecordSchema(entry["schema"], str(entry["desc"]), shortens=tree["version"] == "3.0")
    if (entry["blob_fields"] or []) != [blob.name for blob in schema.blobs]:
        raise ValueError("its blob fields are not those of its schema")
    indexed = [schema.fields[item["index_field"]].name for item in tree["index_fields"] or ()]
    # Release 1.0 wrote whole paths, which are wrong once the files have moved.
    shards = [Path(address).name for address in tree["shard_addresses"]]
    if not all(name.isprintable() and 0 < len(name) < 256 for name in shards):
        raise ValueError("a shard has an impossible name")
    pages = list(tree["page"] or ())
    for page in pages:
        _within(range(_within(range(2**31), page["end_row_id"]) + 1), page["start_row_id"])
        _within(range(PAGE_SIZES.stop), page["page_size"])
        if page["page_type"] not in (BLOB_PAGE, RAW_PAGE):
            raise ValueError("a page is of an unknown kind")
    return FileHeader(
        schema,
        indexed,
        shards,
        _within(range(len(shards)), tree["shard_id"]),
        _within(HEADER_SIZES, tree["header_size"]),
        _within(PAGE_SIZES, tree["page_size"]),
        pages,
        _within(range(-(2**63), 2**64), tree.get("compression_size", 0)),
        tree["version"],
    )


def _within(allowed: range, value: Any) -> int:
    if type(value) is not int or value not in allowed:
        raise ValueError(f"{value!r} is not between {allowed.start} and {allowed.stop - 1}")
    return value
