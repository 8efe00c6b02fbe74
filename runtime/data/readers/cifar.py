"""The binary versions of CIFAR-10 and CIFAR-100."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.runtime.data.tables import Arrays, Row

_PIXELS = 3 * 32 * 32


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
