"""The `.ckp` file: a zip archive, with no pickles.

`state.json` holds a format name, a version and a tree of plain values, in which each container and
array is a one-entry object that names its kind. Array n is `n.npy`.
"""

import io
import json
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_type, bad_usage
from gradloom.runtime.data.readers.packed import read_member, require_plausible

_FORMAT, _VERSION = "gradloom-trainer-state", 1
_MANIFEST = "state.json"


def _encoded(value: Any, arrays: list[Array]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, Mapping):
        return {"dict": [[_encoded(x, arrays) for x in item] for item in value.items()]}
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return {kind: [_encoded(x, arrays) for x in value]}
    raise bad_type(
        f"a checkpoint cannot hold a {type(value).__name__}; "
        "use numbers, strings, arrays, lists and dicts"
    )


def _decoded(value: Any, array: Callable[[int], Array]) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        return array(content)
    if kind == "dict":
        return {_decoded(key, array): _decoded(item, array) for key, item in content}
    return {"list": list, "tuple": tuple}[kind](_decoded(item, array) for item in content)


def serialized(state: Any) -> bytes:
    arrays: list[Array] = []
    manifest = {"format": _FORMAT, "version": _VERSION, "state": _encoded(state, arrays)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
    return buffer.getvalue()


def deserialized(data: bytes, name: object) -> Any:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            require_plausible(name, len(data), sum(x.file_size for x in archive.infolist()))
            unread = set(archive.namelist())

            def array(number: int) -> Array:
                # Each is used once, or a short list could name one array until memory ran out.
                unread.remove(f"{number}.npy")
                content = io.BytesIO(read_member(archive, f"{number}.npy"))
                return np.asarray(np.load(content, allow_pickle=False))

            manifest = json.loads(read_member(archive, _MANIFEST))
            if manifest["format"] != _FORMAT:
                raise KeyError("format")
            if (version := int(manifest["version"])) <= _VERSION:
                return _decoded(manifest["state"], array)
    except MemoryError:
        raise bad_usage(f"{name} is damaged, or does not fit in memory") from None
    except Exception:  # The readers of zip, JSON and .npy have a dozen kinds between them.
        raise bad_usage(
            f"{name} is damaged, or is not a trainer state that Gradloom wrote. One from CNTK "
            "cannot be resumed, but the model beside it loads with load_model or restore"
        ) from None
    raise bad_usage(f"{name} has version {version!s:.20}, and this Gradloom reads up to {_VERSION}")
