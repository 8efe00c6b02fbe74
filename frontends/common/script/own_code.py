"""Tells the user's own files from Python's and from installed packages."""

import os
from functools import cache
from pathlib import Path
from types import FrameType

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def is_standard_library(file: str) -> bool:
    inside = file.startswith((_STANDARD_LIBRARY, "<frozen "))
    return inside and "site-packages" not in file


def is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("gradloom.")


def is_users(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return not (is_ours(frame) or is_standard_library(file) or _is_installed(file))


@cache
def _is_installed(file: str) -> bool:
    """`pip install --target` uses any folder, but lists there the files that it has put in it."""
    path = Path(file)
    return any(
        folder.name in ("site-packages", "dist-packages")
        or any(_lists(x, path.relative_to(folder)) for x in folder.glob("*.dist-info/RECORD"))
        for folder in path.parents
    )


def _lists(record: Path, file: Path) -> bool:
    return b"\n%s," % bytes(file) in b"\n" + record.read_bytes()
