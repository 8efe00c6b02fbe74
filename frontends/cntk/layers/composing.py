"""Ways to compose layers."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from gradloom.frontends.cntk import ops
from gradloom.frontends.cntk.ops.functions import (
    Function,
    as_function,
    as_variables,
    block,
    function_of,
)
from gradloom.frontends.common.script.location import bad_type

__all__ = [
    "Block",
    "For",
    "Label",
    "LayerStack",
    "Placeholder",
    "ResNetBlock",
    "Sequential",
    "SequentialClique",
    "identity",
]

Placeholder = ops.placeholder
identity = as_function(ops.placeholder(name="keep"))


def Block(
    f: Any, op_name: str, name: str = "", members: Any = None, make_block: bool = False
) -> Function:
    function = as_function(f)
    if not make_block:
        return function
    return block(op_name, function, *(ops.placeholder() for _ in function.placeholders), name=name)


def Label(name: str) -> Function:
    return ops.alias(ops.placeholder(), name=name)


def _through(layer: Any, operands: list[Any]) -> list[Any]:
    """A list is a chain. A tuple's members each take one of as many operands, or else all."""
    if isinstance(layer, list):
        for member in layer:
            operands = _through(member, operands)
        return operands
    if isinstance(layer, tuple):
        outputs = as_variables(operands)
        is_paired = len(outputs) == len(layer) > 1 and all(_arity(x) == 1 for x in layer)
        shares = [[x] for x in outputs] if is_paired else [operands] * len(layer)
        return [y for pair in zip(layer, shares, strict=True) for y in _through(*pair)]
    if not callable(layer):
        raise bad_type(f"a layer must be callable, not {type(layer).__name__}")
    is_several = any(isinstance(x, Function) and len(x.outputs) > 1 for x in operands)
    return [layer(*(as_variables(operands) if is_several else operands))]


def _arity(layer: Any) -> int:
    if isinstance(layer, list | tuple):
        return _arity(layer[0]) if layer else 1
    return len(layer._signature) if isinstance(layer, Function) else 1


def Sequential(layers: Any, name: str = "") -> Function:
    def chain(*operands: Any) -> Function:
        results = _through(layers, list(operands))
        return as_function(results[0] if len(results) == 1 else results)

    holes = [ops.placeholder() for _ in range(_arity(layers))]
    return _inject_name(function_of(holes, chain(*holes)), name)


def _inject_name(f: Any, name: str) -> Function:
    """The name goes on a new node at the end. A block would hide the others from a search."""
    function = f if isinstance(f, Function) else Function(f)
    if not name:
        return function
    is_single = len(function.outputs) == 1
    named = ops.alias(function, name) if is_single else ops.combine(function, name=name)
    return function_of(function._order, named)


def For(what_range: Iterable[Any], constructor: Callable[..., Any], name: str = "") -> Function:
    if isinstance(constructor, Function) or not callable(constructor):
        raise bad_type("For needs a Python function that makes a layer")
    takes_item = bool(inspect.signature(constructor).parameters)
    return Sequential(
        [constructor(item) if takes_item else constructor() for item in what_range], name
    )


def LayerStack(N: int, constructor: Callable[..., Any]) -> Function:
    return For(range(N), constructor)


def SequentialClique(functions: Any, name: str = "") -> Function:
    """Each function reads the sum of the input and all earlier results."""

    def clique(x: Any) -> Any:
        for function in functions:
            result = function(x)
            x = x + result
        return result

    return _inject_name(clique, name)


def ResNetBlock(f: Any, name: str = "") -> Function:
    return _inject_name(lambda x: f(x) + x, name)
