"""Random numbers for transforms, which depend on the row and not on who works on it or when."""

import random
import threading
import zlib
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


class _Row(threading.local):
    key: int | None = None
    generators: dict[str, random.Random] | None = None


_row = _Row()
_outside_pipelines = random.Random()


def reseed(seed: int) -> None:
    """Start the draws over: those of the current row if there is one, else those outside."""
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
