"""Sources that read files from start to end: TFRecord, plain text, CSV and CLUE."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value
from gradloom.frontends.mindspore.dataset import arguments, config
from gradloom.frontends.mindspore.dataset.engine.cache_client import check_cache
from gradloom.frontends.mindspore.dataset.engine.dataset_base import Dataset
from gradloom.frontends.mindspore.dataset.engine.mappable import Selection, Shuffle
from gradloom.frontends.mindspore.dataset.engine.schemas import Schema, SchemaColumn, as_schema
from gradloom.frontends.mindspore.dataset.engine.tf_examples import ExampleRecords, columns_of
from gradloom.runtime.data.file_rows import (
    FileRecords,
    FileRows,
    FileSharing,
    RowFormat,
    first_record,
)
from gradloom.runtime.data.readers.line_formats import CsvLines, JsonLines, PlainLines

Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_SPANS = " ".join(f"target/span{n}_{part}" for n in (1, 2) for part in ("index", "text"))
_CLUE_KEYS = {
    "AFQMC": ("sentence1 sentence2", "label", "id"),
    "TNEWS": ("sentence keywords", "label label_desc", "id"),
    "IFLYTEK": ("sentence", "label label_des", "id"),
    "CMNLI": ("sentence1 sentence2", "label", "id"),
    "WSC": (f"idx text {_SPANS}", "label", ""),
    "CSL": ("id abst keyword", "label", ""),
}
"""Those of every usage, those of training and evaluation, and those of the test."""


class SourceDataset(Dataset):
    """A source that takes no sampler. Its rows come from several files in turn."""

    def __init__(
        self,
        paths: Sequence[Path],
        form: RowFormat,
        columns: Sequence[str],
        selection: Selection,
        shuffle: bool | Shuffle | None,
        num_parallel_workers: int | None,
        equal_rows: bool = True,
    ) -> None:
        shards = arguments.integer("num_shards", selection.num_shards or 1)
        shard = arguments.integer("shard_id", selection.shard_id or 0, 0, shards - 1)
        if not equal_rows and len(paths) < shards:
            raise bad_usage(
                f"{len(paths)} files cannot go to {shards} shards; set shard_equal_rows=True"
            )
        if not isinstance(shuffle, Shuffle):
            mix = shuffle is None or arguments.flag("shuffle", shuffle)
            shuffle = Shuffle.GLOBAL if mix else Shuffle.FALSE
        first_record(form, paths)
        self.dataset_files = list(map(str, paths))
        self.num_samples, self.num_shards, self.shard_id = selection.num_samples, shards, shard
        lanes = config.workers(num_parallel_workers, user_code=False).count
        shuffle_files = shuffle in (Shuffle.GLOBAL, Shuffle.FILES)
        sharing = FileSharing(shards, shard, equal_rows, shuffle_files, lanes, self.num_samples)
        records = FileRecords(paths, form, sharing)
        super().__init__(FileRows(records, form, shuffle is Shuffle.GLOBAL), columns)

    def is_sharded(self) -> bool:
        return self.num_shards > 1


class TFRecordDataset(SourceDataset):
    def __init__(
        self,
        dataset_files: Files,
        schema: Schema | str | None = None,
        columns_list: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        shard_equal_rows: bool = False,
        cache: Any = None,
        compression_type: str | None = None,
    ) -> None:
        check_cache(cache)
        compression = arguments.choice(
            "compression_type", compression_type or "", ("", "GZIP", "ZLIB")
        )
        paths, form = _matching(dataset_files), ExampleRecords(compression)
        names = arguments.names("columns_list", columns_list) if columns_list else ()
        if schema is None:
            form.columns = columns_of(first_record(form, paths), names)
        else:
            schema = as_schema(schema)
            form.columns = _chosen(schema, names)
            num_samples = num_samples or schema.num_rows
        form.columns_are_named = bool(schema or names)
        selection = Selection(num_samples, num_shards=num_shards, shard_id=shard_id)
        equal_rows = arguments.flag("shard_equal_rows", shard_equal_rows)
        columns = [column.name for column in form.columns]
        super().__init__(paths, form, columns, selection, shuffle, num_parallel_workers, equal_rows)


class TextFileDataset(SourceDataset):
    def __init__(
        self,
        dataset_files: Files,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        check_cache(cache)
        selection = Selection(num_samples, num_shards=num_shards, shard_id=shard_id)
        paths = _matching(dataset_files)
        super().__init__(paths, PlainLines(), ["text"], selection, shuffle, num_parallel_workers)


class CSVDataset(SourceDataset):
    def __init__(
        self,
        dataset_files: Files,
        field_delim: str = ",",
        column_defaults: Sequence[int | float | str] | None = None,
        column_names: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        """`column_defaults` only gives the columns their types, as in MindSpore."""
        check_cache(cache)
        if not isinstance(field_delim, str) or len(field_delim) != 1 or field_delim in '"\r\n':
            raise bad_value(f"field_delim must be one character, and no quote: {field_delim!r}")
        selection = Selection(num_samples, num_shards=num_shards, shard_id=shard_id)
        names = arguments.names("column_names", column_names) if column_names else ()
        paths = _matching(dataset_files)
        form = CsvLines(paths, field_delim, list(map(_kind_of, column_defaults or ())), names)
        super().__init__(paths, form, form.names, selection, shuffle, num_parallel_workers)


class CLUEDataset(SourceDataset):
    def __init__(
        self,
        dataset_files: Files,
        task: str = "AFQMC",
        usage: str = "train",
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        check_cache(cache)
        always, labelled, tested = _CLUE_KEYS[arguments.choice("task", task, _CLUE_KEYS)]
        is_test = arguments.choice("usage", usage, ("train", "test", "eval")) == "test"
        keys = f"{always} {tested if is_test else labelled}".split()
        by_name = dict(sorted((key.rpartition("/")[2], key) for key in keys))
        selection = Selection(num_samples, num_shards=num_shards, shard_id=shard_id)
        paths, form = _matching(dataset_files), JsonLines(list(by_name.values()))
        super().__init__(paths, form, list(by_name), selection, shuffle, num_parallel_workers)


def _matching(patterns: Files) -> list[Path]:
    """In sorted order, whatever that of the patterns. A file's own name is never a pattern."""
    found = []
    for given in patterns if isinstance(patterns, list | tuple) else [patterns]:
        if not isinstance(given, str | os.PathLike):
            raise bad_type(f"dataset_files must be a path or a list of them, not {given!r}")
        name = os.fspath(given)
        matches = [name] if os.path.isfile(name) else glob.glob(name, recursive=True)
        if not (files := list(filter(os.path.isfile, matches))):
            raise bad_value(f"no file matches {name!r}")
        found += files
    if not found:
        raise bad_value("dataset_files must not be empty")
    return [Path(name).absolute() for name in sorted(found)]


def _chosen(schema: Schema, names: Sequence[str]) -> list[SchemaColumn]:
    by_name = {column.name: column for column in schema.columns}
    if not by_name:
        raise bad_value("the schema has no columns")
    if missing := [name for name in names if name not in by_name]:
        raise bad_usage(f"columns_list has {missing}, but the schema has only {list(by_name)}")
    return [by_name[name] for name in names or by_name]


def _kind_of(default: Any) -> type:
    for kind in (str, int, float):
        if isinstance(default, kind):
            return kind
    raise bad_type(f"column_defaults must hold an int, a float or a str, not {default!r}")
