"""Reads a project's Python files, without running them, for what they ask of other packages."""

import ast
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

from gradloom.compiler.errors import GradloomError
from gradloom.frontends.common.script.dropped_spellings import LOST, MODULES
from gradloom.frontends.mindspore._core.release import user_code
from gradloom.frontends.mindspore._core.release.api_uses import UseFinder

FRAMEWORKS = ("mindspore", "cntk", "_cntk_py")
MOST_FILES = 2000
_NOT_THE_PROJECTS = {"site-packages", "dist-packages", "node_modules", "__pycache__"}
_DATASET = "mindspore.dataset.Dataset"
_GIVE_A_DATASET = {"batch", "concat", "filter", "map", "project", "rename", "repeat", "shuffle"}


class SourceUses(UseFinder):
    """Of one file. `uses` has all that must exist, and `loads` those names that must also work."""

    packages = frozenset(x.split(".")[0] for x in (*FRAMEWORKS, *MODULES, *(x.what for x in LOST)))

    def __init__(self, file: Path) -> None:
        super().__init__()
        self.file = file
        self.loads: dict[str, int] = {}
        self.calls: list[tuple[str, ast.Call]] = []
        self.imported: dict[str, int] = {}
        """Outermost packages, each with its first line."""
        self.is_script = False
        self.fault: tuple[int, str] | None = None
        """The line and the reason, if it cannot be read."""
        self._defined: set[str] = set()
        try:
            self._read()
        except SyntaxError as error:
            self.fault = error.lineno or 1, error.msg
        except OSError as error:
            self.fault = 1, str(error.strerror)
        except (ValueError, RecursionError, MemoryError) as error:
            self.fault = 1, str(error) or "it is nested too deeply"

    def _read(self) -> None:
        if not self.file.is_file() or self.file.stat().st_size > user_code.MAX_BYTES:
            raise ValueError(f"it is not a plain file of at most {user_code.MAX_BYTES:,} bytes")
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(self.file.read_bytes())
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                self._defined.add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self._defined.add(node.id)
            self.is_script |= isinstance(node, ast.Constant) and node.value == "__main__"
        self.visit(tree)

    def _import(self, name: str, line: int, level: int = 0) -> bool:
        if not (level or self._probing):
            self.imported.setdefault(name.partition(".")[0], line)
        return super()._import(name, line, level)

    def _load(self, name: str | None, line: int) -> str | None:
        if name and not self._probing:
            self.loads.setdefault(name, line)
        return name

    def visit_Name(self, node: ast.Name) -> str | None:
        if isinstance(node.ctx, ast.Load) and node.id not in self._aliases:
            is_starred = self._starred and self._starred[0].startswith(FRAMEWORKS)
            if not is_starred or node.id in self._defined or node.id.startswith("_"):
                return None
        return self._load(super().visit_Name(node), node.lineno)

    def visit_Attribute(self, node: ast.Attribute) -> str | None:
        return self._load(super().visit_Attribute(node), node.lineno)

    def visit_Call(self, node: ast.Call) -> str | None:
        callee: str | None = self.visit(node.func)
        self._visit_all([*node.args, *node.keywords])
        if not callee:
            return None
        if not self._probing:
            self.calls.append((callee, node))
        owner, _, last = callee.rpartition(".")
        if callee.startswith("mindspore.") and callee.endswith((".Model", ".Tensor", "Dataset")):
            return callee
        return _DATASET if owner.endswith("Dataset") and last in _GIVE_A_DATASET else None


def read_project(path: Path) -> list[SourceUses]:
    """A folder's files, or a script and the local modules that it imports."""
    waiting = list(_python_files(path)) if path.is_dir() else [path]
    sources: dict[Path, SourceUses] = {}
    while waiting:
        if len(sources) + len({*waiting} - sources.keys()) > MOST_FILES:
            raise GradloomError(f"{path} has over {MOST_FILES:,} Python files; name a part of it")
        if (file := waiting.pop()) not in sources:
            sources[file] = source = SourceUses(file)
            if not path.is_dir():
                folders = user_code.search_path([path], [str(path.parent)])
                waiting += user_code.imported_files(source.imports, file, folders)
    return [sources[file] for file in sorted(sources)]


def _python_files(root: Path) -> Iterator[Path]:
    count = 0
    for folder, children, files in os.walk(root):
        is_environment = {"pyvenv.cfg", "conda-meta"} & {*files, *children} and folder != str(root)
        if is_environment or count > MOST_FILES:
            children.clear()
            continue
        children[:] = [x for x in children if x[0] != "." and x not in _NOT_THE_PROJECTS]
        found = [Path(folder, x) for x in files if x.endswith(".py") and x[0] != "."]
        count += len(found)
        yield from found
