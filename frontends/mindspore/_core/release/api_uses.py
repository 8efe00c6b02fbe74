"""The names of MindSpore that a piece of source relies on, and the modules that it imports."""

import ast
import builtins
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

_ASKS_THE_RELEASE = re.compile(r"(?i)version|^(hasattr|getattr|find_spec|signature)$|(^|_)ms_?v?\d")
_MISSING_NAME_ERRORS = {"ImportError", "ModuleNotFoundError", "AttributeError", "TypeError"}
_ANY_ERROR = {"Exception", "BaseException"}
_LONGEST_PROBE = 3
"""Statements. A longer block that catches every error is guarding work, not trying a name."""
_CLASSES = (".Model", ".Tensor")
"""Those whose methods are recorded."""


class ModuleImport(NamedTuple):
    name: str
    level: int
    """How many dots it starts with."""


class UseFinder(ast.NodeVisitor):
    """Follows aliases in the order of the source, and passes over code that probes.

    Each step of a dotted name is noted where it is written. So `jit`, imported under a `try`, is
    no evidence where it is called, while `ms.jit` is, however `ms` was imported.
    """

    packages = frozenset({"mindspore"})
    """Those whose names are followed."""

    def __init__(self) -> None:
        self.uses: dict[str, int] = {}
        """Each name's first line."""
        self.imports: list[ModuleImport] = []
        self._aliases: dict[str, str | None] = {}
        self._starred: list[str] = []
        """Modules imported with `*`. With several, a bare name's source is unknown."""
        self._answers: set[str] = set()
        """Variables and functions that hold the answer to a probe."""
        self._probing = False

    def _note(self, name: str, line: int) -> str:
        if not self._probing:
            self.uses.setdefault(name, line)
        return name

    def _bind(self, variable: str, name: str | None) -> None:
        is_one_of_two = self._probing and self._aliases.get(variable, name) != name
        self._aliases[variable] = None if is_one_of_two else name

    def _import(self, name: str, line: int, level: int = 0) -> bool:
        """Whether its names are followed."""
        parts = name.split(".")
        if level or parts[0] not in self.packages:
            if not self._probing:
                self.imports.append(ModuleImport(name, level))
            return False
        for count in range(2, len(parts) + 1):
            self._note(".".join(parts[:count]), line)
        return True

    def visit_Import(self, node: ast.Import) -> None:
        for item in node.names:
            name = item.name if item.asname else item.name.partition(".")[0]
            self._bind(item.asname or name, name if self._import(item.name, item.lineno) else None)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        for item in node.names:
            name = f"{node.module or ''}.{item.name}".strip(".*")
            is_api = self._import(name, item.lineno, node.level)
            if item.name != "*":
                self._bind(item.asname or item.name, name if is_api else None)
            elif is_api:
                self._starred.append(name)
            else:
                self._starred.clear()  # A bare name may now be that module's.

    # An expression's visit gives the name of MindSpore's that it stands for, if any.

    def visit_Constant(self, node: ast.Constant) -> None:
        pass

    def visit_Name(self, node: ast.Name) -> str | None:
        if not isinstance(node.ctx, ast.Load):
            self._bind(node.id, None)
        elif len(self._starred) == 1 and not (
            node.id in self._aliases or hasattr(builtins, node.id)
        ):
            return self._note(f"{self._starred[0]}.{node.id}", node.lineno)
        return self._aliases.get(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> str | None:
        owner = self.visit(node.value)
        if owner and isinstance(node.ctx, ast.Load):
            return self._note(f"{owner}.{node.attr}", node.lineno)
        return None

    def visit_Call(self, node: ast.Call) -> str | None:
        callee: str | None = self.visit(node.func)
        self._visit_all(node.args)
        for keyword in node.keywords:
            if callee and keyword.arg:
                self._note(f"{callee}.{keyword.arg}=", keyword.lineno)
            self.visit(keyword.value)
        return callee if callee and callee.endswith(_CLASSES) else None

    def visit_Assign(self, node: ast.Assign) -> None:
        name = self.visit(node.value)
        for target in node.targets:
            if not isinstance(target, ast.Name):
                self.visit(target)
                continue
            self._bind(target.id, name)
            if self._probing or self._is_answer(node.value):
                self._answers.add(target.id)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self._visit_all(node.decorator_list)
        self._bind(node.name, None)
        with self._scope():
            self._visit_all([node.args, *node.body])
        last = node.body[-1]
        if isinstance(last, ast.Return) and last.value and self._is_answer(last.value):
            self._answers.add(node.name)

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> None:
        self.visit_FunctionDef(node)

    def visit_Lambda(self, node: ast.Lambda) -> None:
        with self._scope():
            self._visit_all([node.args, node.body])

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        with self._scope():
            self.generic_visit(node)
        self._bind(node.name, None)

    def visit_arg(self, node: ast.arg) -> None:
        self._aliases[node.arg] = None

    def visit_If(self, node: ast.If) -> None:
        self._visit_branches(node, self._asks(node.test), node.body)

    def visit_IfExp(self, node: ast.IfExp) -> None:
        self._visit_branches(node, self._asks(node.test))

    def visit_BoolOp(self, node: ast.BoolOp) -> None:
        self._visit_branches(node, self._asks(node.values[0]))

    def visit_Try(self, node: ast.Try) -> None:
        caught = [x.type or ast.Name("Exception") for x in node.handlers if not _gives_up(x.body)]
        self._visit_branches(node, _tries_names(node.body, caught), node.body)

    def visit_With(self, node: ast.With) -> None:
        managers = [x.context_expr for x in node.items]
        caught = [x for x in managers if {"suppress", "raises"} & set(_identifiers(x))]
        self._visit_branches(node, _tries_names(node.body, caught))

    def _visit_branches(self, node: ast.AST, probes: bool, body: Sequence[ast.stmt] = ()) -> None:
        if not probes:
            self.generic_visit(node)
            return
        before, self._probing = self._probing, True
        self.generic_visit(node)
        # After a branch that returns, the rest of the function is the other branch.
        self._probing = before or (bool(body) and isinstance(body[-1], ast.Return))

    def _visit_all(self, nodes: Iterable[ast.AST]) -> None:
        for node in nodes:
            self.visit(node)

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outer = self._aliases, self._answers, self._probing
        self._aliases, self._answers = dict(self._aliases), set(self._answers)
        yield
        self._aliases, self._answers, self._probing = outer

    def _asks(self, test: ast.expr) -> bool:
        return any(x in self._answers or _ASKS_THE_RELEASE.search(x) for x in _identifiers(test))

    def _is_answer(self, value: ast.expr) -> bool:
        """Of calls, only the likes of `hasattr(...)` and `ms.__version__.split(".")` are."""
        if isinstance(value, ast.Call):
            return self._asks(value.func) or "__version__" in _identifiers(value)
        return self._asks(value)


def _identifiers(node: ast.AST) -> Iterator[str]:
    for part in ast.walk(node):
        if isinstance(part, ast.Name):
            yield part.id
        elif isinstance(part, ast.Attribute):
            yield part.attr


def _gives_up(handler: list[ast.stmt]) -> bool:
    return isinstance(handler[-1], ast.Raise)


def _tries_names(body: list[ast.stmt], caught: list[ast.expr]) -> bool:
    errors = {name for kind in caught for name in _identifiers(kind)}
    imports = any(isinstance(x, ast.Import | ast.ImportFrom) for x in body)
    is_short = len(body) <= _LONGEST_PROBE
    return bool(errors & _MISSING_NAME_ERRORS or (errors & _ANY_ERROR and (imports or is_short)))
