"""Writes the Python function that has an overload's signature and calls its meaning.

Python then binds the arguments itself, which costs a fraction of what `inspect` would.
"""

import ast
import inspect
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from gradloom.frontends.common.script.location import (
    bad_type,
    bad_value,
    call_explaining,
    unsupported,
)
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.mindspore._api.coercions import coercing, numpy_type, takes_lists
from gradloom.frontends.mindspore._api.overloads import VOCABULARY, Overload
from gradloom.frontends.mindspore._core.tensors import Tensor, operation, simple_operation
from gradloom.frontends.mindspore._core.view_functions import sharing
from gradloom.frontends.mindspore.common.api import jit


def store(target: Tensor, result: Tensor, resizes: bool = False) -> Tensor:
    """Ends an in-place operation. An `out` argument or a method's plain tensor may change shape."""
    if not is_tensor(target):
        raise bad_type(f"a result can be stored only in a tensor, not in {type(target).__name__}")
    if result._type.shape != target._type.shape and not resizes:
        raise bad_value(f"a result of type {result._type} cannot be stored in {target._type}")
    if target._view and sharing()() and not target._view.follows_root():
        target._view = None  # Only an assignment goes back through an index tensor.
    return target.assign_value(result)


def _cast(result: Any, dtype: Any) -> Any:
    return trees.map_leaves(lambda x: Tensor(x, numpy_type(dtype)), result, is_tensor)


def _require_default(function: str, name: str, given: Any, default: Any) -> None:
    plain = tuple(given) if isinstance(given, list) else given
    if is_tensor(given) or hasattr(given, "__array__") or plain != default:
        shown = "a tensor" if is_tensor(given) else repr(given)
        raise unsupported(f"{function} with {name}={shown}")


def _explaining(meaning: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: call_explaining(meaning.__name__, meaning, args, kwargs)


class _Source:
    """Stands in a signature for a default, and prints as the expression that finds it."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


def _header(signature: inspect.Signature) -> str:
    parameters = [
        p.replace(
            annotation=p.empty,
            default=p.empty if p.default is p.empty else _Source(f"_given[{p.name!r}].default"),
        )
        for p in signature.parameters.values()
    ]
    return f"def forward{inspect.Signature(parameters)}:"


def _arguments(overload: Overload) -> Iterator[str]:
    sources = {target: name for name, target in overload.targets.items()}
    sources |= {target: f"({ast.unparse(x)})" for target, x in overload.expressions.items()}
    for name, taken in overload.taken.items():
        if taken.kind is taken.KEYWORD_ONLY:
            yield from [f"{name}={sources[name]}"] if name in sources else []
        elif taken.kind is taken.VAR_POSITIONAL:
            yield f"*{sources.get(name, '()')}"
        elif taken.kind is not taken.VAR_KEYWORD:
            yield sources.get(name, f"_taken[{name!r}].default")


def _body(overload: Overload) -> Iterator[str]:
    """Three parameters mean the same everywhere, so no meaning needs to take them."""
    spelling, untaken = overload.spelling, overload.untaken
    first = next(iter(overload.signature.parameters), None)
    endings = {
        "out": "if out is not None: result = _store(out, result, True)",
        "inplace": f"if inplace: result = _store({first}, result)",
    }
    if spelling.namespace == "numpy":
        endings["dtype"] = "if dtype is not None: result = _cast(result, dtype)"
    for name in overload.only_default:
        is_open = overload.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        default = "{}" if is_open else f"_given[{name!r}].default"
        check = f"_require({spelling.name!r}, {name!r}, {name}, {default})"
        yield f"if {name} is not {default}: {check}"
    yield f"result = _meaning({', '.join(_arguments(overload))})"
    for place, target in enumerate(list(_arguments(overload))[: spelling.updates]):
        yield f"_store({target}, result[{place}])"
    if "result" in overload.expressions:
        yield f"result = {ast.unparse(overload.expressions['result'])}"
    yield from (endings[name] for name in untaken if name in endings)
    if spelling.is_in_place:
        # A primitive gives a plain tensor, even for a parameter. A method gives its own tensor.
        kept = "" if spelling.namespace == "ops" else "result = "
        grows = "not (self._state or self._view)" if first == "self" else False
        yield f"{kept}_store({first}, result, {grows})"
    yield "return result"


@cache
def forwarder(overload: Overload) -> Callable[..., Any]:
    spelling = overload.spelling
    meaning = coercing(spelling.meaning, spelling.name, takes_lists(spelling))
    if getattr(spelling.meaning, "is_on_tensors", False):
        meaning = _explaining(meaning)
    else:
        meaning = (simple_operation if spelling.is_simple else operation)(meaning)
    if getattr(spelling.meaning, "is_compiled", False):
        meaning = jit(meaning)
    scope: dict[str, Any] = {"_given": overload.signature.parameters, "_taken": overload.taken}
    scope |= VOCABULARY
    scope |= {"_meaning": meaning, "_store": store, "_cast": _cast, "_require": _require_default}
    source = "\n    ".join([_header(overload.signature), *_body(overload)])
    exec(compile(source, f"<row of {overload}>", "exec"), scope)
    forward: Callable[..., Any] = scope["forward"]
    forward.__name__ = spelling.name
    nodes = (node for x in overload.expressions.values() for node in ast.walk(x))
    # An arrow such as `shape=input.shape` is the first to meet an argument that is no tensor.
    return _explaining(forward) if any(isinstance(x, ast.Attribute) for x in nodes) else forward
