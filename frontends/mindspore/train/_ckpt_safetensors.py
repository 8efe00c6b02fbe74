"""The `.safetensors` file, with the metadata that MindSpore gives it."""

import io
import tempfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.errors import shortened
from gradloom.compiler.ir import Array, DType
from gradloom.frontends.mindspore.train._ckpt_format import CheckpointError
from gradloom.runtime.state.served import ServedState
from gradloom.runtime.system.files import atomic_writer

_CHECKSUM = "crc_num"
_MOST_ZEROS = 1 << 28


def write(
    path: Path,
    entries: Iterable[tuple[str, Array | str | ServedState]],
    when_written: Callable[[int], None] = lambda checksum: None,
    *,
    with_checksum: bool = False,
) -> None:
    """`when_written` is given the file's CRC-32, just before the file takes its name."""
    from safetensors import SafetensorError
    from safetensors.numpy import save

    arrays = {name: _whole(path, name, value) for name, value in entries}
    metadata = {"format": "ms"} | ({_CHECKSUM: str(_checksum(arrays))} if with_checksum else {})
    try:
        data = save(arrays, metadata)
        with atomic_writer(path) as file:
            file.write(data)
            file.flush()
            when_written(zlib.crc32(data))
    except SafetensorError as error:
        raise CheckpointError(f"cannot write {path}: {shortened(str(error))}") from None
    except OSError as error:
        raise CheckpointError(f"cannot write {path}: {error.strerror}") from None


def _whole(path: Path, name: str, value: Array | str | ServedState) -> Array:
    if isinstance(value, str):
        raise CheckpointError(f"cannot write {path}: '{name}' is text, which only a .ckpt holds")
    whole = np.concatenate(list(value.pieces())) if isinstance(value, ServedState) else value
    return np.asarray(whole, order="C")


def _checksum(arrays: Mapping[str, Array]) -> int:
    checksum = 0
    for name, array in sorted(arrays.items()):
        # MindSpore calls `bytes` on the array, which takes a lone integer for a count of zeros.
        is_count = not array.ndim and array.dtype.kind in "iu" and 0 <= array <= _MOST_ZEROS
        data = bytes(int(array)) if is_count else array.tobytes()
        checksum = zlib.crc32(data, zlib.crc32(name.encode(), checksum))
    return checksum


def read(source: Path | io.BytesIO) -> dict[str, Array]:
    if isinstance(source, Path):
        return _read(source, str(source))
    with tempfile.NamedTemporaryFile() as file:
        file.write(source.getbuffer())
        file.flush()
        return _read(Path(file.name), "the checkpoint in memory")


def _read(path: Path, shown: str) -> dict[str, Array]:
    from safetensors import SafetensorError, safe_open

    try:
        path.open("rb").close()  # The library's own errors do not say why a file cannot be opened.
        with safe_open(path, "numpy") as file:
            arrays = {name: _tensor(file, name, shown) for name in file.keys()}  # noqa: SIM118
            checksum = (file.metadata() or {}).get(_CHECKSUM)
    except OSError as error:
        raise CheckpointError(f"cannot read {shown}: {error.strerror or error}") from None
    except SafetensorError as error:
        reason = f"is cut short, or is no safetensors file: {shortened(str(error))}"
        raise CheckpointError(f"{shown} {reason}") from None
    if checksum is not None and checksum != str(_checksum(arrays)):
        raise CheckpointError(f"{shown} is damaged: its checksum does not match")
    if not arrays:
        raise CheckpointError(f"{shown} holds no parameters")
    return arrays


def _tensor(file: Any, name: str, shown: str) -> Array:
    kind = file.get_slice(name).get_dtype()
    if kind not in DType.__members__:  # The format's names for element types are the IR's.
        raise CheckpointError(f"{shown} has {name!r:.200} of the unsupported type {kind}")
    dtype = DType[kind].numpy  # For bfloat16, this also makes NumPy know the type.
    return np.asarray(file.get_tensor(name), dtype)
