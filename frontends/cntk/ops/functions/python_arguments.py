"""The arguments of a Function that is made from a Python function."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from gradloom.frontends.cntk._variable_types import as_type
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import bad_type

being_defined: list[Variable] = []
"""The arguments of the Python functions that are running. Inner functions may capture them."""


def placeholder(shape: Any = None, dynamic_axes: Any = None, name: str = "") -> Variable:
    axes = [dynamic_axes] if isinstance(dynamic_axes, Axis) else dynamic_axes
    if axes is None or tuple(axes) == Axis.unknown_dynamic_axes():
        axes = [Axis.default_batch_axis()]
    return Variable(shape, dynamic_axes=axes, name=name, kind="Placeholder")


def parameter_names(function: Callable[..., Any]) -> list[str]:
    """Those with a default keep it, and are no arguments of the graph."""
    parameters = inspect.signature(function).parameters.values()
    return [
        p.name for p in parameters if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD
    ]


def annotations_for(
    function: Callable[..., Any], types: Sequence[Any], named: Mapping[str, Any]
) -> dict[str, Any]:
    names = parameter_names(function)
    if len(types) > len(names) or not named.keys() <= set(names[len(types) :]):
        raise bad_type(f"the types do not match the parameters ({', '.join(names)})")
    return dict(zip(names, types, strict=False)) | dict(named)


def input_of(annotation: Any, name: str) -> Variable:
    type = as_type(annotation)
    if type is None:
        raise bad_type(f"'{name}' needs a shape or a type such as Tensor[3], not {annotation!r}")
    return Variable(name=name, **{key: type[key] for key in type.keys()})  # noqa: SIM118


def arguments_for(function: Callable[..., Any]) -> list[Variable]:
    """An input for each parameter that has a type, so that the body knows its shape."""
    annotations = getattr(function, "__annotations__", {})
    types = {name: as_type(annotations.get(name)) for name in parameter_names(function)}
    return [
        input_of(type, name) if type and type.shape_is_known else placeholder(name=name)
        for name, type in types.items()
    ]


@contextmanager
def defining(arguments: Sequence[Variable]) -> Iterator[None]:
    before = len(being_defined)
    being_defined.extend(arguments)
    try:
        yield
    finally:
        del being_defined[before:]
