"""The lines of the script that nodes were made by."""

import tokenize
from collections.abc import Collection
from pathlib import Path

from gradloom.compiler.ir import Location
from gradloom.tools.inspection.page.picture import Record

_CONTEXT = 2
_LONGEST_LINE = 300


class Sources:
    """Pages get passed on, so files go by their bare names and give only the lines in question."""

    def __init__(self) -> None:
        self._lines: dict[str, set[int]] = {}

    def add(self, location: Location) -> Record:
        self._lines.setdefault(location.file, set()).add(location.line)
        file = list(self._lines).index(location.file)
        return {"file": file, "line": location.line, "scope": location.scope}

    def files(self) -> list[Record]:
        return [
            {"name": Path(file).name, "lines": _around(Path(file), numbers)}
            for file, numbers in self._lines.items()
        ]


def _around(path: Path, numbers: Collection[int]) -> dict[int, str]:
    wanted = {n + offset for n in numbers for offset in range(-_CONTEXT, _CONTEXT + 1)}
    lines = enumerate(_script(path), 1)
    return {number: line.rstrip()[:_LONGEST_LINE] for number, line in lines if number in wanted}


def _script(path: Path) -> list[str]:
    """An IR file may name any path, and must not get what is not a script copied into a page."""
    try:
        if path.suffix != ".py" or not path.is_file():
            return []
        with tokenize.open(path) as file:
            return file.readlines()
    except (OSError, SyntaxError, ValueError):
        return []
