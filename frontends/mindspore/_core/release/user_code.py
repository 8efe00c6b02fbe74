"""Finds and reads the user's program: the running code, and the local modules that it imports."""

import ast
import linecache
import os
import re
import sys
import sysconfig
import traceback
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from gradloom.frontends.mindspore._core.release.api_uses import ModuleImport, UseFinder

MAX_FILES = 100
MAX_BYTES = 500_000
"""Of one file. It also ends the search, nearest imports first, once so much has been read."""
_NEVER_LOCAL = {"mindspore", "cntk", "gradloom", *sys.builtin_module_names}


def read_file(file: Path) -> bytes:
    """Empty for one that is too large, cannot be read, or is a pipe or the like."""
    try:
        return file.read_bytes() if file.is_file() and file.stat().st_size <= MAX_BYTES else b""
    except OSError:
        return b""


def shown_path(file: Path) -> str:
    return str(file).removeprefix(os.path.join(os.path.realpath(os.curdir), ""))


@cache
def _installed_folders() -> tuple[Path, ...]:
    gradloom = Path(__file__).parents[4]
    ours = [gradloom / name for name in ("compiler", "runtime", "frontends", "tools")]
    pythons = [Path(sysconfig.get_path(name)) for name in ("stdlib", "scripts")]
    return tuple(folder.resolve() for folder in ours + pythons)


def _is_local(path: Path) -> bool:
    if {"site-packages", "dist-packages"} & set(path.parts):
        return False
    return not any(path.is_relative_to(folder) for folder in _installed_folders())


def _real(path: str) -> Path:
    return Path(os.path.realpath(path))


def main_file() -> Path | None:
    # A worker of multiprocessing loads the main script under another name.
    for name in ("__main__", "__mp_main__"):
        if file := getattr(sys.modules.get(name), "__file__", None):
            return _real(file) if os.path.isfile(file) else None
    if sys.argv[:1] == ["-m"] and len(sys.argv) < len(sys.orig_argv):
        # Python is still importing the packages around the module that it will run.
        name = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
        files = _module_files(f"{name}.__main__", [_real(entry) for entry in sys.path])
        return files[-1] if files else None
    return None


def running_files() -> list[Path]:
    """The main script, then the user's files on the call stack, such as a test."""
    names = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe())]
    files = [_real(name) for name in dict.fromkeys(reversed(names)) if os.path.isfile(name)]
    files = [file for file in files if _is_local(file)]
    main = main_file()
    # An installed module is the program if it is for MindSpore, and not if it is pytest.
    if main and (_is_local(main) or re.search(rb"(import|from) mindspore", read_file(main))):
        files.insert(0, main)
    return list(dict.fromkeys(files))


def running_texts() -> dict[str, str]:
    """By name, the code that has no file: a notebook's cells so far, or that of `python -c`."""
    texts = {}
    if sys.argv[:1] == ["-c"] and len(sys.argv) < len(sys.orig_argv):
        texts["<string>"] = sys.orig_argv[-len(sys.argv)]
    for frame, _ in traceback.walk_stack(sys._getframe()):
        name = frame.f_code.co_filename
        if isinstance(cells := frame.f_globals.get("_ih"), list):  # IPython's history.
            return {f"In[{number}]": cell for number, cell in enumerate(cells)}
        if not os.path.isfile(name) and (lines := linecache.getlines(name)):
            texts[name] = "".join(lines)
    return texts


def search_path(files: Sequence[Path], import_path: Sequence[str]) -> list[Path]:
    """The folders in which these files find their local modules."""
    local = [folder for folder in map(_real, import_path) if _is_local(folder)]
    return list(dict.fromkeys([*local, *map(_import_root, files)]))


def names_used(
    files: Sequence[Path], texts: dict[str, str], import_path: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Each name of MindSpore's that the code or its local imports use, with its file and line."""
    folders = search_path(files, import_path)
    waiting, seen, size = deque(files), set[Path](), 0
    cells = UseFinder()  # One cell uses what another has imported.
    for label, text in texts.items():
        yield from _read(cells, label, text)
    waiting += imported_files(cells.imports, None, folders)
    while waiting and len(seen) < MAX_FILES and size < MAX_BYTES:
        file = waiting.popleft()
        if file not in seen:
            seen.add(file)
            finder, source = UseFinder(), read_file(file)
            size += len(source)
            yield from _read(finder, shown_path(file), source)
            waiting += imported_files(finder.imports, file, folders)


def _read(finder: UseFinder, label: str, source: str | bytes) -> list[tuple[str, str]]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gives them when it runs the file.
            finder.visit(ast.parse(source))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    uses, finder.uses = finder.uses, {}
    return [(name, f"{label}:{line}") for name, line in uses.items()]


def _import_root(file: Path) -> Path:
    """The folder that holds a file's outermost package."""
    return next((x for x in file.parents if not os.path.isfile(x / "__init__.py")), file.parent)


def imported_files(
    imports: list[ModuleImport], importer: Path | None, folders: list[Path]
) -> Iterator[Path]:
    for name, level in dict.fromkeys(imports):
        if level and importer and level <= len(importer.parents):
            yield from _module_files(name or "__init__", [importer.parents[level - 1]])
        elif not level and name.partition(".")[0] not in _NEVER_LOCAL:
            for file in _module_files(name, folders):
                if _is_local(file) or (importer and _in_one_package(file, importer)):
                    yield file


def _in_one_package(file: Path, other: Path) -> bool:
    root = _import_root(other)
    return file.is_relative_to(root / other.relative_to(root).parts[0])


def _module_files(name: str, folders: Sequence[Path]) -> list[Path]:
    """The files that importing a dotted name runs, as far as its parts are modules."""
    files, places = [], list(map(str, folders))
    for part in name.split("."):
        stems = [os.path.join(place, part) for place in places]
        options = [file for stem in stems for file in (f"{stem}/__init__.py", f"{stem}.py")]
        if file := next(filter(os.path.isfile, options), None):
            files.append(Path(file))
            places = [os.path.dirname(file)] if file.endswith("/__init__.py") else []
        else:
            places = list(filter(os.path.isdir, stems))  # A namespace package, if any.
    return files
