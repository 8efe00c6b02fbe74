"""Writing a file so that a reader, or a crash, sees all of it or none."""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_TEMPORARY = re.compile(r"\..*\.[0-9a-f]{12}\.part")
_ABANDONED_SECONDS = 24 * 3600


def temporary_beside(path: Path) -> Path:
    """A new name, of the kind that later writers clear away if it is abandoned."""
    return path.with_name(f".{path.name[:50]}.{secrets.token_hex(6)}.part")


@contextmanager
def atomic_writer(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Replaces `path` when the block ends without error. `durable` also waits for the disk."""
    temporary = temporary_beside(path)
    try:
        with temporary.open("xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()
    if durable:
        _settle(path.parent)


def _settle(folder: Path) -> None:
    """Make the new name outlast a power cut, and remove what killed writers left long ago."""
    # Some file systems cannot sync a folder, and some folders cannot be listed.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    with suppress(OSError):
        for name in filter(_TEMPORARY.fullmatch, os.listdir(folder)):
            if (folder / name).stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                (folder / name).unlink()


def write_atomically(
    path: Path, data: bytes, *, durable: bool = True, mode: int | None = None
) -> None:
    with atomic_writer(path, durable=durable) as file:
        if mode is not None:
            os.fchmod(file.fileno(), mode)
        file.write(data)
