"""CIFAR-10 and CIFAR-100, in their binary and their Python versions."""

import pickletools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gradloom.compiler.errors import DataError, shortened
from gradloom.runtime.data.readers.text import read_bytes
from gradloom.runtime.data.tables import Arrays, Row

_PIXELS = 3 * 32 * 32
_LARGEST_PICKLE = 1 << 30


def read_cifar(folder: Path, patterns: Sequence[str], classes: Sequence[int]) -> Arrays:
    """Images (32, 32, 3), then a uint32 label for each entry of `classes`. Files are mapped."""
    paths = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
    if not paths:
        raise DataError(
            f"{folder} has no file named {' or '.join(patterns)}; "
            "the binary version of CIFAR is needed, not the Python one"
        )
    return Arrays(str(folder), [_read_file(path, classes) for path in paths])


def _read_file(path: Path, classes: Sequence[int]) -> Row:
    width = len(classes) + _PIXELS
    try:
        size = path.stat().st_size
        if size == 0 or size % width:
            raise DataError(
                f"{path} is cut short or is another format: "
                f"its {size} bytes do not make whole records of {width}"
            )
        records = np.asarray(np.memmap(path, np.uint8, "r")).reshape(-1, width)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error}") from None
    labels = [records[:, position].astype(np.uint32) for position in range(len(classes))]
    for column, count in zip(labels, classes, strict=True):
        if column.max() >= count:
            raise DataError(
                f"{path} is damaged: record {column.argmax()} has the label {column.max()}, "
                f"but there are {count} classes"
            )
    return records[:, len(classes) :].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), *labels


def read_pickled_cifar(path: Path, label_keys: Sequence[str]) -> Row:
    """Images (32, 32, 3), then the labels under each key. The pickle is scanned, and never run.

    The pixels are its longest string, and a list of labels is the numbers that follow its key.
    """
    labels: dict[str, list[int]] = {key: [] for key in label_keys}
    pixels, current = b"", None
    try:
        for opcode, value, _ in pickletools.genops(read_bytes(path, _LARGEST_PICKLE)):
            if isinstance(value, str | bytes | bytearray) and opcode.name != "GLOBAL":
                text = value.encode("latin-1") if isinstance(value, str) else bytes(value)
                pixels = max(pixels, text, key=len)
                # Under protocol 2, Python 3 spells bytes as a string and then its encoding.
                if text != b"latin1":
                    current = labels.get(text[:20].decode("latin-1"))
            elif current is not None and isinstance(value, int) and "INT" in opcode.name:
                current.append(value)
        columns = [np.array(found, np.int64) for found in labels.values()]
    except (ValueError, OverflowError, DeprecationWarning) as error:
        raise DataError(
            f"{path} is cut short, or is not the Python version of CIFAR: {shortened(str(error))}"
        ) from None
    for key, column in zip(labels, columns, strict=True):
        if len(column) * _PIXELS != len(pixels) or not len(column):
            raise DataError(f"{path} has {len(column)} {key} for {len(pixels)} bytes of images")
    return np.frombuffer(pixels, np.uint8).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), *columns
