"""Whether a script only asks if a name exists, and has another way if it does not.

A stand-in would turn such a script from a way that works to one that fails.
"""

import ast
import linecache
from functools import cache

from gradloom.frontends.common.script.location import script_frame

_CATCHING = {"ImportError", "AttributeError", "Exception"}


def script_is_probing() -> bool:
    frame = script_frame()
    return frame is not None and frame.f_lineno in _probing_lines(frame.f_code.co_filename)


@cache
def _probing_lines(file: str) -> set[int]:
    try:
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    except SyntaxError:  # The file has changed, or was never plain Python.
        return set()
    probes: list[ast.expr | ast.stmt] = [x for x in nodes if isinstance(x, ast.Call) and _asks(x)]
    for node in nodes:
        if isinstance(node, ast.Try) and any(map(_does_without, node.handlers)):
            probes += [x for x in node.body if isinstance(x, ast.ImportFrom | ast.Assign)]
    return {line for x in probes for line in range(x.lineno, (x.end_lineno or x.lineno) + 1)}


def _asks(call: ast.Call) -> bool:
    return (getattr(call.func, "id", ""), len(call.args)) in (("hasattr", 2), ("getattr", 3))


def _does_without(handler: ast.ExceptHandler) -> bool:
    """One that raises needs the name, and one that imports from MindSpore tries another release."""
    if handler.type and not _CATCHING & {getattr(x, "id", "") for x in ast.walk(handler.type)}:
        return False
    return not any(
        isinstance(x, ast.Raise)
        or (isinstance(x, ast.Import | ast.ImportFrom) and " mindspore" in ast.unparse(x))
        for x in ast.walk(handler)
    )
