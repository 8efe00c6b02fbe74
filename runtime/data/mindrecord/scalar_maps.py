"""A record's scalars, which are one MessagePack map of numbers and strings."""

from collections.abc import Mapping
from typing import Any

import msgpack

_SCALARS = {int, float, str}


def pack_scalars(values: Mapping[str, int | float | str]) -> bytes:
    return bytes(msgpack.packb(values))


def unpack_scalars(data: bytes) -> dict[str, Any]:
    """Damage raises a `ValueError`."""
    values = msgpack.unpackb(data)
    if type(values) is not dict or not _SCALARS.issuperset(map(type, values.values())):
        raise ValueError("its scalars are not a map of numbers and strings")
    return values
