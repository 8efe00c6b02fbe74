"""Which of the names and arguments in a file the frontends lack."""

import ast
import dis
import importlib
import inspect
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from gradloom.compiler.errors import GradloomError
from gradloom.frontends.mindspore._core import run_context
from gradloom.tools.inspection.source_uses import FRAMEWORKS, SourceUses

_ABSENT: Any = object()
_UNKNOWN: Any = object()
"""A member of an object, which only running the program would show."""
_GETTERS = {
    run_context.set_context: run_context.get_context,
    run_context.set_auto_parallel_context: run_context.get_auto_parallel_context,
    run_context.set_ps_context: run_context.get_ps_context,
}


class ApiGaps:
    """For one release. The frontends must be importable by their originals' names."""

    def __init__(self) -> None:
        self._found: dict[str, Any] = {}

    def in_source(self, source: SourceUses) -> dict[str, int]:
        """Each with its first line. A name that only refuses may be imported, but not used."""
        gaps = [(line, x) for x, line in source.uses.items() if self._find(x) is _ABSENT]
        gaps += [(line, x) for x, line in source.loads.items() if _only_refuses(self._find(x))]
        for name, call in source.calls:
            gaps += _refused_arguments(name, self._find(name), call)
        return {name: line for line, name in sorted(gaps, reverse=True)}

    def _find(self, path: str) -> Any:
        if path not in self._found:
            self._found[path] = (
                self._look_up(path) if path.split(".")[0] in FRAMEWORKS else _UNKNOWN
            )
        return self._found[path]

    def _look_up(self, path: str) -> Any:
        parent, _, last = path.rpartition(".")
        if not parent:
            return _module(path)
        # A package may have a function and a module of one name.
        owners = [self._find(parent), _module(parent)]
        owners = [x for x in owners if inspect.ismodule(x) or inspect.isclass(x)]
        if not owners or _only_refuses(owners[0]):
            return _UNKNOWN
        for owner in owners:
            with suppress(AttributeError, GradloomError):
                return getattr(owner, last)
        return _UNKNOWN if inspect.isclass(owners[0]) and last[0] == "_" else _module(path)


def _module(path: str) -> Any:
    try:
        return importlib.import_module(path)
    except (ImportError, AttributeError, GradloomError):
        return _ABSENT


def _only_refuses(item: Any) -> bool:
    if inspect.isclass(item):
        item = item.__init__
    if not inspect.isfunction(item) or "unsupported" not in item.__code__.co_names:
        return False
    return not any(x.opname.startswith("RETURN") for x in dis.get_instructions(item))


def _refused_arguments(name: str, target: Any, call: ast.Call) -> Iterator[tuple[int, str]]:
    if not callable(target) or _only_refuses(target):
        return
    is_class = inspect.isclass(target)
    bound = vars(target).get("_bound") if is_class else None
    rows = bound.constructors if bound else None if is_class else getattr(target, "_rows", None)
    for keyword in call.keywords:
        if not (word := keyword.arg):
            continue
        if not (rows.takes(word) if rows else _takes(target, word)):
            yield keyword.lineno, f"{name}({word}=)"
        elif rows and (value := _literal(keyword.value)) and rows.refuses(word, value[0]):
            yield keyword.lineno, f"{name}({word}={value[0]!r})"


def _literal(node: ast.expr) -> list[Any]:
    """A list of its value, or an empty one."""
    try:
        return [ast.literal_eval(node)]
    except (ValueError, TypeError):
        return []


def _takes(target: Any, word: str) -> bool:
    if inspect.isfunction(target) and target in _GETTERS:
        with suppress(GradloomError):
            _GETTERS[target](word)
            return True
        return False
    try:
        parameters = inspect.signature(target).parameters
    except (TypeError, ValueError):
        return True
    return word in parameters or any(x.kind is x.VAR_KEYWORD for x in parameters.values())
