"""Object code on disk. Any fault here costs only the time to compile again."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from gradloom.compiler.notices import notice
from gradloom.runtime.files import write_atomically

_DIGEST_BYTES = 32


class DiskCache:
    """An entry is a digest of its key and its content, then the content."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, key: str) -> bytes | None:
        with suppress(OSError), (self._folder / key).open("rb") as file:
            # Entries are executed, so one that another user could have written is not trusted.
            status = os.fstat(file.fileno())
            if status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o002:
                return None
            digest, content = file.read(_DIGEST_BYTES), file.read()
            return content if digest == _digest(key, content) else None
        return None

    def put(self, key: str, content: bytes) -> None:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            entry = _digest(key, content) + content
            write_atomically(self._folder / key, entry, durable=False, mode=0o600)
        except OSError as error:
            notice(f"kernels are not cached, because of {self._folder}: {error.strerror}")


def _digest(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()
