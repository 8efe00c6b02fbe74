"""What rewritten code calls where graph mode's Python differs from Python's own."""

import operator
from collections.abc import Iterable
from typing import Any

from gradloom.compiler.errors import notice
from gradloom.compiler.ir.dims import is_symbolic
from gradloom.frontends.common.script.location import at_script
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.common.tracing.trace import Trace, current_frame

Targets = tuple["Targets | None", ...]
"""The left side of an unpacking, with None for each plain variable."""


def _graph_trace() -> Trace | None:
    frame = current_frame()
    return frame.trace if frame and not frame.trace.python else None


def prefix(items: Any, targets: Targets | None) -> Any:
    """`a, b = shape` takes the first two, however many there are."""
    is_sequence = isinstance(items, tuple | list) or (is_tensor(items) and items._type.rank)
    if targets is None or not is_sequence or not _graph_trace():
        return items
    if len(items) < len(targets) or (len(items) == len(targets) and not any(targets)):
        return items
    return [prefix(items[n], inner) for n, inner in enumerate(targets)]


def prefixes(rows: Iterable[Any], targets: Targets) -> Iterable[Any]:
    return (prefix(row, targets) for row in rows) if _graph_trace() else rows


def _is_whole(item: Any) -> bool:
    return is_symbolic(item) or (isinstance(item, int) and not isinstance(item, bool))


def divide(a: Any, b: Any, in_place: bool = False) -> Any:
    """A dialect may divide integers as C does, towards zero."""
    trace = _graph_trace()
    if not (trace and _is_whole(a) and _is_whole(b) and trace.truncates()):
        plain: Any = operator.itruediv if in_place else operator.truediv
        return plain(a, b)
    if a % b == 0:
        return a // b
    notice(at_script("`/` between integers drops the remainder, as in MindSpore 1's graph mode"))
    return a // b if (a < 0) == (b < 0) else -(-a // b)
