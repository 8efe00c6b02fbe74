"""Sending rows of tables between ranks, in messages whose sizes depend on the data."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gradloom.compiler.ir import Array

if TYPE_CHECKING:
    from gradloom.runtime.comm.mpi import Group

stripes: list[Callable[[], Array]] = []
"""This rank's stripe of each table. Another rank may ask for it until the job ends."""
_NOTHING = np.empty(0, np.uint8)


class Request(NamedTuple):
    table: int
    stripe: Array
    """This rank's, as the asking graph has it."""
    indices: Array


def _bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def answer(group: Group, own: Request | None = None) -> Array:
    """Every rank calls this when any wants rows. Gives those of its own request."""
    asked = [_NOTHING] * group.size
    if own:
        places, owners = np.divmod(own.indices, group.size)
        chosen = [np.flatnonzero(owners == rank) for rank in range(group.size)]
        asked = [_bytes(np.append(own.table, places[x])) for x in chosen]
    replies = group.swap([_reply(message.view(np.int64), own) for message in group.swap(asked)])
    if not own:
        return _NOTHING
    row, dtype = own.stripe.shape[1:], own.stripe.dtype
    rows = np.empty((len(own.indices), *row), dtype)
    for where, reply in zip(chosen, replies, strict=True):
        rows[where] = reply.view(dtype).reshape(len(where), *row)
    return rows


def _reply(message: Array, own: Request | None) -> Array:
    if not message.size:
        return _NOTHING
    stripe = own.stripe if own and own.table == message[0] else stripes[message[0]]()
    return _bytes(np.take(stripe, message[1:], 0))


def push(group: Group, columns: Sequence[Array], to_owners: bool) -> list[list[Array]]:
    """Send indices and their rows, to their owners or to all. Gives what each rank has sent."""
    if to_owners:
        owners = columns[0] % group.size
        chosen = (np.flatnonzero(owners == rank) for rank in range(group.size))
        messages = [np.concatenate([_bytes(x[where]) for x in columns]) for where in chosen]
    else:
        messages = [np.concatenate(list(map(_bytes, columns)))] * group.size
    return [_unpacked(message, columns) for message in group.swap(messages)]


def _unpacked(message: Array, like: Sequence[Array]) -> list[Array]:
    widths = [x.itemsize * math.prod(x.shape[1:]) for x in like]
    count = message.size // sum(widths)
    parts = np.split(message, np.cumsum(widths[:-1]) * count)
    return [x.view(y.dtype).reshape(count, *y.shape[1:]) for x, y in zip(parts, like, strict=True)]
