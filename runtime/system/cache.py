"""Object code on disk. Any fault here costs only the time to compile again."""

import hashlib
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from gradloom.compiler.errors import notice
from gradloom.runtime.system import settings
from gradloom.runtime.system.files import write_atomically

_DIGEST_BYTES = 32
_OURS = re.compile(r"[a-z][0-9a-f]{40}|\.[a-z][0-9a-f]{40}\.[0-9a-f]+\.part")
_STAMP_SECONDS = 3600
"""An entry's time says when it was last used, to within this."""
_unmeasured: dict[Path, int] = {}


class DiskCache:
    """An entry is a digest of its key and its content, then the content."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, key: str) -> bytes | None:
        with suppress(OSError), (self._folder / key).open("rb") as file:
            # Entries are executed, so one that another user could have written is not trusted.
            status = os.fstat(file.fileno())
            if status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o022:
                return None
            digest, content = file.read(_DIGEST_BYTES), file.read()
            if digest == _digest(key, content):
                if status.st_mtime < time.time() - _STAMP_SECONDS:
                    with suppress(OSError):
                        os.utime(file.fileno())
                return content
        return None

    def put(self, key: str, content: bytes) -> None:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            entry = _digest(key, content) + content
            write_atomically(self._folder / key, entry, durable=False, mode=0o600)
            self._note_growth(-(-len(entry) // 4096) * 4096)
        except OSError as error:
            notice(f"kernels are not cached, because of {self._folder}: {error.strerror}")

    def _note_growth(self, nbytes: int) -> None:
        """The folder is measured at a process's first write, and after each tenth of the bound."""
        bound = settings.current().cache_bytes
        _unmeasured[self._folder] = _unmeasured.get(self._folder, bound) + nbytes
        if _unmeasured[self._folder] > bound // 10:
            _unmeasured[self._folder] = 0
            self._shrink(bound - bound // 10)

    def _shrink(self, nbytes: int) -> None:
        """Remove the entries that were used longest ago. Files that are not ours are left alone."""
        entries = []
        for name in filter(_OURS.fullmatch, os.listdir(self._folder)):
            with suppress(FileNotFoundError):
                status = os.stat(self._folder / name)
                entries.append((status.st_mtime, status.st_blocks * 512, name))
        for _, size, name in sorted(entries, reverse=True):
            if (nbytes := nbytes - size) < 0:
                (self._folder / name).unlink(missing_ok=True)


def _digest(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()
