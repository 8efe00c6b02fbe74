"""`--explain-recompiles`: says why a function that has a graph is traced again."""

import reprlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

from gradloom.compiler.ir import TensorType
from gradloom.frontends.common.script.location import at_script
from gradloom.runtime.system import settings


def explain(name: str, reason: Callable[[], str]) -> None:
    """The reason is worked out only if it is wanted."""
    if settings.current().explain_recompiles:
        print(f"gradloom: {at_script(f'{name} is traced again: {reason()}')}", file=sys.stderr)


def changed(what: str, old: Any, new: Any) -> str:
    return f"{what} changed from {_shown(old)} to {_shown(new)}"


def changed_types(
    old: Sequence[TensorType], new: Sequence[TensorType], names: Sequence[str] = ()
) -> str | None:
    if len(old) != len(new):
        return changed("the number of inputs", len(old), len(new))
    labels = [f"'{name}'" if name else n for n, name in enumerate([*names, *[""] * len(new)])]
    triples = zip(labels, old, new, strict=False)
    return ", ".join(changed(f"input {n}", a, b) for n, a, b in triples if a != b) or None


def _shown(item: Any) -> str:
    return str(item) if isinstance(item, TensorType) else " ".join(reprlib.repr(item).split())
