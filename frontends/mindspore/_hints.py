"""What libraries call to advise MindSpore's own compiler. None of it can change a result."""

from collections.abc import Callable
from typing import Any

from gradloom.frontends.mindspore._core import checks, run_context
from gradloom.frontends.mindspore._core.exports import publish


def no_inline(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    return fn or no_inline


def cell_attr_register(fn: Callable[..., Any] | None = None, attrs: Any = None) -> Any:
    return fn or cell_attr_register


def set_deterministic(deterministic: bool) -> None:
    """Equal runs always give equal bits."""
    is_on = checks.flag("deterministic", deterministic)
    run_context.set_context(deterministic="ON" if is_on else "OFF")


def set_recursion_limit(recursion_limit: int = 1000) -> None:
    run_context.set_context(max_call_depth=checks.whole("recursion_limit", recursion_limit))


def ms_memory_recycle() -> None:
    """A graph's memory goes with the cell or function that owns it."""


def _get_cache_prim(kind: type) -> type:
    """Primitives are cheap to make."""
    return kind


publish(globals())
