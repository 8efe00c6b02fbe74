"""The version of MindSpore that a project's files ask for. They are read as text."""

import codecs
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gradloom.frontends.mindspore._core.release.evidence import Evidence, Strength
from gradloom.frontends.mindspore._core.release.user_code import read_file, shown_path

_FILES = (
    *("requirements*.txt", "requirements/*.txt", "environment*.yml", "environment*.yaml"),
    *("pyproject.toml", "setup.py", "setup.cfg", "Pipfile"),
)
_ROOT_MARKS = (".git", ".hg", "pyproject.toml", "setup.py", "setup.cfg")
_LEVELS_WITHOUT_ROOT = 3
_BOUND = r"(===?|[<>~!]=|[<>=^~])?\s*v?(\d{1,4}(?:\.\d{1,9})*)"
_PIN = re.compile(
    rf"""(?<![\w.-]) mindspore (?:[-_](?:gpu|ascend|cpu|dev|cuda\d*))? (?:
        -(?P<wheel>\d{{1,4}}\.\d{{1,9}})[\w.]*-
        | (?:\[[^]]*\])? \s* (?: =\s*(?:\{{.*?version\s*=\s*)?["'] | \(?\s*(?=[<>=~!]) )
          (?P<bounds>(?:{_BOUND}[\w.*]*\s*,?\s*)+)
    )""",
    re.VERBOSE | re.IGNORECASE,
)


def pins_for(folder: Path) -> list[Evidence]:
    """Those of the nearest folder that has any, from a script's own up to its project's root."""
    for place in _project_folders(folder):
        files = [file for pattern in _FILES for file in sorted(place.glob(pattern))]
        if found := [pin for file in files for pin in _pins_in(file)]:
            return found
    return []


def _project_folders(folder: Path) -> list[Path]:
    shared = {Path(os.path.expanduser("~")), Path(tempfile.gettempdir()), Path(folder.anchor)}
    folders: list[Path] = []
    for place in (folder, *folder.parents):
        if folders and place in shared:
            break
        folders.append(place)
        if any(os.path.exists(place / mark) for mark in _ROOT_MARKS):
            return folders
    return folders[:_LEVELS_WITHOUT_ROOT]


def _pins_in(file: Path) -> Iterator[Evidence]:
    data = read_file(file)
    # `pip freeze > requirements.txt` writes UTF-16 in PowerShell.
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if wide else "utf-8-sig", "replace")
    for number, line in enumerate(text.splitlines(), 1):
        for pin in _PIN.finditer(line.partition("#")[0]):
            if major := _only_major(pin["wheel"] or pin["bounds"]):
                subject = re.sub(r"""["'{]""", "", pin[0]).strip(" ,-")
                reason = f"{shown_path(file)}:{number} pins {subject}"
                yield Evidence(major, Strength.PINNED, subject, reason)


def _only_major(bounds: str) -> int | None:
    """None if the bounds admit both 1.x and 2.x, as `>=1.8` does, or neither."""
    majors = {1, 2}
    for operator, digits in re.findall(rf"{_BOUND}[\w.*]*", bounds):
        major, *rest = map(int, digits.split("."))
        if operator in ("<", "<="):
            if major < 2 or (operator == "<" and major == 2 and not any(rest)):
                majors.discard(2)
        elif operator in (">", ">="):
            if major >= 2:
                majors.discard(1)
        elif operator != "!=":
            majors.discard(1 if major >= 2 else 2)
    return majors.pop() if len(majors) == 1 else None
