"""Random numbers for transforms, which depend on the row and not on who works on it or when."""

import hashlib
import itertools
import random
import threading
import zlib
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


class KeySequence:
    """Numbers of 64 bits, decided by a root. They seed the framework's random ops in a pipeline."""

    def __init__(self, *root: int) -> None:
        self._root, self._count = root, itertools.count()

    def take(self) -> int:
        text = repr((self._root, next(self._count))).encode()
        return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())


class _Row(threading.local):
    op_keys: KeySequence | None = None
    key: int | None = None
    generators: dict[str, random.Random] | None = None


_row = _Row()
_outside_pipelines = random.Random()
_readers = itertools.count()

worker_hooks: list[Callable[[int], None]] = []
"""Called in a forked worker before each row, to move generators that it shares with the others."""


def reseed(seed: int) -> None:
    """Start the draws over: those of the current row if there is one, else those outside."""
    global _readers
    if _row.op_keys:
        _row.op_keys = KeySequence(seed)
    else:
        _readers = itertools.count()
    if _row.key is None:
        _outside_pipelines.seed(seed)
    else:
        _row.key, _row.generators = seed, None


def call_with_key(key: int, function: Callable[[T], U], item: T) -> U:
    """Call `function`, with `key` deciding all that it gets from `generator`."""
    outer = _row.key, _row.generators
    _row.key, _row.generators = key, None
    try:
        return function(item)
    finally:
        _row.key, _row.generators = outer


def reader_number() -> int:
    """Another for each reader of a pipeline, so that random ops go on from one to the next."""
    return _row.op_keys.take() if _row.op_keys else next(_readers)


def call_with_op_keys(keys: KeySequence, function: Callable[[], U]) -> U:
    """Call `function`, with `op_key` drawing from `keys` on this thread."""
    outer, _row.op_keys = _row.op_keys, keys
    try:
        return function()
    finally:
        _row.op_keys = outer


def is_in_pipeline() -> bool:
    """Whether this thread is making rows, which must not depend on what it made before."""
    return _row.op_keys is not None


def op_key() -> int | None:
    """None outside a pipeline."""
    return _row.op_keys.take() if _row.op_keys else None


def generator(kind: str) -> random.Random:
    """The current row's generator for one kind of transform.

    Kinds are independent of each other. Under a seed, one kind draws alike in two steps of a
    pipeline, so an image and its mask can be mapped apart and still be cropped together.
    """
    if _row.key is None:
        return _outside_pipelines
    if _row.generators is None:
        _row.generators = {}
    if kind not in _row.generators:
        _row.generators[kind] = random.Random(_row.key << 32 | zlib.crc32(kind.encode()))
    return _row.generators[kind]
