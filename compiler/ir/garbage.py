"""Pauses Python's search for cycles, which costs much and finds little while graphs are built."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collections() -> Iterator[None]:
    """Collections would slow the passes by a third, and the parsing of a large graph by more."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
