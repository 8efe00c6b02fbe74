"""IDX files, gzipped or not, and the MNIST layout of a folder of them."""

import gzip
import math
import zlib
from collections.abc import Sequence
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.runtime.data.readers.packed import require_plausible
from gradloom.runtime.data.tables import Arrays, Row

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP_MAGIC = b"\x1f\x8b"
_MOST_AXES = 8
_CHUNK = 1 << 22


def read_idx(path: Path) -> Array:
    """The file's array, read-only. A plain file is mapped and not read."""
    try:
        with path.open("rb") as file:
            if file.peek(2)[:2] == _GZIP_MAGIC:
                with gzip.open(file) as unpacked:
                    dtype, shape = _header(path, unpacked)
                    size = math.prod(shape) * dtype.itemsize
                    require_plausible(path, path.stat().st_size, size)
                    data = _read_at_most(unpacked, size + 1)
            else:
                dtype, shape = _header(path, file)
                start = file.tell()
                data = np.asarray(np.memmap(file, np.uint8, "r"))[start:]
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {error}") from None
    except MemoryError:
        raise DataError(f"{path} does not fit in memory; unpack it, and it is mapped") from None
    expected = math.prod(shape) * dtype.itemsize
    if len(data) != expected:
        problem = f"is cut short after {len(data)}" if len(data) < expected else "has more"
        raise DataError(f"{path} should hold {expected} bytes of shape {shape}, but {problem}")
    return data.view(dtype).reshape(shape)


def _header(path: Path, file: BufferedIOBase) -> tuple[np.dtype[np.generic], tuple[int, ...]]:
    magic = file.read(4)
    if len(magic) < 4 or any(magic[:2]) or magic[2] not in _TYPES or not 0 < magic[3] <= _MOST_AXES:
        raise DataError(f"{path} is not an IDX file: it starts with {magic!r}")
    sizes = file.read(4 * magic[3])
    if len(sizes) < 4 * magic[3]:
        raise DataError(f"{path} is cut short inside its header")
    shape = tuple(np.frombuffer(sizes, ">u4").tolist())
    if 0 in shape[1:] or math.prod(shape[1:]) >= 1 << 40:
        raise DataError(f"{path} claims the impossible shape {shape}")
    return np.dtype(_TYPES[magic[2]]), shape


def _read_at_most(file: BufferedIOBase, count: int) -> Array:
    """In pieces, so that memory follows what the file holds and not what its header claims."""
    data = bytearray()
    while piece := file.read(min(count - len(data), _CHUNK)):
        data += piece
    return np.frombuffer(memoryview(data).toreadonly(), np.uint8)


def read_mnist(folder: Path, prefixes: Sequence[str]) -> Arrays:
    """Images (height, width, 1) and uint32 labels, from those of the sets that are present."""
    found = [(prefix, _find(folder, prefix, "images", 3)) for prefix in prefixes]
    parts = [_read_set(images, prefix) for prefix, images in found if images]
    if not parts:
        names = " or ".join(f"{prefix}-images-idx3-ubyte" for prefix in prefixes)
        raise DataError(f"{folder} has no file named {names}, gzipped or not")
    if len(shapes := {part[0].shape[1:3] for part in parts}) > 1:
        raise DataError(f"the image files in {folder} differ in size: {sorted(shapes)}")
    return Arrays(str(folder), parts)


def _find(folder: Path, prefix: str, kind: str, rank: int) -> Path | None:
    # Some unpackers restore the name that is stored in the archive, which has a dot.
    names = (f"{prefix}-{kind}{mark}idx{rank}-ubyte{end}" for end in ("", ".gz") for mark in "-.")
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _read_set(image_path: Path, prefix: str) -> Row:
    label_path = _find(image_path.parent, prefix, "labels", 1)
    if label_path is None:
        raise DataError(f"{image_path} has no {prefix}-labels-idx1-ubyte beside it")
    images, labels = _read_bytes(image_path, 3), _read_bytes(label_path, 1)
    if len(images) != len(labels):
        raise DataError(
            f"{image_path} has {len(images)} images, but {label_path} has {len(labels)} labels"
        )
    return images[..., np.newaxis], labels.astype(np.uint32)


def _read_bytes(path: Path, rank: int) -> Array:
    array = read_idx(path)
    if array.ndim != rank or array.dtype != np.uint8:
        raise DataError(
            f"{path} should hold bytes on {rank} axes, not {array.dtype.name}{list(array.shape)}"
        )
    return array
