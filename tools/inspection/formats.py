"""Tells what kind of file a path is. Content decides, since CNTK users name models anything."""

import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path

from gradloom.compiler.errors import GradloomError


class Format(Enum):
    DUMP = "a folder"
    IR = "IR text"
    CHECKPOINT = "a MindSpore checkpoint"
    MODEL = "a CNTK model"
    TRAINER_STATE = "a CNTK Trainer's state"


_BEGINNINGS = {
    Format.IR: rb"(\xef\xbb\xbf)?(\s|//.*+)*+(gradloom-ir\s|graph\s*@)",
    # The first entry's tag and length, then the tag of its name.
    Format.CHECKPOINT: rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x0a",
    # A dictionary's version and first entry, or the mark of one over 2 GB, or of CNTK 1.
    Format.MODEL: rb"\x08[\x01\x02]\x12|ktnc|B\0C\0N\0",
    Format.TRAINER_STATE: rb"(?s)PK\x03\x04.{26}state\.json",
}
_SUFFIXES = {
    ".ir": Format.IR,
    ".ckpt": Format.CHECKPOINT,
    ".model": Format.MODEL,
    ".dnn": Format.MODEL,
    ".cmf": Format.MODEL,
    ".ckp": Format.TRAINER_STATE,
}
_HEAD_BYTES = 1 << 16


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GradloomError(f"cannot read {error.filename or path}: {error.strerror}") from None


def require_other_file(output: Path, source: Path) -> None:
    if output.resolve() == source.resolve():
        raise GradloomError(f"writing {output} would replace the file that is being read")
    if output.is_dir():
        raise GradloomError(f"cannot write {output}: it is a folder")


def format_of(path: Path) -> Format:
    with reading(path):
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            return Format.DUMP
        if not stat.S_ISREG(mode):
            raise GradloomError(f"{path} is not a regular file")
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    if not head:
        raise GradloomError(f"{path} is empty")
    if head.startswith(b"version https://git-lfs"):
        raise GradloomError(f"{path} is a Git LFS pointer; fetch the file with `git lfs pull`")
    found = [format for format, pattern in _BEGINNINGS.items() if re.match(pattern, head)]
    # CNTK's own trainer state begins as a model does. In other cases where the content does not
    # tell, the reader that the suffix names can say best what is wrong.
    if path.suffix in _SUFFIXES and (not found or path.suffix == ".ckp"):
        return _SUFFIXES[path.suffix]
    if not found:
        raise GradloomError(f"{path} is not IR text, a MindSpore checkpoint or a CNTK model")
    return found[0]
