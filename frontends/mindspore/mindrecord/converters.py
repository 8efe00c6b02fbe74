"""From other formats to MindRecord. None needs OpenCV or pandas, and none runs a pickle."""

import io
import itertools
import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from gradloom.compiler.errors import DataError, notice
from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.frontends.mindspore.dataset.engine.tf_examples import feature_values, features_of
from gradloom.frontends.mindspore.mindrecord.filewriter import SUCCESS, FileWriter, MSRStatus
from gradloom.runtime.data.mindrecord.record_fields import stored_type
from gradloom.runtime.data.readers.cifar import read_pickled_cifar
from gradloom.runtime.data.readers.idx import read_mnist
from gradloom.runtime.data.readers.json_values import blaming
from gradloom.runtime.data.readers.line_formats import CsvLines
from gradloom.runtime.data.readers.text import line_fault, read_lines
from gradloom.runtime.data.readers.tfrecord import read_records

_Rows = Iterator[dict[str, Any]]
_AT_ONCE, _PAGE_SIZE = 256, 1 << 26


def _write(
    writer: FileWriter,
    schema: Mapping[str, str | dict[str, Any]],
    description: str,
    rows: _Rows,
    index: list[str] | None = None,
) -> None:
    """In the schema, a scalar is given by its type alone."""
    entries = {name: {"type": x} if isinstance(x, str) else x for name, x in schema.items()}
    writer.set_page_size(_PAGE_SIZE)
    writer.add_schema(entries, description)
    if index:
        writer.add_index(index)
    while some := list(itertools.islice(rows, _AT_ONCE)):
        writer.write_raw_data(some)
    writer.commit()


def _jpeg(pixels: Array) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=95)
    return file.getvalue()


class _Converter(ABC):
    @abstractmethod
    def run(self) -> MSRStatus: ...

    def transform(self, *args: Any, **kwargs: Any) -> MSRStatus:
        return self.run(*args, **kwargs)


class MnistToMR(_Converter):
    def __init__(self, source: str, destination: str, partition_number: int = 1) -> None:
        self._folder = arguments.folder(source)
        self._writers = {
            prefix: FileWriter(f"{destination}_{part}.mindrecord", partition_number)
            for prefix, part in (("train", "train"), ("t10k", "test"))
        }

    def run(self) -> MSRStatus:
        tables = [read_mnist(self._folder, [prefix]) for prefix in self._writers]
        for writer, table in zip(self._writers.values(), tables, strict=True):
            pairs = map(table.row, range(len(table)))
            rows = ({"label": int(label), "data": _jpeg(image[..., 0])} for image, label in pairs)
            _write(writer, {"label": "int64", "data": "bytes"}, "mnist_schema", rows)
        return SUCCESS


class Cifar10ToMR(_Converter):
    _FILES: ClassVar = ("data_batch_*", "test_batch*")
    _LABELS: ClassVar[Sequence[str]] = ("label",)

    def __init__(self, source: str, destination: str) -> None:
        folder, self.destination = arguments.folder(source), destination
        self._parts = [sorted(folder.glob(pattern)) for pattern in self._FILES]
        if not all(self._parts):
            raise bad_value(f"{folder} needs files named {' and '.join(self._FILES)}")

    def run(self, fields: list[str] | None = None) -> MSRStatus:
        schema = dict.fromkeys(["id", *self._LABELS], "int64") | {"data": "bytes"}
        for ending, part, paths in zip(("", "_test"), ("train", "test"), self._parts, strict=True):
            writer = FileWriter(f"{self.destination}{ending}")
            _write(writer, schema, f"img_{part}", self._rows(paths), fields)
        return SUCCESS

    def _rows(self, paths: Iterable[Path]) -> _Rows:
        files = (read_pickled_cifar(path, [f"{name}s" for name in self._LABELS]) for path in paths)
        samples = (sample for columns in files for sample in zip(*columns, strict=True))
        for at, (image, *labels) in enumerate(samples):
            yield {"id": at, "data": _jpeg(image), **dict(zip(self._LABELS, labels, strict=True))}


class Cifar100ToMR(Cifar10ToMR):
    _FILES: ClassVar = ("train", "test")
    _LABELS = ("fine_label", "coarse_label")


class ImageNetToMR(_Converter):
    """Each line of `map_file` has a subfolder of `image_dir`, and its label."""

    def __init__(
        self, map_file: str, image_dir: str, destination: str, partition_number: int = 1
    ) -> None:
        self.map_file, self.image_dir = map_file, image_dir
        self._writer = FileWriter(destination, partition_number)

    def run(self) -> MSRStatus:
        schema = {"label": "int32", "image": "bytes", "file_name": "string"}
        _write(self._writer, schema, "imagenet_schema", self._rows(self._classes()))
        return SUCCESS

    def _classes(self) -> dict[Path, int]:
        path, classes = Path(self.map_file), {}
        for number, line in read_lines(path):
            if words := line.split():
                if len(words) < 2 or not re.fullmatch(r"-?[0-9]{1,9}", words[1]):
                    raise line_fault(path, number, f"expected a folder and a label, not {line!r}")
                classes[Path(self.image_dir, words[0])] = int(words[1])
        absent = [folder for folder in classes if not os.path.isdir(folder)]
        if len(absent) == len(classes):
            raise DataError(f"{self.image_dir} has none of the folders that {path} names")
        if absent:
            notice(f"{len(absent)} of the folders that {path} names are absent, as {absent[0]} is")
        return {folder: label for folder, label in classes.items() if folder not in absent}

    def _rows(self, classes: Mapping[Path, int]) -> _Rows:
        for folder, label in classes.items():
            for path in sorted(folder.iterdir()):
                if path.suffix.lower() not in (".jpeg", ".jpg") or path.name.startswith("."):
                    continue
                if image := path.read_bytes():
                    yield {"file_name": str(path), "label": label, "image": image}
                else:
                    notice(f"{path} is empty, and is left out")


class CsvToMR(_Converter):
    """A column is of the first of int64, float64, bool (as int32) and string that holds it all."""

    def __init__(
        self,
        source: str,
        destination: str,
        columns_list: list[str] | None = None,
        partition_number: int = 1,
    ) -> None:
        self._path = Path(source).absolute()
        self._wanted = arguments.names("columns_list", columns_list) if columns_list else ()
        self._writer = FileWriter(destination, partition_number)

    def run(self) -> MSRStatus:
        # No field's name can hold a separator, so the header shows which one the file has.
        header = next((line for _, line in read_lines(self._path) if line.strip()), "")
        lines = CsvLines([self._path], next((x for x in ",;\t" if x in header), ","), [], [])
        known = [name.strip() for name in lines.names]
        names = self._wanted or known[: -1 if known[-1] == "" else None]
        for name in names:
            if known.count(name) != 1:
                raise bad_value(f"{self._path} needs one column {name!r} among {known!r:.300}")
            if not re.fullmatch(r"\w+", name, re.ASCII):
                problem = f"a column's name may have only letters, digits and _, unlike {name!r}"
                raise line_fault(self._path, 1, problem)
        schema = self._types(names, self._cells(lines, known))
        rows = (
            {name: _CELL_TYPES[kind](cells[name]) for name, kind in schema.items()}
            for _, cells in self._cells(lines, known)
        )
        _write(self._writer, schema, "csv_schema", rows)
        return SUCCESS

    def _cells(self, lines: CsvLines, names: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
        for number, cells in lines.records(self._path):
            if len(cells) != len(names):
                problem = f"expected {len(names)} fields, not {len(cells)}"
                raise line_fault(self._path, number, problem)
            # A spreadsheet saves an empty row as its commas.
            if any(cells):
                yield number, dict(zip(names, cells, strict=True))

    def _types(
        self, names: Sequence[str], rows: Iterable[tuple[int, dict[str, str]]]
    ) -> dict[str, str]:
        possible = {name: list(_CELL_TYPES) for name in names}
        with_numbers: set[str] = set()
        first_text: dict[str, str] = {}
        for number, cells in rows:
            for name, kinds in possible.items():
                kinds[:] = [kind for kind in kinds if _CELL_TYPES[kind](cells[name]) is not None]
                if (value := _real(cells[name])) is None:
                    first_text.setdefault(name, f"line {number} has {cells[name]!r:.60}")
                elif math.isfinite(value):
                    with_numbers.add(name)
        for name in sorted(with_numbers & set(first_text)):
            notice(f"{self._path}: the numbers in '{name}' become text, as {first_text[name]}")
        return {name: kinds[0] for name, kinds in possible.items()}


def _whole(cell: str) -> int | None:
    is_whole = re.fullmatch(r"\s*[-+]?[0-9]{1,19}\s*", cell) and -(2**63) <= int(cell) < 2**63
    return int(cell) if is_whole else None


def _real(cell: str) -> float | None:
    if cell.strip() in ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None"):
        return float("nan")
    with suppress(ValueError):
        return float(cell) if cell.isascii() and "_" not in cell else None
    return None


_CELL_TYPES: dict[str, Callable[[str], Any]] = {
    "int64": _whole,
    "float64": _real,
    "int32": lambda cell: {"false": 0, "true": 1}.get(cell.lower()),
    "string": str,
}


class TFRecordToMR(_Converter):
    """`feature_dict` has a `FixedLenFeature`, or anything with its attributes, for each name."""

    def __init__(
        self,
        source: str,
        destination: str,
        feature_dict: dict[str, Any],
        bytes_fields: list[str] | None = None,
    ) -> None:
        self._path, self._writer = Path(source).absolute(), FileWriter(destination)
        self._features = feature_dict
        self._entries = {key: _feature_entry(key, item) for key, item in feature_dict.items()}
        for key in bytes_fields or ():
            if self._entries.get(key) != {"type": "string"}:
                raise bad_value(f"bytes_fields names {key!r}, which is not a string feature")
            self._entries[key] = {"type": "bytes"}

    def run(self) -> MSRStatus:
        names = arguments.names("the fields", [re.sub(r"\W", "_", key) for key in self._entries])
        schema = dict(zip(names, self._entries.values(), strict=True))
        _write(self._writer, schema, "TFRecord to MindRecord", self._rows(names))
        return SUCCESS

    def _rows(self, names: Sequence[str]) -> _Rows:
        for number, record in read_records(self._path):
            with blaming(f"{self._path}, record {number}"):
                found = features_of(record)
                values = [self._value(key, found) for key in self._entries]
            yield dict(zip(names, values, strict=True))

    def _value(self, key: str, found: dict[str, Any]) -> Any:
        entry, default = self._entries[key], getattr(self._features[key], "default_value", None)
        if key in found or default is None:
            values = list(feature_values(key, found)[1])
        else:
            values = [default.encode()] if isinstance(default, str) else np.ravel(default).tolist()
        is_text = entry["type"] in ("string", "bytes")
        kinds_agree = all(isinstance(value, bytes) == is_text for value in values)
        if [len(values)] != entry.get("shape", [1]) or not kinds_agree:
            raise ValueError(f"the feature {key!r} is not what feature_dict says, {entry}")
        if is_text:
            return values[0].decode() if entry["type"] == "string" else values[0]
        array = np.array(values, entry["type"])
        return array if "shape" in entry else array[0]


def _feature_entry(key: str, feature: Any) -> dict[str, Any]:
    if not hasattr(feature, "shape") or hasattr(feature, "allow_missing"):
        raise bad_value(f"the feature {key!r} must be a FixedLenFeature, not {feature!r}")
    kind, shape = getattr(feature.dtype, "name", feature.dtype), list(feature.shape)
    if len(shape) > (kind != "string"):
        raise bad_value(f"the feature {key!r} must be a scalar or a vector of numbers")
    entry: dict[str, Any] = {"type": kind if kind == "string" else stored_type(np.dtype(kind))}
    return entry | {"shape": shape} if shape else entry
