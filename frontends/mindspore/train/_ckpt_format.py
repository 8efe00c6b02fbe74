"""The `.ckpt` file: a protobuf message with an entry for each named tensor."""

import functools
import itertools
import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.errors import GradloomError, shortened
from gradloom.compiler.ir import Array, DType, TensorType
from gradloom.frontends.common.tracing.deferred import Deferred
from gradloom.frontends.common.training.messages import message_class
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore.train._ckpt_pieces import OpenCheckpoint
from gradloom.runtime.state.served import PIECE_BYTES, ServedState
from gradloom.runtime.system.files import atomic_writer

_LARGEST_ENTRY = 512 << 20
"""Bytes. A larger tensor is split over entries of one name, as a message is limited to 2 GB."""
_TEXT = "str"
_CHECKSUM_MARK, _CHECKSUM_BYTES = b"crc_num", 10


class CheckpointError(GradloomError, ValueError):
    """A checkpoint cannot be read or written."""


@functools.cache
def _message_class() -> Any:
    layout = {
        "Tensor": {1: "dims int64*", 2: "type string", 3: "content bytes"},
        "Entry": {1: "name string", 2: "tensor Tensor"},
        "Checkpoint": {1: "entries Entry*"},
    }
    return message_class("Checkpoint", layout)


def write(
    path: Path,
    entries: Iterable[tuple[str, Array | str | ServedState]],
    when_written: Callable[[int], None] = lambda checksum: None,
    *,
    with_checksum: bool = False,
) -> None:
    """Messages concatenate, so one tensor, or one piece of a served table, is in memory at once.

    `when_written` is given the file's CRC-32, just before the file takes its name.
    """
    checksum = 0
    try:
        with atomic_writer(path) as file:
            for name, value in entries:
                for tensor in _tensors(value):
                    message = _message_class()(entries=[{"name": name, "tensor": tensor}])
                    file.write(data := message.SerializeToString())
                    checksum = zlib.crc32(data, checksum)
            if with_checksum:
                file.write(trailer := _CHECKSUM_MARK + checksum.to_bytes(_CHECKSUM_BYTES))
                checksum = zlib.crc32(trailer, checksum)
            file.flush()
            when_written(checksum)
    except OSError as error:
        raise CheckpointError(f"cannot write {path}: {error.strerror}") from None


def _tensors(value: Array | str | ServedState) -> Iterator[dict[str, Any]]:
    for piece in value.pieces() if isinstance(value, ServedState) else [value]:
        dims, kind, data = _encoded(piece)
        dims = value.type.shape if isinstance(value, ServedState) else dims
        for start in range(0, max(len(data), 1), _LARGEST_ENTRY):
            yield {"dims": dims, "type": kind, "content": data[start : start + _LARGEST_ENTRY]}


def _encoded(value: Array | str) -> tuple[tuple[int, ...], str, bytes]:
    if isinstance(value, str):
        return (1,), _TEXT, (value or "\0").encode("utf-32-le")  # As NumPy holds a string.
    data = value.astype(value.dtype.newbyteorder("<"), copy=False).tobytes()
    return value.shape, mstype._of(DType.of(value.dtype))._name, data


def read(path: Path) -> dict[str, Array | str]:
    values = {}
    for name, entries in itertools.groupby(_entries(path), lambda entry: entry.name):
        if isinstance(name, bytes):  # How protobuf gives a string that is not UTF-8.
            raise CheckpointError(f"{path} is damaged: the name {name!r:.200} is not text")
        tensors = [entry.tensor for entry in entries]
        try:
            values[name] = _decoded(tensors)
        except ValueError as error:
            problem = shortened(f"the entry {name!r} {error}")
            raise CheckpointError(f"{path} is damaged: {problem}") from None
    if not values:
        raise CheckpointError(f"{path} holds no parameters, or is not a MindSpore checkpoint")
    return values


def _entries(path: Path) -> Iterator[Any]:
    """One at a time, so that the file is not in memory twice."""
    from google.protobuf.message import DecodeError

    try:
        file = OpenCheckpoint(path)
        for part in file.parts(_verified_size(path, file)):
            yield from _message_class().FromString(file.read(part)).entries
    except OSError as error:
        raise CheckpointError(f"cannot read {path}: {error.strerror}") from None
    except CheckpointError:
        raise
    except (DecodeError, ValueError):
        raise CheckpointError(f"{path} is cut short, or is not a MindSpore checkpoint") from None


def read_lazily(path: Path) -> Mapping[str, Array | str | Deferred]:
    """Leaves large tensors in the file. One with a checksum or a fault is left to `read`."""
    from google.protobuf.message import DecodeError

    try:
        file = OpenCheckpoint(path)
        found = [
            (_message_class().FromString(x.outline).entries[0], x.content) for x in file.entries()
        ]
        values = {
            name: _lazily(file, *zip(*parts, strict=True))
            for name, parts in itertools.groupby(found, lambda pair: pair[0].name)
        }
    except (OSError, ValueError, DecodeError):
        return read(path)
    return values if values and all(isinstance(name, str) for name in values) else read(path)


def _lazily(
    file: OpenCheckpoint, entries: Sequence[Any], contents: Sequence[range]
) -> Array | str | Deferred:
    tensor, nbytes = entries[0].tensor, sum(map(len, contents))
    known = mstype._BY_NAME.get(tensor.type)
    if nbytes > PIECE_BYTES and known and known._element and min(tensor.dims, default=0) > 0:
        type = TensorType(known._element, tuple(tensor.dims))
        if type.nbytes == nbytes:
            return Deferred(type, functools.partial(file.pieces, type, list(contents)))
    for entry, content in zip(entries, contents, strict=True):
        entry.tensor.content = file.read(content)
    return _decoded([entry.tensor for entry in entries])


def _verified_size(path: Path, file: OpenCheckpoint) -> int:
    """Without the checksum, if there is one."""
    size = max(file.size - len(_CHECKSUM_MARK) - _CHECKSUM_BYTES, 0)
    trailer, checksum = file.read(range(size, file.size)), 0
    if trailer[:-_CHECKSUM_BYTES] != _CHECKSUM_MARK:
        return file.size
    for start in range(0, size, PIECE_BYTES):
        checksum = zlib.crc32(file.read(range(start, min(start + PIECE_BYTES, size))), checksum)
    if checksum != int.from_bytes(trailer[-_CHECKSUM_BYTES:]):
        raise CheckpointError(f"{path} is damaged: its checksum does not match")
    return size


def _decoded(parts: list[Any]) -> Array | str:
    kind, shape = parts[0].type, tuple(parts[0].dims)
    data = b"".join(part.content for part in parts)
    if kind == _TEXT:
        return data.decode("utf-32-le").rstrip("\0")
    known = mstype._BY_NAME.get(kind)
    if known is None or known._element is None:
        raise ValueError(f"has the unknown type {kind!r}")
    dtype = known._element.numpy
    if shape == (0,) and data:
        shape = ()  # How MindSpore 1.0 writes a scalar.
    if min(shape, default=0) < 0 or len(data) != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"has {len(data)} bytes, which is not a {kind} tensor of {list(shape)}")
    return np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype, copy=False).reshape(shape)
