"""Writing a file so that a reader, or a crash, sees all of it or none."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_writer(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Replaces `path` when the block ends without error. `durable` also waits for the disk."""
    temporary = path.with_name(f".{path.name[:50]}.{secrets.token_hex(6)}.part")
    try:
        with temporary.open("xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(
    path: Path, data: bytes, *, durable: bool = True, mode: int | None = None
) -> None:
    with atomic_writer(path, durable=durable) as file:
        if mode is not None:
            os.fchmod(file.fileno(), mode)
        file.write(data)
